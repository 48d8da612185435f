/* What /proc says of other processes. Whatever cannot be read counts as absent. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 0 if it has none, or is gone. */
int64_t procfs_parent(int64_t pid);

/* By the wall clock, to a hundredth of a second. 0 if it is gone. */
int64_t procfs_start_ns(int64_t pid);

/* Whether `pid` is `ancestor`, or one of its descendants. */
bool procfs_descends_from(int64_t pid, int64_t ancestor);

/* From the environment that the process started with. */
bool procfs_getenv(int64_t pid, const char *variable, char *value, size_t capacity);

/* Finds a mapped file whose path holds `fragment`. `path` may be NULL. */
bool procfs_find_mapped(int64_t pid, const char *fragment, char path[PATH_MAX]);
