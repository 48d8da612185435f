/* One element of "traceEvents", held until it ends: its keys may come in any order, and "ph"
 * decides what the others mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "format/chrome/json_tokenizer.h"

enum { PARSED_EVENT_MAX_ARGS = 256 };

/* A value's text lies in the event's `strings`, which may move while the event is read. */
struct parsed_slice {
    size_t at;
    size_t size;
};

struct parsed_arg {
    struct parsed_slice key;
    struct parsed_slice value;
    enum json_token type;
    bool is_of_block; /* from our own "block", which a memory counter's sample has */
};

struct parsed_time {
    bool is_valid; /* present, a number, and within EVENT_TIME_LIMIT_NS of zero */
    int64_t ns;
};

/* All zero is ready to read into. */
struct parsed_event {
    bool is_empty; /* "{}", which some writers put after their last comma */
    char phase;    /* 0 unless "ph" is one character */
    char scope;
    int64_t pid;
    int64_t tid;
    uint64_t id;
    struct parsed_time ts;
    struct parsed_time dur;
    struct parsed_slice category;
    struct parsed_slice name;
    struct buffer strings;
    size_t arg_count;
    struct parsed_arg args[PARSED_EVENT_MAX_ARGS]; /* only strings, numbers and bools */
};

/* Call after the event's JSON_OBJECT. False if the tokenizer stopped before the event's end. */
bool parsed_event_read(struct parsed_event *event, struct json *json);

/* NULL unless the event has such an argument. */
const struct parsed_arg *parsed_event_arg(const struct parsed_event *event, const char *key,
                                          enum json_token type);

static inline struct text parsed_event_text(const struct parsed_event *event,
                                            struct parsed_slice slice)
{
    return slice.size ? (struct text){event->strings.data + slice.at, slice.size} : text_of("");
}

/* Text that is no such number is hashed. */
uint64_t parsed_hex_of(struct text text);

/* From microseconds. */
struct parsed_time parsed_time_of(struct text number);

static inline bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}
