#include "format/chrome/json_number.h"

#include <math.h>

/* Far beyond any that leaves a value in range and above zero. */
enum { EXPONENT_CAP = 100000 };

static int64_t exponent_of(const struct json_number *number)
{
    int64_t exponent = 0;
    for (size_t i = 0; i < number->exponent.size && exponent < EXPONENT_CAP; i++)
        exponent = exponent * 10 + (number->exponent.data[i] - '0');
    return number->negative_exponent ? -exponent : exponent;
}

/* Counts through the whole part, then the fraction, then zeros. */
static unsigned digit_at(const struct json_number *number, size_t at)
{
    if (at < number->whole.size)
        return (unsigned)(number->whole.data[at] - '0');
    at -= number->whole.size;
    return at < number->fraction.size ? (unsigned)(number->fraction.data[at] - '0') : 0;
}

static bool scale(const struct json_number *number, int decimals, int64_t *result)
{
    int64_t kept = (int64_t)number->whole.size + exponent_of(number) + decimals;
    size_t written = number->whole.size + number->fraction.size;
    uint64_t magnitude = 0;
    for (size_t i = 0; (int64_t)i < kept && (magnitude || i < written); i++) {
        if (magnitude > INT64_MAX / 10)
            return false;
        magnitude = magnitude * 10 + digit_at(number, i);
    }
    magnitude += kept >= 0 && digit_at(number, (size_t)kept) >= 5;
    if (magnitude > (uint64_t)INT64_MAX + number->negative)
        return false;
    *result = (int64_t)(number->negative ? 0 - magnitude : magnitude);
    return true;
}

bool json_number_scaled(struct text text, int decimals, int64_t *result)
{
    struct json_number number;
    return json_number_scan(text, &number) && number.size == text.size &&
           scale(&number, decimals, result);
}

bool json_number_value(struct text text, struct number *result)
{
    struct json_number number;
    if (!json_number_scan(text, &number) || number.size != text.size)
        return false;
    result->is_double =
        number.fraction.size || number.exponent.size || !scale(&number, 0, &result->integer);
    if (!result->is_double)
        return true;
    char terminated[JSON_MAX_NUMBER_BYTES + 1];
    if (!text_copy(terminated, sizeof terminated, text))
        return false;
    result->real = text_to_double(terminated, NULL);
    return isfinite(result->real);
}
