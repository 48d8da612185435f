#include "format/chrome/parsed_event.h"

#include <stdlib.h>

#include "base/hash.h"
#include "format/chrome/json_number.h"

/* A name, a category and a counter's key of the longest kind. */
#define EVENT_MAX_BYTES (JSON_MAX_STRING_MIB * MIB * 3)

enum field {
    FIELD_OTHER,
    FIELD_PH,
    FIELD_CAT,
    FIELD_NAME,
    FIELD_PID,
    FIELD_TID,
    FIELD_TS,
    FIELD_DUR,
    FIELD_S,
    FIELD_ID,
    FIELD_ARGS,
    FIELD_BLOCK,
    FIELDS
};

static enum field field_of(struct text key)
{
    static const char *const keys[FIELDS] = {
        [FIELD_PH] = "ph",   [FIELD_CAT] = "cat",   [FIELD_NAME] = "name",  [FIELD_PID] = "pid",
        [FIELD_TID] = "tid", [FIELD_TS] = "ts",     [FIELD_DUR] = "dur",    [FIELD_S] = "s",
        [FIELD_ID] = "id",   [FIELD_ARGS] = "args", [FIELD_BLOCK] = "block"};
#pragma GCC unroll 16 /* each comparison then becomes one of constants */
    for (enum field field = FIELD_PH; field < FIELDS; field++)
        if (text_is(key, keys[field]))
            return field;
    return FIELD_OTHER;
}

struct parsed_time parsed_time_of(struct text number)
{
    int64_t ns;
    if (!json_number_scaled(number, 3, &ns) || ns <= -EVENT_TIME_LIMIT_NS ||
        ns >= EVENT_TIME_LIMIT_NS)
        return (struct parsed_time){0};
    return (struct parsed_time){true, ns};
}

/* A string, or a number too large to hold, still has to tell its thread from the others. */
static int64_t id_of(enum json_token type, struct text text)
{
    int64_t id = 0;
    if (!text.size || (type == JSON_NUMBER && json_number_scaled(text, 0, &id)))
        return id;
    return -1 - (int64_t)(hash_text(0, text) >> 12);
}

uint64_t parsed_hex_of(struct text text)
{
    char digits[sizeof "0x" + 16], *end;
    text_copy(digits, sizeof digits, text);
    uint64_t value = strtoull(digits, &end, 16);
    return text.size && end == digits + MIN(text.size, sizeof digits) ? value : hash_text(0, text);
}

static struct parsed_slice keep(struct parsed_event *event, struct json *json, struct text text)
{
    size_t at = event->strings.size;
    if (at + text.size > EVENT_MAX_BYTES)
        json_fail(json, "the strings of one event are too large");
    else
        buffer_append(&event->strings, text.data, text.size);
    if (event->strings.failed)
        json_fail(json, "out of memory");
    return (struct parsed_slice){at, event->strings.size - at};
}

static void read_args(struct parsed_event *event, struct json *json, bool is_of_block)
{
    struct text text;
    while (json_next(json, &text) == JSON_KEY) {
        struct parsed_arg arg = {.key = keep(event, json, text), .is_of_block = is_of_block};
        arg.type = json_next(json, &text);
        if (arg.type == JSON_OBJECT || arg.type == JSON_ARRAY || arg.type == JSON_NULL ||
            event->arg_count == PARSED_EVENT_MAX_ARGS) {
            event->strings.size = arg.key.at;
            json_skip(json, arg.type);
        } else {
            arg.value = keep(event, json, text);
            event->args[event->arg_count++] = arg;
        }
    }
}

static char letter_of(struct text text)
{
    return (char)(text.size == 1 ? text.data[0] : 0);
}

static void read_field(struct parsed_event *event, struct json *json, enum field field)
{
    struct text value;
    enum json_token type = json_next(json, &value);
    switch (field) {
    case FIELD_PH:
        event->phase = letter_of(value);
        break;
    case FIELD_S:
        event->scope = letter_of(value);
        break;
    case FIELD_CAT:
        event->category = keep(event, json, value);
        break;
    case FIELD_NAME:
        event->name = keep(event, json, value);
        break;
    case FIELD_PID:
        event->pid = id_of(type, value);
        break;
    case FIELD_TID:
        event->tid = id_of(type, value);
        break;
    case FIELD_ID:
        event->id = type == JSON_STRING ? parsed_hex_of(value) : (uint64_t)id_of(type, value);
        break;
    case FIELD_TS:
        event->ts = parsed_time_of(value);
        break;
    case FIELD_DUR:
        event->dur = parsed_time_of(value);
        break;
    default:
        break;
    }
    if ((field == FIELD_ARGS || field == FIELD_BLOCK) && type == JSON_OBJECT)
        read_args(event, json, field == FIELD_BLOCK);
    else if (type == JSON_OBJECT || type == JSON_ARRAY)
        json_skip(json, type);
}

bool parsed_event_read(struct parsed_event *event, struct json *json)
{
    memset(event, 0, offsetof(struct parsed_event, strings));
    buffer_clear(&event->strings);
    event->arg_count = 0;
    event->is_empty = true;
    struct text key;
    enum json_token token;
    while ((token = json_next(json, &key)) == JSON_KEY) {
        event->is_empty = false;
        read_field(event, json, field_of(key));
    }
    return token == JSON_CLOSE;
}

const struct parsed_arg *parsed_event_arg(const struct parsed_event *event, const char *key,
                                          enum json_token type)
{
    for (size_t i = 0; i < event->arg_count; i++)
        if (event->args[i].type == type &&
            text_is(parsed_event_text(event, event->args[i].key), key))
            return &event->args[i];
    return NULL;
}
