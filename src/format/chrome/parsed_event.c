#include "format/chrome/parsed_event.h"

#include <stdlib.h>

#include "base/hash.h"
#include "format/chrome/json_number.h"

enum field {
    FIELD_BRACE, /* the opening one, or the closing */
    FIELD_PH,
    FIELD_CAT,
    FIELD_NAME,
    FIELD_ARGS,
    FIELD_PID,
    FIELD_TID,
    FIELD_TS,
    FIELD_DUR,
    FIELD_ID,
    FIELD_S,
    FIELD_BP,
    FIELD_BLOCK,
    FIELD_ID2,
    FIELD_SCOPE,
    FIELD_BIND_ID,
    FIELD_FLOW_IN,
    FIELD_FLOW_OUT,
    FIELD_OTHER,
    FIELD_FAULT,
};

_Static_assert((int)FIELD_FAULT < PARSED_FIELDS, "each has its guesses");

static enum field field_of(struct text key)
{
    static const char *const keys[FIELD_OTHER] = {
        "",   "ph", "cat", "name",  "args", "pid",   "tid",     "ts",      "dur",
        "id", "s",  "bp",  "block", "id2",  "scope", "bind_id", "flow_in", "flow_out"};
    enum field field = FIELD_PH;
    while (field < FIELD_OTHER && !text_is(key, keys[field]))
        field++;
    return field;
}

/* Goes from the end of a value, or from the opening brace, to the next value or past the end. */
static NOINLINE enum field learn_next_field(struct parsed_guess *guesses, struct json_scan *scan,
                                            bool is_first)
{
    const char *start = scan->at;
    struct json_value key;
    scan->at += is_first;
    enum field field = FIELD_BRACE;
    if (json_scan_key(scan, is_first, &key)) {
        field = field_of((struct text){key.data, key.size});
        json_peek(scan);
    } else if (scan->fault) {
        return FIELD_FAULT;
    }
    size_t size = (size_t)(scan->at - start);
    /* With no NUL in it, a guess never matches the padding. */
    if (size < sizeof guesses->text && !memchr(start, 0, size)) {
        memmove(guesses + 1, guesses, (PARSED_GUESSES - 1) * sizeof *guesses);
        *guesses = (struct parsed_guess){{json_load(start), json_load(start + sizeof(json_bytes))},
                                         (1U << size) - 1,
                                         (uint8_t)size,
                                         (uint8_t)field};
    }
    return field;
}

static ALWAYS_INLINE enum field next_field(struct parsed_habits *habits, struct json_scan *scan,
                                           enum field previous)
{
    json_bytes low = json_load(scan->at), high = json_load(scan->at + sizeof low);
    struct parsed_guess *guesses = habits->after[previous];
    for (const struct parsed_guess *guess = guesses; guess < guesses + PARSED_GUESSES; guess++) {
        uint32_t same = json_bits((json_bytes)(low == guess->text[0])) |
                        json_bits((json_bytes)(high == guess->text[1])) << sizeof low;
        if (LIKELY(!(guess->bits & ~same) && guess->size)) {
            scan->at += guess->size;
            return (enum field)guess->field;
        }
    }
    return learn_next_field(guesses, scan, previous == FIELD_BRACE);
}

/* Reads digits while there are at most `most`, and returns how many. */
static ALWAYS_INLINE size_t take_digits(char **at, size_t most, uint64_t *value)
{
    const char *start = *at;
    for (unsigned digit; (digit = (uint8_t) * *at - (unsigned)'0') <= 9 && *at < start + most;
         ++*at)
        *value = *value * 10 + digit;
    return (size_t)(*at - start);
}

static ALWAYS_INLINE bool ends_value(char next)
{
    return next == ',' || next == '}' || next == '\n' || next == ' ';
}

