/* One element of "traceEvents", held until it ends: its keys may come in any order, and "ph"
 * decides what the others mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "format/chrome/json_tokenizer.h"

enum { CHROME_EVENT_MAX_ARGS = 256 };

/* A value's text lies in the event's `strings`, which may move while the event is read. */
struct chrome_slice {
    size_t at;
    size_t size;
};

struct chrome_arg {
    struct chrome_slice key;
    struct chrome_slice value;
    enum json_token type;
};

struct chrome_time {
    bool is_valid; /* present, a number, and within EVENT_TIME_LIMIT_NS of zero */
    int64_t ns;
};

/* All zero is ready to read into. */
struct chrome_event {
    bool is_empty; /* "{}", which some writers put after their last comma */
    char phase;    /* 0 unless "ph" is one character */
    char scope;
    int64_t pid;
    int64_t tid;
    struct chrome_time ts;
    struct chrome_time dur;
    struct chrome_slice category;
    struct chrome_slice name;
    struct buffer strings;
    size_t arg_count;
    struct chrome_arg args[CHROME_EVENT_MAX_ARGS]; /* only strings, numbers and bools */
};

/* Call after the event's JSON_OBJECT. False if the tokenizer stopped before the event's end. */
bool chrome_event_read(struct chrome_event *event, struct json *json);

/* NULL unless the event has such an argument. */
const struct chrome_arg *chrome_event_arg(const struct chrome_event *event, const char *key,
                                          enum json_token type);

static inline struct text chrome_event_text(const struct chrome_event *event,
                                            struct chrome_slice slice)
{
    return slice.size ? (struct text){event->strings.data + slice.at, slice.size} : text_of("");
}

/* From microseconds. */
struct chrome_time chrome_time_of(struct text number);

static inline bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}
