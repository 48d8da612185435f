#include "format/chrome/json_window.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "format/chrome/json_number.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { FIRST_CAPACITY = 128 }; /* so that short inputs meet the window's edge */
#else
/* Small enough to stay in the processor's cache between the read and the scan. */
enum { FIRST_CAPACITY = 256 * KIB };
#endif

bool json_window_open(struct json_window *window, struct input *input, struct error *error)
{
    char *bytes = calloc(1, FIRST_CAPACITY + 2 * JSON_PADDING_BYTES);
    *window = (struct json_window){
        {.at = bytes, .end = bytes}, input, error, bytes, .capacity = FIRST_CAPACITY};
    return bytes || error_no_memory(error);
}

void json_window_close(struct json_window *window)
{
    free(window->bytes);
}

static uint64_t count_lines(const char *at, const char *end)
{
    uint64_t count = 0;
    while ((size_t)(end - at) >= sizeof(json_bytes)) {
        typedef uint8_t sums __attribute__((vector_size(sizeof(json_bytes))));
        sums columns = {0};
        size_t rows = MIN((size_t)(end - at) / sizeof columns, UINT8_MAX);
        for (; rows > 0; rows--, at += sizeof columns)
            columns -= (sums)(json_load(at) == '\n');
        for (size_t i = 0; i < sizeof columns; i++)
            count += columns[i];
    }
    for (; at < end; at++)
        count += *at == '\n';
    return count;
}

/* It doubles while what is kept fills half of it, so that scanning an event again is linear. */
static bool make_room(struct json_window *window)
{
    size_t kept = (size_t)(window->scan.end - window->scan.at);
    window->offset = json_window_offset(window, window->scan.at);
    memmove(window->bytes, window->scan.at, kept);
    if (kept > window->capacity / 2 && window->capacity < JSON_MAX_EVENT_MIB * MIB) {
        char *grown = realloc(window->bytes, 2 * (window->capacity + JSON_PADDING_BYTES));
        window->has_failed = !grown && !error_no_memory(window->error);
        window->bytes = grown ? grown : window->bytes;
        window->capacity *= grown ? 2 : 1;
    }
    window->scan = (struct json_scan){.at = window->bytes, .end = window->bytes + kept};
    window->is_full = window->capacity - kept < UTF8_MAX_BYTES;
    return !window->is_full && !window->has_failed;
}

bool json_window_refill(struct json_window *window)
{
    if (window->has_ended || window->has_failed)
        return false;
    bool has_more = false, has_room = make_room(window);
    struct json_scan *scan = &window->scan;
    while (has_room) {
        size_t room = window->capacity - (size_t)(scan->end - window->bytes);
        ssize_t got = input_read(window->input, scan->end, room);
        window->has_ended = got == 0;
        window->has_failed = got < 0;
        has_more |= got > 0;
        window->lines += count_lines(scan->end, scan->end + MAX(got, 0));
        scan->end += MAX(got, 0);
        has_room = got > 0 && room - (size_t)got >= UTF8_MAX_BYTES;
    }
    memset(scan->end, 0, (size_t)2 * JSON_PADDING_BYTES);
    return has_more && !window->has_failed;
}

char json_window_peek(struct json_window *window)
{
    while (!json_peek(&window->scan) && window->scan.at == window->scan.end &&
           json_window_refill(window))
        continue;
    return *window->scan.at;
}

static bool skip_string(struct json_window *window)
{
    struct json_scan *scan = &window->scan;
    bool is_escaped = false;
    scan->at++;
    do {
        for (; scan->at < scan->end; scan->at++) {
            if (*scan->at == '"' && !is_escaped) {
                scan->at++;
                return true;
            }
            is_escaped = *scan->at == '\\' && !is_escaped;
        }
    } while (json_window_refill(window));
    return json_fail(scan, "the end of a string");
}

bool json_window_skip_value(struct json_window *window)
{
    char first = json_window_peek(window);
    struct json_scan *scan = &window->scan;
    if (first == '"')
        return skip_string(window);
    if (first != '{' && first != '[') {
        if (scan->end - scan->at <= JSON_MAX_NUMBER_BYTES)
            json_window_refill(window);
        return json_scan_other(scan, &(struct json_value){0});
    }
    struct json_nesting nesting = {0};
    while (!json_scan_nested(scan, &nesting))
        if (scan->fault != JSON_RAN_OUT || (!json_window_refill(window) && !json_fail(scan, "")))
            return false;
    return true;
}

uint64_t json_window_offset(const struct json_window *window, const char *at)
{
    return window->offset + (uint64_t)(at - window->bytes);
}

void json_window_describe(const struct json_window *window, const char *at, const char *cause,
                          struct error *description)
{
    error_set(description, "at byte %" PRIu64 ": %s (line %" PRIu64 ")",
              json_window_offset(window, at), cause,
              window->lines - count_lines(at, window->scan.end) + 1);
}

void json_window_describe_fault(const struct json_window *window, const struct json_scan *scan,
                                struct error *description)
{
    char cause[128];
    uint8_t found = (uint8_t)*scan->at;
    if (scan->fault == JSON_TOO_DEEP)
        snprintf(cause, sizeof cause, "nesting is over the limit of %d levels", JSON_MAX_DEPTH);
    else if (scan->fault == JSON_LONG_NUMBER)
        snprintf(cause, sizeof cause, "a number is over the limit of %d bytes",
                 JSON_MAX_NUMBER_BYTES);
    else if (scan->fault == JSON_RAN_OUT && window->is_full)
        snprintf(cause, sizeof cause, "an event or a string is over the limit of %d MiB",
                 JSON_MAX_EVENT_MIB);
    else if (scan->fault == JSON_RAN_OUT)
        snprintf(cause, sizeof cause, "not valid JSON: a quote or a bracket is never closed");
    else if (found >= ' ' && found <= '~')
        snprintf(cause, sizeof cause, "not valid JSON: expected %s, found '%c'", scan->expected,
                 found);
    else
        snprintf(cause, sizeof cause, "not valid JSON: expected %s, found 0x%02x", scan->expected,
                 found);
    json_window_describe(window, scan->fault == JSON_RAN_OUT ? window->scan.at : scan->at, cause,
                         description);
}
