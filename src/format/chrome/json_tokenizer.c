#include "format/chrome/json_tokenizer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/codec.h"
#include "format/chrome/json_number.h"

enum { WINDOW_BYTES = 1 << 16, WORD_BYTES = 8, LONGEST_ESCAPE_BYTES = 12 };

enum expectation { EXPECT_DOCUMENT, EXPECT_MEMBER, EXPECT_COLON, EXPECT_COMMA };

struct json {
    const char *at;
    char *end; /* a word of quotes follows, which stops every scan without a bounds check */
    enum json_status status;
    enum expectation expecting;
    size_t depth;
    char closers[JSON_MAX_DEPTH + 1]; /* the bracket that ends each level, from 1 */
    struct buffer string;             /* one that has escapes, or crosses windows */

    int fd;
    struct gzip_file *gzip; /* if set, it owns the descriptor */
    bool input_ended;
    uint64_t window_position;
    const char *path;
    struct error *error;
    char window[WINDOW_BYTES + WORD_BYTES];
};

enum json_status json_status(const struct json *json)
{
    return json->status;
}

uint64_t json_position(const struct json *json)
{
    return json->window_position + (uint64_t)(json->at - json->window);
}

/* The first reason to stop is the one that counts. */
static enum json_token stop(struct json *json, enum json_status status)
{
    if (json->status == JSON_READING)
        json->status = status;
    return JSON_STOP;
}

void json_fail(struct json *json, const char *cause)
{
    if (json->status == JSON_READING)
        error_set(json->error, "cannot read '%.800s': at byte %" PRIu64 ": %s", json->path,
                  json_position(json), cause);
    stop(json, JSON_FAILED);
}

static NOINLINE enum json_token fail_expecting(struct json *json, const char *expected)
{
    if (json->at == json->end)
        return stop(json, JSON_CUT_SHORT);
    char cause[128];
    uint8_t found = (uint8_t)*json->at;
    if (found >= ' ' && found <= '~')
        snprintf(cause, sizeof cause, "not valid JSON: expected %s, found '%c'", expected, found);
    else
        snprintf(cause, sizeof cause, "not valid JSON: expected %s, found 0x%02x", expected, found);
    json_fail(json, cause);
    return JSON_STOP;
}

static NOINLINE enum json_token fail_over_limit(struct json *json, const char *what, int limit,
                                                const char *unit)
{
    char cause[128];
    snprintf(cause, sizeof cause, "%s is over the limit of %d %s", what, limit, unit);
    json_fail(json, cause);
    return JSON_STOP;
}

/* ---- Input ---- */

static size_t bytes_left(const struct json *json)
{
    return (size_t)(json->end - json->at);
}

static void read_more(struct json *json)
{
    size_t room = WINDOW_BYTES - (size_t)(json->end - json->window);
    errno = 0;
    ssize_t got =
        json->gzip ? gzip_read(json->gzip, json->end, room) : read(json->fd, json->end, room);
    if (got > 0) {
        json->end += got;
        return;
    }
    if (got < 0 && errno == EINTR && !json->gzip)
        return;
    json->input_ended = true;
    if (got < 0 && errno) {
        error_set_errno(json->error, errno, "cannot read '%s'", json->path);
        stop(json, JSON_FAILED);
    } else if (got < 0) {
        json_fail(json, "the gzip data is corrupt");
    }
}

static NOINLINE bool refill(struct json *json, size_t wanted)
{
    if (json->input_ended)
        return false;
    size_t kept = bytes_left(json);
    json->window_position = json_position(json);
    memmove(json->window, json->at, kept);
    json->at = json->window;
    json->end = json->window + kept;
    while (bytes_left(json) < wanted && !json->input_ended)
        read_more(json);
    memset(json->end, '"', WORD_BYTES);
    return bytes_left(json) >= wanted;
}

/* False if the input ends first. It may move the window's contents. */
static inline bool have(struct json *json, size_t wanted)
{
    return LIKELY(bytes_left(json) >= wanted) || refill(json, wanted);
}

static bool take_literal(struct json *json, const char *literal)
{
    size_t size = strlen(literal);
    if (!have(json, size) || memcmp(json->at, literal, size) != 0)
        return false;
    json->at += size;
    return true;
}

