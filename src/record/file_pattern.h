/* File names with %p (pid), %h (host), %r (rank), %t (time) and %% in them. */
#pragma once

#include <stdbool.h>

#include "base/file.h"

struct pattern_values {
    int64_t pid;
    const char *host;
    uint32_t rank;
};

/* Any other "%" stands for itself. False, with errno, if the result is too long. */
bool pattern_expand(char path[PATH_MAX], const char *pattern, const struct pattern_values *values);

/* Against the working directory, whose own "%" signs are not placeholders.
 * It does not allocate, so a fork handler may call it. */
bool pattern_absolute(char absolute[PATH_MAX], const char *pattern);

/* Whether it has %p, say, for 'p'. */
bool pattern_has(const char *pattern, char letter);
