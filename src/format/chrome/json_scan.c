#include "format/chrome/json_scan.h"

#include "format/chrome/json_number.h"

enum { BLOCK_BYTES = 64 };

static bool stop(struct json_scan *scan, enum json_fault fault)
{
    scan->fault = fault;
    return false;
}

bool json_fail(struct json_scan *scan, const char *expected)
{
    scan->expected = expected;
    return stop(scan, scan->at >= scan->end ? JSON_RAN_OUT : JSON_UNEXPECTED);
}

bool json_scan_long_string(struct json_scan *scan, struct json_value *value)
{
    char *start = scan->at + 1;
    bool has_escapes = false;
    for (char *at = start; at < scan->end;) {
        json_bytes bytes = json_load(at);
        unsigned stops = json_bits((json_bytes)((bytes == '"') | (bytes == '\\')));
        at += stops ? (size_t)__builtin_ctz(stops) : sizeof bytes;
        if (!stops || at >= scan->end)
            continue;
        if (*at == '"') {
            *value = (struct json_value){start, (uint32_t)(at - start), JSON_STRING, has_escapes};
            scan->at = at + 1;
            return true;
        }
        has_escapes = true;
        at += 2;
    }
    return stop(scan, JSON_RAN_OUT);
}

/* ---- Nested values ---- */

struct block {
    uint64_t quotes;
    uint64_t backslashes;
    uint64_t openers;
    uint64_t closers;
};

static ALWAYS_INLINE struct block classify(const char *at)
{
    struct block block = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_BYTES; i += sizeof(json_bytes)) {
        json_bytes bytes = json_load(at + i), braces = bytes | ('{' - '[');
        block.quotes |= (uint64_t)json_bits((json_bytes)(bytes == '"')) << i;
        block.backslashes |= (uint64_t)json_bits((json_bytes)(bytes == '\\')) << i;
        block.openers |= (uint64_t)json_bits((json_bytes)(braces == '{')) << i;
        block.closers |= (uint64_t)json_bits((json_bytes)(braces == '}')) << i;
    }
    return block;
}

/* The bytes that follow a backslash which is not itself escaped. */
static NOINLINE uint64_t find_escaped(uint64_t backslashes, size_t size, bool *is_next_escaped)
{
    uint64_t escaped = *is_next_escaped;
    *is_next_escaped = false;
    for (; backslashes; backslashes &= backslashes - 1) {
        unsigned at = (unsigned)__builtin_ctzll(backslashes);
        if (escaped >> at & 1)
            continue;
        if (at + 1 < size)
            escaped |= (uint64_t)2 << at;
        else
            *is_next_escaped = true;
    }
    return escaped;
}

/* Each bit becomes the parity of those up to it, which is set from a quote until the next. */
static ALWAYS_INLINE uint64_t between_pairs(uint64_t bits)
{
#pragma GCC unroll 6
    for (int shift = 1; shift < BLOCK_BYTES; shift *= 2)
        bits ^= bits << shift;
    return bits;
}

/* For a bracket in a string: whether it is in `}, {"key`, which no valid string holds. A stray
 * quote has then turned the text inside out. The next would turn it back, and hide all between. */
static NOINLINE bool is_between_objects(const char *start, char *bracket)
{
    struct json_scan after = {.at = bracket + 1};
    if (*bracket != '{' || json_peek(&after) != '"' || (uint8_t)((after.at[1] | ' ') - 'a') >= 26)
        return false;
    const char *before = bracket;
    while (before > start && (before[-1] == ',' || (uint8_t)before[-1] <= ' '))
        before--;
    return before > start && before[-1] == '}';
}

bool json_scan_nested(struct json_scan *scan, struct json_nesting *nesting)
{
    uint32_t depth = nesting->depth;
    uint64_t carry = nesting->is_in_string ? UINT64_MAX : 0;
    char *at = scan->at;
    while (at < scan->end) {
        size_t size = MIN((size_t)(scan->end - at), BLOCK_BYTES);
        uint64_t valid = UINT64_MAX >> (BLOCK_BYTES - size);
        struct block block = classify(at);
        if (UNLIKELY(block.backslashes & valid || nesting->is_escaped))
            block.quotes &= ~find_escaped(block.backslashes & valid, size, &nesting->is_escaped);
        uint64_t strings = between_pairs(block.quotes & valid) ^ carry;
        for (uint64_t left = (block.openers | (block.closers & ~strings)) & valid; left;
             left &= left - 1) {
            int place = __builtin_ctzll(left);
            if (UNLIKELY(strings >> place & 1)) {
                if (!is_between_objects(scan->at, at + place))
                    continue;
                scan->at = at + place;
                return json_fail(scan, "the end of a string");
            }
            depth += (uint32_t)(block.openers >> place & 1) * 2 - 1;
            if (depth - 1 >= JSON_MAX_DEPTH) {
                scan->at = at + place + !depth;
                return !depth || stop(scan, JSON_TOO_DEEP);
            }
        }
        carry = 0 - (strings >> (BLOCK_BYTES - 1));
        at += size;
    }
    nesting->depth = depth;
    nesting->is_in_string = carry;
    scan->at = at;
    return stop(scan, JSON_RAN_OUT);
}

