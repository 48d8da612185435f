/* One element of "traceEvents". Its keys may come in any order, and "ph" decides what the others
 * mean, so it is scanned whole before anything is decoded. It points into the text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "format/chrome/json_scan.h"

enum { PARSED_MAX_MEMBERS = 256 };

struct parsed_time {
    bool is_given;
    bool is_valid; /* a number within EVENT_TIME_LIMIT_NS of zero */
    int64_t ns;
};

/* A pid or a tid. */
struct parsed_id {
    int64_t number;          /* a hash, for what is no 64-bit integer */
    struct json_value label; /* as it was written, unless the number is small */
};

/* Viewers turn any other into 0. */
static inline bool parsed_id_is_small(int64_t number)
{
    return number >= 0 && number <= INT32_MAX;
}

struct parsed_event {
    char phase; /* 0 unless "ph" is one character */
    bool has_members;
    struct json_value category;
    struct json_value name;
    struct json_value args;
    struct parsed_id pid;
    struct parsed_id tid;
    struct parsed_time ts;
    struct parsed_time dur;

    /* The rest is zero unless this is set. */
    bool has_rare_keys;
    bool binds_to_enclosing; /* "bp" */
    bool has_flow_in;
    bool has_flow_out;
    char instant_scope;
    struct json_value id;
    struct json_value id2;
    struct json_value id_scope;
    struct json_value bind_id;
    struct json_value block; /* our own, on a memory counter's sample */
};

enum { PARSED_FIELDS = 20, PARSED_GUESSES = 2 };

/* A writer spells its events alike. So the text between one value and the next, such as
 * `, "dur": `, is most likely what it was the last time, and one comparison passes over it.
 * All zero knows nothing. */
struct parsed_habits {
    struct parsed_guess {
        json_bytes text[2];
        uint32_t bits; /* one for each byte of it */
        uint8_t size;
        uint8_t field;
    } after[PARSED_FIELDS][PARSED_GUESSES];
};

/* At the event's brace. `event` must start as all zero. On failure the text is as it was. */
bool parsed_event_scan(struct parsed_event *event, struct parsed_habits *habits,
                       struct json_scan *scan);

/* The members of an object within an event. */
struct parsed_members {
    size_t count;
    bool is_partial; /* there were more, or they broke off */
    struct parsed_member {
        struct text key;
        struct json_value value;
        bool is_taken; /* as something other than an argument */
    } items[PARSED_MAX_MEMBERS];
};

/* Decodes keys where they lie, so it can be done only once. Anything but an object has none. */
void parsed_members_scan(struct parsed_members *members, struct json_value object);

/* NULL if there is none. JSON_NONE is any type. */
struct parsed_member *parsed_member(struct parsed_members *members, const char *key,
                                    enum json_type type);

/* Empty if there is no such member. */
struct text parsed_member_text(struct parsed_members *members, const char *key);

/* Some tools quote every number, so these two take strings too. */
bool parsed_member_integer(struct parsed_members *members, const char *key, int64_t *value);
struct parsed_time parsed_time_of(struct text microseconds);

/* Of an arrow, an async span or a block. A string is hexadecimal, or else is hashed. */
uint64_t parsed_hex_id(struct json_value *value);

static ALWAYS_INLINE bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}
