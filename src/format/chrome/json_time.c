#include "format/chrome/json_time.h"

#define ONES(n) n "0." n "1." n "2." n "3." n "4." n "5." n "6." n "7." n "8." n "9."
#define TENS(n) \
    ONES(n "0") \
    ONES(n "1") \
    ONES(n "2") ONES(n "3") ONES(n "4") ONES(n "5") ONES(n "6") ONES(n "7") ONES(n "8") ONES(n "9")

const char json_triples[] = TENS("0") TENS("1") TENS("2") TENS("3") TENS("4") TENS("5") TENS("6")
    TENS("7") TENS("8") TENS("9");

// NOLINTNEXTLINE(misc-no-recursion): seven deep at most
char *json_put_thousands(char *at, uint64_t value)
{
    if (value < 1000)
        return json_put_first_triple(at, value);
    return json_put_triple(json_put_thousands(at, value / 1000), value % 1000);
}
