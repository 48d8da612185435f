/* cmocka, with the headers that it expects before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka does not declare that a failure leaves the test, so the analyzer would follow it. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#undef fail
#define assert_true(condition) ((condition) ? (void)0 : __builtin_trap())
#define assert_non_null(pointer) assert_true(pointer)
#define fail() __builtin_trap()
#endif

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The whole file with a NUL after it, or NULL if it cannot be opened. Release it with free(). */
char *read_file(const char *path);
void write_file(const char *path, const char *text);
