/* A number of any width, from a program's memory. */
#pragma once

#include <opscope/opscope.h>

enum number_kind { NUMBER_SIGNED, NUMBER_UNSIGNED, NUMBER_REAL };

struct number {
    enum number_kind kind;
    union {
        int64_t integer;
        double real;
    };
};

/* `bytes` is 1, 2, 4 or 8, and for a real one of the last two. `data` need not be aligned. */
struct number number_read(enum number_kind kind, size_t bytes, const void *data);

/* False if it needs a double. */
static inline bool number_is_int64(struct number number)
{
    return number.kind == NUMBER_SIGNED || (number.kind == NUMBER_UNSIGNED && number.integer >= 0);
}

static inline double number_as_double(struct number number)
{
    return number.kind == NUMBER_REAL ? number.real : (double)(uint64_t)number.integer;
}

/* As an argument. One past 2^63 is a string: it is most likely a hash, and every digit counts. */
void number_add(opscope_span span, opscope_name key, struct number number);
