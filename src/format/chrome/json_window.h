/* The part of a JSON text that is in memory. It grows to hold one event, so a pipe or a file of
 * any size can be read. */
#pragma once

#include "format/chrome/json_scan.h"
#include "format/input.h"

enum { JSON_MAX_EVENT_MIB = 64 };

struct json_window {
    struct json_scan scan; /* `at` is the first byte that is still needed */
    struct input *input;
    struct error *error;
    char *bytes;
    size_t capacity;
    uint64_t offset; /* of `bytes` in the text */
    uint64_t lines;  /* counted as they are read, before any "\n" is decoded in place */
    bool has_ended;
    bool is_full; /* it cannot grow, and nothing in it has been used */
    bool has_failed;
};

bool json_window_open(struct json_window *window, struct input *input, struct error *error);
void json_window_close(struct json_window *window);

/* Reads on, and may move the bytes. False if there are no more, or there is no room. */
bool json_window_refill(struct json_window *window);

/* Skips space. 0 at the end of the text. */
char json_window_peek(struct json_window *window);

/* Passes over a value of any size. On failure `scan` has the fault. */
bool json_window_skip_value(struct json_window *window);

uint64_t json_window_offset(const struct json_window *window, const char *at);

/* "at byte N: CAUSE (line N)", for a place in the window. */
void json_window_describe(const struct json_window *window, const char *at, const char *cause,
                          struct error *description);

/* The same for a scan of the window that has a fault. */
void json_window_describe_fault(const struct json_window *window, const struct json_scan *scan,
                                struct error *description);
