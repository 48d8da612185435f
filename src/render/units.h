/* Figures as people read them: three digits and a unit, or whole numbers with commas. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "event/event.h"

/* Returned by value, so that `format_count(n).text` can be an argument. */
struct figure {
    char text[32];
};

struct figure format_count(int64_t count);        /* 1,234,567 */
struct figure format_duration(int64_t ns);        /* 812 ns, 1.23 us, 45.6 ms, 789 s, 20.0 min */
struct figure format_bytes(struct number bytes);  /* 812 B, 1.23 kB, with 1 kB = 1000 bytes */
struct figure format_rate(double per_second);     /* 29.9/s */
struct figure format_number(struct number value); /* 1,234 or 0.123457 */
struct figure format_share(int64_t part, int64_t whole); /* 12.3% */

/* "1 span", "2,000 spans". */
void put_counted(struct buffer *text, int64_t count, const char *noun);

/* With every digit, as JSON and CSV have it. */
void render_number(struct buffer *out, struct number number);
