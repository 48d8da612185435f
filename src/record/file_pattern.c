#include "record/file_pattern.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"

/* In UTC, by arithmetic: the C library's calendar takes a lock that a fork may have left held. */
static void put_time(struct buffer *out)
{
    int64_t seconds = time(NULL), days = seconds / 86400;
    int year = 1970, month = 0;
    for (;;) {
        static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
        bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        int length = lengths[month] + (month == 1 && is_leap);
        if (days < length)
            break;
        days -= length;
        month = (month + 1) % 12;
        year += month == 0;
    }
    buffer_printf(out, "%04d%02d%02d-%02d%02d%02d", year, month + 1, (int)days + 1,
                  (int)(seconds / 3600 % 24), (int)(seconds / 60 % 60), (int)(seconds % 60));
}

bool pattern_expand(char path[PATH_MAX], const char *pattern, const struct pattern_values *values)
{
    struct buffer text = {0};
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || !at[1] || !strchr("phrt%", at[1]))
            buffer_put_char(&text, *at);
        else if (*++at == 'p')
            buffer_printf(&text, "%" PRId64, values->pid);
        else if (*at == 'h')
            buffer_put_text(&text, values->host);
        else if (*at == 'r')
            buffer_printf(&text, "%" PRIu32, values->rank);
        else if (*at == 't')
            put_time(&text);
        else
            buffer_put_char(&text, '%');
    }
    errno = ENOMEM;
    bool ok = !text.failed && path_format(path, "%s", buffer_text(&text));
    buffer_free(&text);
    return ok;
}

bool pattern_absolute(char absolute[PATH_MAX], const char *pattern)
{
    char folder[PATH_MAX] = "";
    if (pattern[0] != '/' && !getcwd(folder, sizeof folder - 1))
        return false;
    if (strlen(folder) > 1)
        strcat(folder, "/"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy): room was left
    pattern += strncmp(pattern, "./", 2) == 0 ? 2 : 0;
    size_t length = 0;
    for (const char *at = folder; *at && length + 2 < PATH_MAX; at++) {
        absolute[length++] = *at;
        if (*at == '%')
            absolute[length++] = '%';
    }
    errno = ENAMETOOLONG;
    return text_copy(absolute + length, PATH_MAX - length, text_of(pattern)) &&
           length + 2 < PATH_MAX;
}

bool pattern_has(const char *pattern, char letter)
{
    for (const char *at = strchr(pattern, '%'); at && at[1]; at = strchr(at + 2, '%'))
        if (at[1] == letter)
            return true;
    return false;
}