struct parsed_time parsed_time_of(struct text microseconds)
{
    int64_t ns;
    if (!json_number_scaled(microseconds, 3, &ns) || ns <= -EVENT_TIME_LIMIT_NS ||
        ns >= EVENT_TIME_LIMIT_NS)
        return (struct parsed_time){.is_given = true};
    return (struct parsed_time){true, true, ns};
}

static NOINLINE bool scan_unusual_time(struct json_scan *scan, struct parsed_time *time)
{
    struct json_value value;
    if (!json_scan_value(scan, &value))
        return false;
    *time = parsed_time_of((struct text){value.data, value.size});
    time->is_given = value.type != JSON_NULL;
    return true;
}

static ALWAYS_INLINE bool scan_time(struct json_scan *scan, struct parsed_time *time)
{
    static const uint64_t scales[] = {1000, 100, 10, 1};
    json_peek(scan);
    char *at = scan->at;
    uint64_t ns = 0;
    size_t decimals = 0;
    bool has_digits = take_digits(&at, 16, &ns);
    if (*at == '.') {
        at++;
        has_digits &= (decimals = take_digits(&at, 3, &ns)) > 0;
    }
    ns *= scales[decimals];
    if (UNLIKELY(!has_digits || !ends_value(*at) || ns >= (uint64_t)EVENT_TIME_LIMIT_NS))
        return scan_unusual_time(scan, time);
    *time = (struct parsed_time){true, true, (int64_t)ns};
    scan->at = at;
    return true;
}

/* A string, or a number too large to hold, still has to tell its thread from the others. */
static NOINLINE bool scan_unusual_id(struct json_scan *scan, struct parsed_id *id)
{
    struct json_value value;
    if (!json_scan_value(scan, &value))
        return false;
    struct text text = {value.data, value.size};
    *id = (struct parsed_id){0};
    if (!text.size || value.type == JSON_NULL)
        return true;
    if (!json_number_scaled(text, 0, &id->number))
        id->number = -1 - (int64_t)(hash_text(0, text) >> 12);
    if (value.type <= JSON_NUMBER && !parsed_id_is_small(id->number))
        id->label = value;
    return true;
}

static ALWAYS_INLINE bool scan_id(struct json_scan *scan, struct parsed_id *id)
{
    json_peek(scan);
    char *at = scan->at;
    uint64_t number = 0;
    if (UNLIKELY(!take_digits(&at, 10, &number) || !ends_value(*at) || number > INT32_MAX))
        return scan_unusual_id(scan, id);
    *id = (struct parsed_id){.number = (int64_t)number};
    scan->at = at;
    return true;
}

static char letter_of(struct json_value value)
{
    return (char)(value.type == JSON_STRING && value.size == 1 ? value.data[0] : 0);
}

static NOINLINE bool scan_rare_field(struct parsed_event *event, struct json_scan *scan,
                                     enum field field)
{
    struct json_value value;
    if (!json_scan_value(scan, &value))
        return false;
    event->has_rare_keys |= field != FIELD_OTHER;
    if (field == FIELD_ID)
        event->id = value;
    else if (field == FIELD_S)
        event->instant_scope = letter_of(value);
    else if (field == FIELD_BP)
        event->binds_to_enclosing = letter_of(value) == 'e';
    else if (field == FIELD_BLOCK)
        event->block = value;
    else if (field == FIELD_ID2)
        event->id2 = value;
    else if (field == FIELD_SCOPE)
        event->id_scope = value;
    else if (field == FIELD_BIND_ID)
        event->bind_id = value;
    else if (field == FIELD_FLOW_IN)
        event->has_flow_in = value.type == JSON_TRUE;
    else if (field == FIELD_FLOW_OUT)
        event->has_flow_out = value.type == JSON_TRUE;
    return true;
}

