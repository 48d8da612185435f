#include "base/pattern.h"

#include <string.h>

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static const char *after_character(const char *text)
{
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

/* Goes back only to the latest star, so no pattern takes more than quadratic time. */
static bool wildcards_match(const char *pattern, const char *end, const char *name,
                            bool starts_anywhere, bool ends_anywhere)
{
    const char *after_star = starts_anywhere ? pattern : NULL, *star_took = name;
    for (;;) {
        if (pattern == end && (ends_anywhere || !*name))
            return true;
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            star_took = name;
        } else if (pattern < end && *name && (*pattern == '?' || lower(*pattern) == lower(*name))) {
            name = *pattern++ == '?' ? after_character(name) : name + 1;
        } else if (after_star && *star_took) {
            pattern = after_star;
            name = star_took = after_character(star_took);
        } else {
            return false;
        }
    }
}

bool pattern_matches(const char *pattern, const char *name)
{
    const char *start = pattern + (*pattern == '^'), *end = strchr(start, '\0');
    bool is_plain = !strpbrk(pattern, "*?"), has_dollar = end > start && end[-1] == '$';
    return strcmp(pattern, name) == 0 ||
           wildcards_match(start, end - has_dollar, name, is_plain && start == pattern,
                           is_plain && !has_dollar);
}
