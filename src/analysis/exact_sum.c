#include "analysis/exact_sum.h"

#include <math.h>

enum { WORD_BITS = 64, POINT_BIT = EXACT_SUM_FRACTION_WORDS * WORD_BITS };

/* Adds or subtracts `magnitude`, shifted left by `bit`. */
static void add_at(struct exact_sum *sum, bool negative, uint64_t magnitude, unsigned bit)
{
    __uint128_t rest = (__uint128_t)magnitude << (bit % WORD_BITS);
    for (size_t i = bit / WORD_BITS; rest && i < EXACT_SUM_WORDS; i++) {
        uint64_t *word = &sum->words[i];
        bool carry = negative ? __builtin_sub_overflow(*word, (uint64_t)rest, word)
                              : __builtin_add_overflow(*word, (uint64_t)rest, word);
        rest = (rest >> WORD_BITS) + carry;
    }
}

void exact_sum_add(struct exact_sum *sum, struct number value)
{
    if (!value.is_double) {
        uint64_t bits = (uint64_t)value.integer;
        add_at(sum, value.integer < 0, value.integer < 0 ? 0 - bits : bits, POINT_BIT);
        return;
    }
    uint64_t bits, implied_one = (uint64_t)1 << 52;
    memcpy(&bits, &value.real, sizeof bits);
    unsigned exponent = (bits >> 52) & 0x7ff;
    uint64_t mantissa = (bits & (implied_one - 1)) | (exponent ? implied_one : 0);
    add_at(sum, bits >> 63, mantissa, POINT_BIT - 1075 + MAX(exponent, 1));
}

void exact_sum_merge(struct exact_sum *into, const struct exact_sum *from)
{
    for (unsigned i = 0; i < EXACT_SUM_WORDS; i++)
        add_at(into, false, from->words[i], i * WORD_BITS);
}

/* Returns whether it was negative. */
static bool take_magnitude(struct exact_sum *sum)
{
    if (!(sum->words[EXACT_SUM_WORDS - 1] >> 63))
        return false;
    for (size_t i = 0; i < EXACT_SUM_WORDS; i++)
        sum->words[i] = ~sum->words[i];
    add_at(sum, false, 1, 0);
    return true;
}

/* Words outside [*first, *end) are zero. */
static void find_used_words(const struct exact_sum *sum, unsigned *first, unsigned *end)
{
    for (*end = EXACT_SUM_WORDS; *end > 0 && !sum->words[*end - 1];)
        --*end;
    for (*first = 0; *first < *end && !sum->words[*first];)
        ++*first;
}

struct number exact_sum_divide(const struct exact_sum *sum, int64_t count)
{
    struct exact_sum quotient = *sum;
    bool negative = take_magnitude(&quotient);
    __uint128_t remainder = 0;
    for (size_t i = EXACT_SUM_WORDS; i-- > 0;) {
        remainder = remainder << WORD_BITS | quotient.words[i];
        quotient.words[i] = (uint64_t)(remainder / (uint64_t)count);
        remainder %= (uint64_t)count;
    }

    unsigned first, end;
    find_used_words(&quotient, &first, &end);
    if (!end)
        return (struct number){.integer = 0};
    uint64_t whole = quotient.words[EXACT_SUM_FRACTION_WORDS];
    if (!remainder && first == EXACT_SUM_FRACTION_WORDS && end == first + 1 &&
        whole <= (uint64_t)INT64_MAX + negative)
        return (struct number){.integer = (int64_t)(negative ? 0 - whole : whole)};

    /* The lowest bit stands for all that lies below it, so that ties round correctly. */
    unsigned low = MAX(end, 2) - 2;
    __uint128_t top = (__uint128_t)quotient.words[low + 1] << WORD_BITS | quotient.words[low];
    top |= remainder || first < low;
    double real = ldexp((double)top, (int)low * WORD_BITS - POINT_BIT);
    return (struct number){.is_double = true, .real = negative ? -real : real};
}

void exact_sum_encode(const struct exact_sum *sum, struct buffer *out)
{
    struct exact_sum magnitude = *sum;
    unsigned first, end;
    buffer_put_varint(out, take_magnitude(&magnitude));
    find_used_words(&magnitude, &first, &end);
    buffer_put_varint(out, first);
    buffer_put_varint(out, end - first);
    for (unsigned i = first; i < end; i++)
        buffer_put_varint(out, magnitude.words[i]);
}

void exact_sum_decode(struct exact_sum *sum, struct cursor *in)
{
    *sum = (struct exact_sum){0};
    bool negative = cursor_varint_below(in, 2);
    unsigned first = (unsigned)cursor_varint_below(in, EXACT_SUM_WORDS);
    unsigned end = first + (unsigned)cursor_varint_below(in, EXACT_SUM_WORDS - first + 1);
    for (unsigned i = first; i < end; i++)
        add_at(sum, negative, cursor_varint(in), i * WORD_BITS);
}