/* A pipe cannot be looked at and put back, but zlib passes plain data through. */
static bool needs_zlib(int fd)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    char magic[2];
    if (start < 0)
        return zlib_load();
    return pread(fd, magic, sizeof magic, start) == sizeof magic &&
           memcmp(magic, "\x1f\x8b", sizeof magic) == 0;
}

struct json *json_open(int fd, const char *path, struct error *error)
{
    struct json *json = calloc(1, sizeof *json);
    if (!json) {
        close(fd);
        error_no_memory(error);
        return NULL;
    }
    if (needs_zlib(fd) && !(json->gzip = gzip_open(fd, "r", error))) {
        free(json);
        return NULL;
    }
    json->fd = fd;
    json->path = path;
    json->error = error;
    json->at = json->end = json->window;
    if (take_literal(json, "\xff\xfe") || take_literal(json, "\xfe\xff"))
        json_fail(json, "the text is UTF-16: convert it with `iconv -f UTF-16 -t UTF-8`");
    if (take_literal(json, "\x89OPS"))
        json_fail(json,
                  "an .ops trace cannot be read from a pipe or through gzip: give the file itself");
    take_literal(json, "\xef\xbb\xbf");
    return json;
}

void json_close(struct json *json)
{
    if (json->gzip)
        gzip_close(json->gzip);
    else
        close(json->fd);
    buffer_free(&json->string);
    free(json);
}

/* ---- Strings ---- */

static inline const char *find_quote_or_backslash(const char *at)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    for (;; at += WORD_BYTES) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        /* A byte that matches becomes zero, and the lowest zero is the first to borrow. */
        uint64_t quotes = word ^ (ones * '"'), slashes = word ^ (ones * '\\');
        uint64_t found =
            (((quotes - ones) & ~quotes) | ((slashes - ones) & ~slashes)) & (ones << 7);
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
}

static bool take_hex_unit(struct json *json, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++, json->at++) {
        unsigned digit = (uint8_t)*json->at - (unsigned)'0';
        unsigned letter = ((uint8_t)*json->at | 0x20U) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

static void put_code_point(struct buffer *out, uint32_t code_point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_put_char(out, (char)(leads[trailing] | code_point >> (6 * trailing)));
    while (trailing-- > 0)
        buffer_put_char(out, (char)(0x80 | ((code_point >> (6 * trailing)) & 0x3f)));
}

/* Half of a surrogate pair becomes U+FFFD. */
static void take_unicode_escape(struct json *json)
{
    uint32_t unit, low;
    if (!take_hex_unit(json, &unit)) {
        fail_expecting(json, "four hex digits after \\u");
        return;
    }
    if (unit >> 10 == 0xd800 >> 10 && memcmp(json->at, "\\u", 2) == 0) {
        const char *second = json->at;
        json->at += 2;
        if (take_hex_unit(json, &low) && low >> 10 == 0xdc00 >> 10)
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff));
        else
            json->at = second;
    }
    put_code_point(&json->string, unit >= 0xd800 && unit <= 0xdfff ? 0xfffd : unit);
}

static void take_escape(struct json *json)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    have(json, LONGEST_ESCAPE_BYTES);
    json->at++;
    const char *letter = bytes_left(json) ? memchr(letters, *json->at, sizeof letters - 1) : NULL;
    if (letter) {
        buffer_put_char(&json->string, meanings[letter - letters]);
        json->at++;
    } else if (*json->at == 'u') {
        json->at++;
        take_unicode_escape(json);
    } else {
        fail_expecting(json, "an escape after the backslash");
    }
}

static NOINLINE bool take_string_in_pieces(struct json *json, struct text *text)
{
    buffer_clear(&json->string);
    while (json->status == JSON_READING) {
        const char *special = find_quote_or_backslash(json->at);
        buffer_append(&json->string, json->at, (size_t)(special - json->at));
        json->at = special;
        if (json->string.failed) {
            json_fail(json, "out of memory");
        } else if (json->string.size > JSON_MAX_STRING_MIB * MIB) {
            fail_over_limit(json, "a string", JSON_MAX_STRING_MIB, "MiB");
        } else if (special == json->end) {
            if (!refill(json, 1))
                stop(json, JSON_CUT_SHORT);
        } else if (*special == '\\') {
            take_escape(json);
        } else {
            json->at++;
            *text = (struct text){json->string.data, json->string.size};
            return true;
        }
    }
    return false;
}

