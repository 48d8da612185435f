/* Members of a JSON object. Each brings its own comma, unless it follows a brace or an indent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

/* The caller appends the value. */
void json_put_key(struct buffer *out, const char *key);

void json_put_integer(struct buffer *out, const char *key, int64_t value);
void json_put_bool(struct buffer *out, const char *key, bool value);

/* A negative count, and a NULL string, are null. The string is made safe to print. */
void json_put_count(struct buffer *out, const char *key, int64_t count);
void json_put_string(struct buffer *out, const char *key, const char *value);

/* The same, and frees the value. */
void json_take_string(struct buffer *out, const char *key, struct buffer *value);
