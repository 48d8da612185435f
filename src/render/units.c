#include "render/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/stats_row.h"
#include "base/text.h"

struct unit {
    const char *suffix;
    double size;
};

static struct figure figure_of(struct buffer *text)
{
    struct figure figure;
    text_copy(figure.text, sizeof figure.text, text_of(text->failed ? "?" : buffer_text(text)));
    buffer_free(text);
    return figure;
}

struct figure format_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    struct figure figure = {0};
    char *at = figure.text;
    for (int i = 0; i < length; i++) {
        *at++ = digits[i];
        if (digits[i] != '-' && i + 1 < length && (length - i) % 3 == 1)
            *at++ = ',';
    }
    return figure;
}

/* Three digits in the first unit that leaves fewer than a thousand, after rounding. */
static struct figure format_scaled(double value, const struct unit *units, size_t count,
                                   bool first_unit_is_whole)
{
    size_t at = 0;
    while (at + 1 < count && fabs(value) / units[at].size >= 999.5)
        at++;
    value /= units[at].size;
    double size = fabs(value);
    struct buffer text = {0};
    if (at == 0 && first_unit_is_whole)
        buffer_printf_c(&text, "%.0f", value);
    else if ((at == 0 && size < 1) || size >= 1e7)
        buffer_printf_c(&text, "%#.3g", value);
    else
        buffer_printf_c(&text, "%.*f", size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2, value);
    buffer_put_text(&text, units[at].suffix);
    return figure_of(&text);
}

struct figure format_duration(int64_t ns)
{
    static const struct unit units[] = {{" ns", 1},  {" us", 1e3},   {" ms", 1e6},
                                        {" s", 1e9}, {" min", 60e9}, {" h", 3600e9}};
    return format_scaled((double)ns, units, COUNT_OF(units), true);
}

struct figure format_bytes(struct number bytes)
{
    static const struct unit units[] = {{" B", 1},     {" kB", 1e3},  {" MB", 1e6}, {" GB", 1e9},
                                        {" TB", 1e12}, {" PB", 1e15}, {" EB", 1e18}};
    return format_scaled((double)number_value(bytes), units, COUNT_OF(units), true);
}

struct figure format_rate(double per_second)
{
    static const struct unit units[] = {{"/s", 1}, {"k/s", 1e3}, {"M/s", 1e6}, {"G/s", 1e9}};
    if (per_second == 0)
        return (struct figure){"-"};
    return format_scaled(per_second, units, COUNT_OF(units), false);
}

struct figure format_number(struct number value)
{
    if (!value.is_double)
        return format_count(value.integer);
    double size = fabs(value.real);
    struct buffer text = {0};
    if (size >= 1000 && size < 1e15) {
        int64_t tenths = llround(value.real * 10);
        buffer_printf(&text, "%s.%d", format_count(tenths / 10).text, (int)imaxabs(tenths % 10));
    } else {
        buffer_printf_c(&text, "%.5g", value.real);
    }
    return figure_of(&text);
}

struct figure format_share(int64_t part, int64_t whole)
{
    if (!whole)
        return (struct figure){"-"};
    double percent = 100 * (double)part / (double)whole;
    if (part && percent < 0.05)
        return (struct figure){"<0.1%"};
    struct buffer text = {0};
    buffer_printf_c(&text, "%.1f%%", percent);
    return figure_of(&text);
}

void put_counted(struct buffer *text, int64_t count, const char *noun)
{
    buffer_printf(text, "%s %s%s", format_count(count).text, noun, count == 1 ? "" : "s");
}

void render_number(struct buffer *out, struct number number)
{
    if (number.is_double)
        buffer_put_json_double(out, number.real);
    else
        buffer_printf(out, "%" PRId64, number.integer);
}
