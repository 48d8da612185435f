#include "base/quantity.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

struct unit {
    const char *name;
    double factor;
};

static bool parse_scaled(const char *text, const struct unit *units, size_t count, double *value)
{
    char *end;
    double number = text_to_double(text, &end);
    if (end == text || !isfinite(number))
        return false;
    end += strspn(end, " ");
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(end, units[i].name) == 0) {
            *value = round(number * units[i].factor);
            return fabs(*value) < 0x1p62;
        }
    }
    return false;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},       {"B", 1},        {"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
        {"TB", 1e12},  {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40},
        {"K", 0x1p10}, {"M", 0x1p20},   {"G", 0x1p30},
    };
    double value;
    /* "10m" could be minutes. */
    if (text_has_suffix(text, "m") || !parse_scaled(text, units, COUNT_OF(units), &value) ||
        value < 0)
        return false;
    *bytes = (uint64_t)value;
    return true;
}

bool parse_duration(const char *text, int64_t *ns)
{
    static const struct unit units[] = {
        {"", 1e9},    {"ns", 1},     {"us", 1e3},   {"ms", 1e6},    {"s", 1e9},
        {"sec", 1e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9},
    };
    double value;
    if (!parse_scaled(text, units, COUNT_OF(units), &value))
        return false;
    *ns = (int64_t)value;
    return true;
}

bool parse_count(const char *text, uint64_t *count)
{
    errno = 0;
    *count = strtoull(text, NULL, 10);
    return text[0] && !text[strspn(text, "0123456789")] && errno == 0;
}
