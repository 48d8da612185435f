#include "render/csv.h"

#include <strings.h>

#include "base/text.h"
#include "render/display.h"

#define DIGITS "0123456789"

enum { EXACT_DIGITS = 11 }; /* a longer number is shown with an exponent */

static bool starts_formula(const char *text)
{
    static const char *const signs[] = {"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
    text += strspn(text, " \"");
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_has_prefix(text, signs[i]))
            return true;
    return false;
}

static bool starts_month(const char *text)
{
    static const char months[] = "janfebmaraprmayjunjulaugsepoctnovdec";
    for (const char *month = months; *month; month += 3)
        if (strncasecmp(text, month, 3) == 0)
            return true;
    return false;
}

/* Whether a spreadsheet would show something else: 1.10 as 1.1, 1e5 as 100000, dec1 as a date. */
static bool looks_like_value(const char *text)
{
    size_t digits = strspn(text, DIGITS);
    if (!text[digits])
        return digits > EXACT_DIGITS || (digits > 1 && text[0] == '0');
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return true;
    const char *rest = text + strspn(text, DIGITS " .,/:%$()+-");
    if (starts_month(rest))
        rest += 3;
    else if (rest > text && (*rest == 'e' || *rest == 'E'))
        rest++;
    return !rest[strspn(rest, DIGITS " .,/:+-")] && strpbrk(text, DIGITS);
}

/* Quotes alone do not stop a formula, and where lists are split at semicolons they do not even
 * hold a cell together. A name that has the mark already gets another, so one can be taken off. */
void csv_put_text(struct buffer *out, const char *text)
{
    struct buffer shown = {0};
    display_put(&shown, text, DISPLAY_UNLIMITED);
    const char *at = buffer_text(&shown);
    buffer_put_text(out, ",\"");
    if (starts_formula(at) || looks_like_value(at) || *at == '\'')
        buffer_put_char(out, '\'');
    for (; *at; at++) {
        buffer_repeat(out, *at, *at == '"' ? 2 : 1);
        if (*at == ';' && starts_formula(at + 1))
            buffer_put_char(out, '\'');
    }
    buffer_put_char(out, '"');
    out->failed |= shown.failed;
    buffer_free(&shown);
}
