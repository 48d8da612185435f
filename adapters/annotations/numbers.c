#include "numbers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow number fills the low bytes");

struct number number_read(enum number_kind kind, size_t bytes, const void *data)
{
    struct number number = {.kind = kind};
    if (kind == NUMBER_REAL && bytes == sizeof(float)) {
        float narrow;
        memcpy(&narrow, data, sizeof narrow);
        number.real = narrow;
        return number;
    }
    memcpy(&number.integer, data, bytes);
    if (kind == NUMBER_SIGNED && bytes < sizeof number.integer) {
        int64_t sign = (int64_t)1 << (8 * bytes - 1);
        number.integer = (number.integer ^ sign) - sign;
    }
    return number;
}

void number_add(opscope_span span, opscope_name key, struct number number)
{
    if (number_is_int64(number)) {
        opscope_arg_int(span, key, number.integer);
    } else if (number.kind == NUMBER_REAL) {
        opscope_arg_double(span, key, number.real);
    } else {
        char digits[24];
        sprintf(digits, "%" PRIu64, (uint64_t)number.integer);
        opscope_arg_string(span, key, digits);
    }
}
