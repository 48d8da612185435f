/* A folder, given where a trace is expected, stands for the traces in it and below it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* All zero is empty. */
struct path_list {
    char **paths;
    size_t count;
    size_t capacity;
};

/* Appends each path, or for a folder its traces in the order of their names. It goes by content,
 * and leaves out hidden files and recordings that were moved aside. A folder with none fails.
 * A file is listed once, however many names lead to it. */
bool trace_paths_expand(const char *const *paths, size_t count, struct path_list *list,
                        struct error *error);

void path_list_free(struct path_list *list);
