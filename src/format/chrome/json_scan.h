/* Finds where JSON's values end, in text that is in memory, 16 or 64 bytes at a time.
 *
 * Beyond strict JSON it takes a comma before a closing bracket, and control characters and unknown
 * escapes in strings: real writers leave all three. Within a nested value it checks only quotes and
 * brackets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

enum {
    JSON_MAX_DEPTH = 512,
    JSON_PADDING_BYTES =
        64, /* that can be read past a scan's end. The first is no space or digit */
};

enum json_type {
    JSON_NONE,
    JSON_STRING,
    JSON_NUMBER,
    JSON_TRUE,
    JSON_FALSE,
    JSON_NULL,
    JSON_OBJECT,
    JSON_ARRAY
};

/* As it is spelled, but without a string's quotes. All zero is a value that is missing. */
struct json_value {
    char *data;
    uint32_t size;
    uint8_t type;
    bool has_escapes;
};

enum json_fault {
    JSON_SOUND,
    JSON_RAN_OUT, /* more text may mend it */
    JSON_UNEXPECTED,
    JSON_TOO_DEEP,
    JSON_LONG_NUMBER,
};

struct json_scan {
    char *at;
    char *end;
    enum json_fault fault;
    const char *expected; /* for JSON_UNEXPECTED */
};

/* How far a scan of an object or an array has come. All zero is before its opening bracket. */
struct json_nesting {
    uint32_t depth;
    bool is_in_string;
    bool is_escaped;
};

typedef char json_bytes __attribute__((vector_size(16)));

static ALWAYS_INLINE json_bytes json_load(const char *at)
{
    json_bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* A bit for each byte of a comparison's result. */
static ALWAYS_INLINE unsigned json_bits(json_bytes matches)
{
#if defined(__SSE2__)
    return (unsigned)__builtin_ia32_pmovmskb128(matches);
#else
    uint64_t halves[2];
    memcpy(halves, &matches, sizeof halves);
    for (int i = 0; i < 2; i++)
        halves[i] = (halves[i] & 0x8080808080808080) * 0x0002040810204081 >> 56;
    return (unsigned)(halves[0] | halves[1] << 8);
#endif
}

/* Always false. */
bool json_fail(struct json_scan *scan, const char *expected);

static ALWAYS_INLINE char json_peek(struct json_scan *scan)
{
    char *at = scan->at;
    if (LIKELY((uint8_t)*at > ' '))
        return *at;
    for (;;) {
        json_bytes bytes = json_load(at);
        unsigned spaces = json_bits(
            (json_bytes)((bytes == ' ') | (bytes == '\n') | (bytes == '\r') | (bytes == '\t')));
        int count = __builtin_ctz(~spaces);
        at += count;
        if (count < (int)sizeof bytes)
            break;
    }
    scan->at = at;
    return *at;
}

static ALWAYS_INLINE bool json_take(struct json_scan *scan, char wanted)
{
    bool is_there = json_peek(scan) == wanted;
    scan->at += is_there;
    return is_there;
}

bool json_scan_long_string(struct json_scan *scan, struct json_value *value);

/* At the opening quote. */
static ALWAYS_INLINE bool json_scan_string(struct json_scan *scan, struct json_value *value)
{
    char *start = scan->at + 1;
    json_bytes bytes = json_load(start);
    unsigned stops = json_bits((json_bytes)((bytes == '"') | (bytes == '\\')));
    unsigned size = (unsigned)__builtin_ctz(stops | 1U << sizeof bytes);
    if (UNLIKELY(start[size] != '"' || start + size >= scan->end))
        return json_scan_long_string(scan, value);
    *value = (struct json_value){start, size, JSON_STRING, false};
    scan->at = start + size + 1;
    return true;
}

/* Goes on to just past the closing bracket. If the text runs out, it can go on with more. */
bool json_scan_nested(struct json_scan *scan, struct json_nesting *nesting);

bool json_scan_other(struct json_scan *scan, struct json_value *value);

static ALWAYS_INLINE bool json_scan_value(struct json_scan *scan, struct json_value *value)
{
    return json_peek(scan) == '"' ? json_scan_string(scan, value) : json_scan_other(scan, value);
}

/* Call after an object's brace, and after each value. False at the object's end, or at a fault. */
static ALWAYS_INLINE bool json_scan_key(struct json_scan *scan, bool is_first,
                                        struct json_value *key)
{
    bool may_go_on = is_first || json_take(scan, ',');
    if (json_peek(scan) != '"' || !may_go_on)
        return !json_take(scan, '}') &&
               json_fail(scan, may_go_on ? "a key in double quotes" : "',' or '}'");
    return json_scan_string(scan, key) && (json_take(scan, ':') || json_fail(scan, "':'"));
}

/* The members or items of a value that is an object or an array. */
static inline struct json_scan json_scan_within(struct json_value value)
{
    return (struct json_scan){.at = value.data + 1, .end = value.data + value.size};
}

/* The same for an array. */
bool json_scan_item(struct json_scan *scan, bool is_first, struct json_value *item);

void json_unescape(struct json_value *value);

/* Decodes a string where it lies, so its text cannot be scanned again. The bytes are not known to
 * be UTF-8. */
static ALWAYS_INLINE struct text json_text(struct json_value *value)
{
    if (UNLIKELY(value->has_escapes))
        json_unescape(value);
    return (struct text){value->size ? value->data : "", value->size};
}

/* Appends an object or an array, without the space between its parts. */
void json_put_compact(struct buffer *out, struct json_value value);