static ALWAYS_INLINE bool scan_field(struct parsed_event *event, struct json_scan *scan,
                                     enum field field)
{
    struct json_value value;
    switch (field) {
    case FIELD_PH:
        if (!json_scan_value(scan, &value))
            return false;
        event->phase = letter_of(value);
        return true;
    case FIELD_CAT:
        return json_scan_value(scan, &event->category);
    case FIELD_NAME:
        return json_scan_value(scan, &event->name);
    case FIELD_ARGS:
        return json_scan_value(scan, &event->args);
    case FIELD_PID:
        return scan_id(scan, &event->pid);
    case FIELD_TID:
        return scan_id(scan, &event->tid);
    case FIELD_TS:
        return scan_time(scan, &event->ts);
    case FIELD_DUR:
        return scan_time(scan, &event->dur);
    case FIELD_FAULT:
        return false;
    default:
        return scan_rare_field(event, scan, field);
    }
}

bool parsed_event_scan(struct parsed_event *event, struct parsed_habits *habits,
                       struct json_scan *scan)
{
    if (event->has_rare_keys)
        memset(event, 0, sizeof *event);
    event->phase = 0;
    event->has_members = false;
    event->category = event->name = event->args = (struct json_value){0};
    event->pid = event->tid = (struct parsed_id){0};
    event->ts = event->dur = (struct parsed_time){0};
    for (enum field field = FIELD_BRACE; (field = next_field(habits, scan, field));) {
        event->has_members = true;
        if (!scan_field(event, scan, field))
            return false;
    }
    if (UNLIKELY(event->name.type > JSON_NUMBER))
        event->name.size = 0;
    if (UNLIKELY(event->category.type > JSON_NUMBER))
        event->category.size = 0;
    return true;
}

/* Python's json writes these, which are no JSON. They are kept as strings. */
static bool scan_member_value(struct json_scan *scan, struct json_value *value)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    char first = json_peek(scan);
    for (size_t i = 0; (first == 'N' || first == 'I' || first == '-') && i < COUNT_OF(words); i++) {
        size_t size = strlen(words[i]);
        if (memcmp(scan->at, words[i], size) == 0) {
            *value = (struct json_value){scan->at, (uint32_t)size, JSON_STRING, false};
            scan->at += size;
            return true;
        }
    }
    return json_scan_value(scan, value);
}

void parsed_members_scan(struct parsed_members *members, struct json_value object)
{
    members->count = 0;
    members->is_partial = false;
    if (object.type != JSON_OBJECT)
        return;
    struct json_scan scan = json_scan_within(object);
    struct json_value key = {0}, value = {0};
    while (json_scan_key(&scan, !members->count, &key) && scan_member_value(&scan, &value) &&
           !(members->is_partial = members->count == PARSED_MAX_MEMBERS))
        members->items[members->count++] = (struct parsed_member){json_text(&key), value, false};
    members->is_partial |= scan.fault != JSON_SOUND;
}

struct parsed_member *parsed_member(struct parsed_members *members, const char *key,
                                    enum json_type type)
{
    struct text wanted = text_of(key);
    for (size_t i = 0; i < members->count; i++)
        if ((!type || members->items[i].value.type == type) &&
            text_equal(members->items[i].key, wanted))
            return &members->items[i];
    return NULL;
}

struct text parsed_member_text(struct parsed_members *members, const char *key)
{
    struct parsed_member *member = parsed_member(members, key, JSON_NONE);
    return member && member->value.type <= JSON_NUMBER ? json_text(&member->value) : text_of("");
}

bool parsed_member_integer(struct parsed_members *members, const char *key, int64_t *value)
{
    return json_number_scaled(parsed_member_text(members, key), 0, value);
}

uint64_t parsed_hex_id(struct json_value *value)
{
    struct text text = json_text(value);
    char digits[24], *end = digits;
    uint64_t id = text_copy(digits, sizeof digits, text)
                      ? strtoull(digits, &end, value->type == JSON_STRING ? 16 : 10)
                      : 0;
    return text.size && end == digits + MIN(text.size, sizeof digits) && id != UINT64_MAX
               ? id
               : hash_text(0, text);
}
