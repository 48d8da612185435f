/* wcwidth() without the locale, which belongs to the host. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The columns that a terminal gives a printable character: 0, 1 or 2. */
size_t char_width(uint32_t code_point);
