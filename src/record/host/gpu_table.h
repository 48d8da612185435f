/* MXNet's GPU memory table: a CSV row for each block that a capture knows of on a GPU. */
#pragma once

#include "base/error.h"
#include "record/journal_layout.h"

/* Replaces PREFIX-pid_PID.csv, unless no GPU block was ever recorded. */
bool gpu_table_write(enum owner owner, const char *prefix, struct error *error);