static inline bool take_string(struct json *json, struct text *text)
{
    const char *start = ++json->at, *special = find_quote_or_backslash(start);
    if (UNLIKELY(*special != '"' || special == json->end))
        return take_string_in_pieces(json, text);
    *text = (struct text){start, (size_t)(special - start)};
    json->at = special + 1;
    return true;
}

/* ---- Other values ---- */

static enum json_token take_number(struct json *json, struct text *text)
{
    have(json, JSON_MAX_NUMBER_BYTES + 1);
    struct json_number number;
    const char *start = json->at;
    bool is_whole = json_number_scan((struct text){start, bytes_left(json)}, &number);
    if (number.size > JSON_MAX_NUMBER_BYTES)
        return fail_over_limit(json, "a number", JSON_MAX_NUMBER_BYTES, "bytes");
    json->at += number.size;
    if (!is_whole || json->at == json->end) /* at the very end, it may have lost digits */
        return fail_expecting(json, number.size ? "a digit" : "a value");
    *text = (struct text){start, number.size};
    return JSON_NUMBER;
}

static enum json_token take_word(struct json *json, const char *word, enum json_token token)
{
    if (take_literal(json, word))
        return token;
    if (bytes_left(json) < strlen(word) && memcmp(json->at, word, bytes_left(json)) == 0)
        json->at = json->end; /* it was cut short, not misspelled */
    return fail_expecting(json, "a value");
}

static enum json_token open_level(struct json *json, char closer, enum json_token token)
{
    if (json->depth == JSON_MAX_DEPTH)
        return fail_over_limit(json, "nesting", JSON_MAX_DEPTH, "levels");
    json->at++;
    json->closers[++json->depth] = closer;
    json->expecting = EXPECT_MEMBER;
    return token;
}

/* ---- Structure ---- */

enum { END_OF_INPUT = -1 };

static inline int peek_past_space(struct json *json)
{
    while (have(json, 1)) {
        uint8_t byte = (uint8_t)*json->at;
        if (LIKELY(byte > ' ') || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return byte;
        json->at++;
    }
    return END_OF_INPUT;
}

static inline enum json_token take_value(struct json *json, int first, struct text *text)
{
    json->expecting = EXPECT_COMMA;
    switch (first) {
    case '"':
        return take_string(json, text) ? JSON_STRING : JSON_STOP;
    case '{':
        return open_level(json, '}', JSON_OBJECT);
    case '[':
        return open_level(json, ']', JSON_ARRAY);
    case 't':
        return take_word(json, "true", JSON_TRUE);
    case 'f':
        return take_word(json, "false", JSON_FALSE);
    case 'n':
        return take_word(json, "null", JSON_NULL);
    default:
        return take_number(json, text);
    }
}

enum json_token json_next(struct json *json, struct text *text)
{
    *text = (struct text){"", 0};
    if (UNLIKELY(json->status != JSON_READING))
        return JSON_STOP;
    int next = peek_past_space(json);

    /* The colon is left until now, as looking for it could move the key that the caller holds. */
    if (json->expecting == EXPECT_COLON) {
        if (UNLIKELY(next != ':'))
            return fail_expecting(json, "':'");
        json->at++;
        next = peek_past_space(json);
    } else if (UNLIKELY(!json->depth)) {
        if (json->expecting != EXPECT_DOCUMENT)
            return next == END_OF_INPUT ? stop(json, JSON_FINISHED)
                                        : fail_expecting(json, "the end of the file");
    } else {
        char closer = json->closers[json->depth];
        if (json->expecting == EXPECT_COMMA && next != closer) {
            if (UNLIKELY(next != ','))
                return fail_expecting(json, closer == '}' ? "',' or '}'" : "',' or ']'");
            json->at++;
            next = peek_past_space(json);
        }
        if (next == closer) {
            json->at++;
            json->depth--;
            json->expecting = EXPECT_COMMA;
            return JSON_CLOSE;
        }
        if (closer == '}') {
            if (UNLIKELY(next != '"'))
                return fail_expecting(json, "a key in double quotes");
            json->expecting = EXPECT_COLON;
            return take_string(json, text) ? JSON_KEY : JSON_STOP;
        }
    }
    return take_value(json, next, text);
}

void json_skip(struct json *json, enum json_token first)
{
    if (first != JSON_OBJECT && first != JSON_ARRAY)
        return;
    struct text ignored;
    for (size_t depth = json->depth; json->depth >= depth && json_next(json, &ignored);)
        continue;
}
