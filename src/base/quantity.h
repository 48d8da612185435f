/* Sizes and durations as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "4096", "500MB", "1.5 GiB". kB, MB, GB and TB are powers of 1,000; KiB and K of 1,024. */
bool parse_size(const char *text, uint64_t *bytes);

/* "250ms", "1.5s", "10min", "2h". A bare number is in seconds. It may be negative. */
bool parse_duration(const char *text, int64_t *ns);

/* Decimal digits only. */
bool parse_count(const char *text, uint64_t *count);
