/* A small JSON reader that shares no code with the product. Bad input fails the test. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum json_kind { JSON_LITERAL, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT };

struct json {
    enum json_kind kind;
    char *key;  /* if it is a member of an object */
    char *text; /* a string's value; the spelling of a number, true, false or null */
    size_t count;
    struct json *items;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here */
#define JSON_EACH(item, parent)                                                     \
    for (const struct json *item##_parent = (parent), *item = item##_parent->items; \
         item && item < item##_parent->items + item##_parent->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The result lives until json_free_all(). */
const struct json *json_parse(const char *text);
void json_free_all(void);

/* NULL if there is no such member. The others fail the test instead. */
const struct json *json_find(const struct json *object, const char *key);
const struct json *json_get(const struct json *object, const char *key);
const char *json_text(const struct json *object, const char *key);
int64_t json_int(const struct json *object, const char *key);
double json_double(const struct json *object, const char *key);

/* A member in microseconds, as exact nanoseconds. */
int64_t json_ns(const struct json *object, const char *key);

/* Whether the member exists and has this text. */
bool json_is(const struct json *object, const char *key, const char *text);
