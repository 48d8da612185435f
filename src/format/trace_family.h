/* A job's ranks or nodes that were all given NAME.EXT write NAME.rank0.EXT or NAME.node-gpu7.EXT.
 * Those files are NAME.EXT's family, and that name stands for them where it is no trace itself. */
#pragma once

#include "format/trace_folder.h"

#define FAMILY_RANK "rank"
#define FAMILY_NODE "node"

/* Appends them in the order of their names, but for those that were moved aside. False without
 * memory. */
bool trace_family_list(const char *path, struct path_list *list);
