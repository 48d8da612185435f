/* Deals files out among readers that all see them, and need not talk to each other. */
#pragma once

#include "format/trace_folder.h"

/* Appends the share of reader `number` of `count`. Files that have blocks of one stream go to one
 * reader. False without memory. */
bool trace_share(const struct path_list *files, size_t number, size_t count,
                 struct path_list *share);
