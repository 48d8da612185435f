/* JSON's numbers, read in decimal: a double cannot hold nanoseconds since 1970. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "event/event.h"

enum { JSON_MAX_NUMBER_BYTES = 1024 };

struct json_number {
    size_t size;
    bool negative;
    bool negative_exponent;
    struct text whole; /* each of these is digits only */
    struct text fraction;
    struct text exponent;
};

static inline struct text json_number_take_digits(struct text text, size_t *at)
{
    size_t start = *at;
    while (*at < text.size && (unsigned)(text.data[*at] - '0') <= 9)
        ++*at;
    return (struct text){text.data + start, *at - start};
}

static inline bool json_number_take_char(struct text text, size_t *at, char c)
{
    bool found = *at < text.size && text.data[*at] == c;
    *at += found;
    return found;
}

/* Splits the number that `text` starts with. If false, `size` is where a digit was missing. */
static inline bool json_number_scan(struct text text, struct json_number *number)
{
    size_t at = 0;
    *number = (struct json_number){.negative = json_number_take_char(text, &at, '-')};
    number->whole = json_number_take_digits(text, &at);
    bool valid = number->whole.size > 0;
    if (valid && json_number_take_char(text, &at, '.')) {
        number->fraction = json_number_take_digits(text, &at);
        valid = number->fraction.size > 0;
    }
    if (valid && (json_number_take_char(text, &at, 'e') || json_number_take_char(text, &at, 'E'))) {
        if (!json_number_take_char(text, &at, '+'))
            number->negative_exponent = json_number_take_char(text, &at, '-');
        number->exponent = json_number_take_digits(text, &at);
        valid = number->exponent.size > 0;
    }
    number->size = at;
    return valid;
}

/* These return false unless all of `text` is a number, and the result is in range. */

/* The number times 10^`decimals`, rounded to the nearest integer. */
bool json_number_scaled(struct text text, int decimals, int64_t *result);

/* An integer if it is spelled as one and fits, else a finite double. */
bool json_number_value(struct text text, struct number *result);
