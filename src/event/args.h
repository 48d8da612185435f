/* The typed arguments of a span or a marker. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/cursor.h"

enum { ARGS_MAX = 64 };

enum arg_type { ARG_INTEGER, ARG_DOUBLE, ARG_BOOL, ARG_STRING, ARG_TYPES };

struct arg {
    uint32_t key; /* in the stream's name table */
    enum arg_type type;
    union {
        int64_t integer; /* a bool is 0 or 1 */
        double real;     /* may be NaN or infinite */
        struct text string;
    };
};

/* Owns its strings, which are valid UTF-8 and terminated. NULL is an empty list. */
struct args {
    uint32_t count;
    bool is_shared; /* among spans: only its maker changes or frees it, having cleared this */
    struct arg items[];
};

/* Adds a copy of `arg`, or replaces the value of its key. False if there is no room. */
bool args_set(struct args **args, struct arg arg);

void args_free(struct args *args);

/* The value alone. JSON has no NaN or infinity, so those become strings. */
void arg_put_json(const struct arg *arg, struct buffer *out);

/* A type, then a value with its size in front. The key is the caller's to write. */
void arg_encode_value(const struct arg *arg, struct buffer *out);

/* False for a type that this version does not know, which is skipped, or if the cursor fails. */
bool arg_decode_value(struct arg *arg, struct cursor *in);
