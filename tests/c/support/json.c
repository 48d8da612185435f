#include "support/json.h"

#include <stdlib.h>
#include <string.h>

#include "support/testing.h"

struct document {
    struct json root;
    struct document *earlier;
};

static struct document *documents;

static bool accept(const char **at, char wanted)
{
    *at += strspn(*at, " \t\r\n");
    if (**at != wanted)
        return false;
    ++*at;
    return true;
}

static void expect(const char **at, char wanted)
{
    if (!accept(at, wanted))
        fail_msg("expected '%c' in JSON at: %.40s", wanted, *at);
}

/* Our writers escape only characters below U+10000, so there are no surrogate pairs. */
static char *put_escaped_code_point(char *out, const char *digits)
{
    assert_true(strspn(digits, "0123456789abcdefABCDEF") >= 4);
    unsigned long code = strtoul((char[]){digits[0], digits[1], digits[2], digits[3], 0}, NULL, 16);
    assert_false(code >= 0xd800 && code < 0xe000);
    int tail = (code >= 0x80) + (code >= 0x800);
    *out++ = (char)((unsigned char[]){0, 0xc0, 0xe0}[tail] | code >> 6 * tail);
    while (tail--)
        *out++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
    return out;
}

static char *parse_string(const char **at)
{
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *end = *at;
    for (; *end != '"'; end += *end == '\\' && end[1] ? 2 : 1)
        assert_true((unsigned char)*end >= ' ');
    char *text = calloc((size_t)(end - *at) + 1, 1), *out = text;
    assert_non_null(text);
    for (const char *in = *at; in < end; in++) {
        if (*in != '\\') {
            *out++ = *in;
        } else if (*++in == 'u') {
            out = put_escaped_code_point(out, in + 1);
            in += 4;
        } else {
            const char *escape = strchr(escapes, *in);
            assert_non_null(escape);
            *out++ = meanings[escape - escapes];
        }
    }
    *at = end + 1;
    return text;
}

static void parse_word(const char **at, struct json *value)
{
    size_t size = strcspn(*at, ",]} \t\r\n");
    value->text = strndup(*at, size);
    assert_non_null(value->text);
    *at += size;
    bool is_literal = strcmp(value->text, "true") == 0 || strcmp(value->text, "false") == 0 ||
                      strcmp(value->text, "null") == 0;
    value->kind = is_literal ? JSON_LITERAL : JSON_NUMBER;
    if (!is_literal && (!size || strspn(value->text, "0123456789+-.eE") != size))
        fail_msg("'%s' is not JSON", value->text);
}

static void parse_value(const char **at, struct json *value);

static void parse_items(const char **at, struct json *parent, enum json_kind kind, char close)
{
    parent->kind = kind;
    if (accept(at, close))
        return;
    size_t capacity = 0;
    do {
        if (parent->count == capacity) {
            capacity = capacity * 2 + 8;
            struct json *items = realloc(parent->items, capacity * sizeof *items);
            assert_non_null(items);
            parent->items = items;
        }
        struct json *item = &parent->items[parent->count++];
        *item = (struct json){0};
        if (kind == JSON_OBJECT) {
            expect(at, '"');
            item->key = parse_string(at);
            expect(at, ':');
        }
        parse_value(at, item);
    } while (accept(at, ','));
    expect(at, close);
}

static void parse_value(const char **at, struct json *value)
{
    if (accept(at, '{')) {
        parse_items(at, value, JSON_OBJECT, '}');
    } else if (accept(at, '[')) {
        parse_items(at, value, JSON_ARRAY, ']');
    } else if (accept(at, '"')) {
        value->kind = JSON_STRING;
        value->text = parse_string(at);
    } else {
        parse_word(at, value);
    }
}

const struct json *json_parse(const char *text)
{
    struct document *document = calloc(1, sizeof *document);
    assert_non_null(document);
    document->earlier = documents;
    documents = document;
    parse_value(&text, &document->root);
    expect(&text, '\0');
    return &document->root;
}

static void free_contents(struct json *value)
{
    for (size_t i = 0; i < value->count; i++)
        free_contents(&value->items[i]);
    free(value->items);
    free(value->key);
    free(value->text);
}

void json_free_all(void)
{
    while (documents) {
        struct document *document = documents;
        documents = document->earlier;
        free_contents(&document->root);
        free(document);
    }
}

const struct json *json_find(const struct json *object, const char *key)
{
    assert_int_equal(object->kind, JSON_OBJECT);
    JSON_EACH (member, object) {
        if (strcmp(member->key, key) == 0)
            return member;
    }
    return NULL;
}

const struct json *json_get(const struct json *object, const char *key)
{
    const struct json *member = json_find(object, key);
    if (!member)
        fail_msg("the JSON object has no \"%s\"", key);
    return member;
}

const char *json_text(const struct json *object, const char *key)
{
    const char *text = json_get(object, key)->text;
    assert_non_null(text);
    return text;
}

static const char *number_text(const struct json *object, const char *key)
{
    assert_int_equal(json_get(object, key)->kind, JSON_NUMBER);
    return json_text(object, key);
}

int64_t json_int(const struct json *object, const char *key)
{
    char *end;
    int64_t value = strtoll(number_text(object, key), &end, 10);
    assert_string_equal(end, "");
    return value;
}

double json_double(const struct json *object, const char *key)
{
    return strtod(number_text(object, key), NULL);
}

int64_t json_ns(const struct json *object, const char *key)
{
    char *end;
    int64_t ns = strtoll(number_text(object, key), &end, 10) * 1000;
    if (*end == '.')
        end++;
    for (int64_t unit = 100; unit && *end >= '0' && *end <= '9'; unit /= 10)
        ns += unit * (*end++ - '0');
    assert_string_equal(end, "");
    return ns;
}

bool json_is(const struct json *object, const char *key, const char *text)
{
    const struct json *member = json_find(object, key);
    return member && member->text && strcmp(member->text, text) == 0;
}
