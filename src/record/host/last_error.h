/* Each thread's opscope_last_error(). */
#pragma once

#include "base/error.h"

/* Both return -1, the API's failure. */
int fail_with(const struct error *error);
int fail(const char *format, ...) PRINTF_LIKE(1, 2);
