/* How `opscope run` tells the processes under it what to do. */
#pragma once

/* The absolute path of FILE. */
#define RUN_VARIABLE "OPSCOPE_RUN"

/* Tells this run from another into the same FILE. It starts with the launcher's pid. */
#define RUN_ID_VARIABLE "OPSCOPE_RUN_ID"

/* Commands for run's capture, a line each, as `opscope ctl` would send them. */
#define RUN_COMMANDS_VARIABLE "OPSCOPE_RUN_COMMANDS"

/* The names of the variables that may give a rank, with spaces between them. It is for adapters
 * that record without the library. */
#define RUN_RANKS_VARIABLE "OPSCOPE_RUN_RANK_VARIABLES"

/* The folder that holds bin/, lib/ and share/. */
#define PREFIX_VARIABLE "OPSCOPE_PREFIX"