/* ---- Other values ---- */

static bool scan_word(struct json_scan *scan, const char *word)
{
    size_t size = strlen(word), left = (size_t)(scan->end - scan->at);
    if (memcmp(scan->at, word, MIN(size, left)) != 0)
        return json_fail(scan, "a value");
    scan->at += MIN(size, left);
    return size <= left || stop(scan, JSON_RAN_OUT);
}

static bool scan_number(struct json_scan *scan)
{
    struct json_number number;
    size_t left = MIN((size_t)(scan->end - scan->at), JSON_MAX_NUMBER_BYTES + 1);
    bool is_whole = json_number_scan((struct text){scan->at, left}, &number);
    if (number.size > JSON_MAX_NUMBER_BYTES)
        return stop(scan, JSON_LONG_NUMBER);
    scan->at += number.size;
    /* At the very end, it may have lost digits. */
    return (is_whole && scan->at < scan->end) ||
           json_fail(scan, number.size ? "a digit" : "a value");
}

bool json_scan_other(struct json_scan *scan, struct json_value *value)
{
    char *start = scan->at, first = *start;
    enum json_type type = JSON_NUMBER;
    bool ok;
    if (first == '{' || first == '[') {
        type = first == '{' ? JSON_OBJECT : JSON_ARRAY;
        ok = json_scan_nested(scan, &(struct json_nesting){0});
    } else if (first == 't' || first == 'f' || first == 'n') {
        type = first == 't' ? JSON_TRUE : first == 'f' ? JSON_FALSE : JSON_NULL;
        ok = scan_word(scan, first == 't' ? "true" : first == 'f' ? "false" : "null");
    } else {
        ok = scan_number(scan);
    }
    *value = (struct json_value){start, (uint32_t)(scan->at - start), (uint8_t)type, false};
    return ok;
}

bool json_scan_item(struct json_scan *scan, bool is_first, struct json_value *item)
{
    bool may_go_on = is_first || json_take(scan, ',');
    if (json_take(scan, ']'))
        return false;
    return may_go_on ? json_scan_value(scan, item) : json_fail(scan, "',' or ']'");
}

/* ---- Decoding ---- */

/* Of "\u" and four hexadecimal digits. */
static bool read_unit(const char *at, const char *end, uint32_t *unit)
{
    *unit = 0;
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return false;
    for (int i = 2; i < 6; i++) {
        unsigned digit = (uint8_t)at[i] - (unsigned)'0', letter = ((uint8_t)at[i] | 0x20U) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

/* A backslash before anything unknown stays: it is most likely from a Windows path. */
void json_unescape(struct json_value *value)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char *to = value->data;
    for (const char *at = to, *end = at + value->size; at < end;) {
        const char *letter =
            *at == '\\' && at + 1 < end ? memchr(letters, at[1], sizeof letters - 1) : NULL;
        uint32_t first, second;
        if (letter) {
            *to++ = meanings[letter - letters];
            at += 2;
        } else if (read_unit(at, end, &first)) {
            uint32_t point = utf16_decode(first, read_unit(at + 6, end, &second) ? second : 0);
            at += point > 0xffff ? 12 : 6;
            to = utf8_write(to, point);
        } else {
            *to++ = *at++;
        }
    }
    value->size = (uint32_t)(to - value->data);
    value->has_escapes = false;
}

void json_put_compact(struct buffer *out, struct json_value value)
{
    char *to = buffer_reserve(out, value.size);
    bool is_in_string = false, is_escaped = false;
    for (const char *at = value.data; to && at < value.data + value.size; at++) {
        if (is_in_string || (uint8_t)*at > ' ')
            *to++ = *at;
        is_in_string ^= *at == '"' && !is_escaped;
        is_escaped = *at == '\\' && !is_escaped;
    }
    if (to)
        out->size = (size_t)(to - out->data);
}
