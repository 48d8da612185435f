/* cmocka, with the headers that it expects before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The whole file with a NUL after it, or NULL if it cannot be opened. Release it with free(). */
char *read_file(const char *path);
void write_file(const char *path, const char *text);
