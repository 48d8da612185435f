/* A pull tokenizer for JSON, plain or gzipped. It holds one window of the input and one string,
 * so it reads pipes, and files of any size. Beyond strict JSON it accepts a UTF-8 byte-order
 * mark, a comma before a closing bracket, and control characters inside strings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum { JSON_MAX_DEPTH = 512, JSON_MAX_STRING_MIB = 64 };

enum json_token {
    JSON_STOP, /* there are no more tokens: json_status() says why */
    JSON_CLOSE,
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_KEY,
    JSON_STRING,
    JSON_NUMBER,
    JSON_TRUE,
    JSON_FALSE,
    JSON_NULL,
};

enum json_status {
    JSON_READING,
    JSON_FINISHED,
    JSON_CUT_SHORT, /* the input ended before the document did */
    JSON_FAILED,    /* the error is set */
};

struct json;

/* Owns `fd`, even on failure. `path` and `error` must outlive the tokenizer. */
struct json *json_open(int fd, const char *path, struct error *error);
void json_close(struct json *json);

/* Sets `text` for a key, a string or a number, and empties it otherwise. It is valid until the
 * next call. Escapes are decoded; the bytes are not known to be UTF-8. */
enum json_token json_next(struct json *json, struct text *text);

/* Passes over the rest of the value that began with `first`. */
void json_skip(struct json *json, enum json_token first);

/* Stops reading, with an error that gives the file, the byte position and `cause`. */
void json_fail(struct json *json, const char *cause);

enum json_status json_status(const struct json *json);

/* How many bytes have been taken, after decompression. */
uint64_t json_position(const struct json *json);
