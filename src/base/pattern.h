/* Patterns for names, as people type them. */
#pragma once

#include <stdbool.h>

/* Plain text matches anywhere in a name, or only at its start after ^ or at its end before $.
 * With * or ? it must match the whole name. ASCII case is ignored. Nothing else is special, as
 * names are full of dots and brackets, and a name always matches itself. */
bool pattern_matches(const char *pattern, const char *name);
