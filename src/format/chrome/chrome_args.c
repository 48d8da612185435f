/* An event's arguments, on their way into the spool. */
#include "format/chrome/chrome_meaning.h"
#include "format/chrome/json_number.h"

/* For one event. A longer string is cut. */
enum { MAX_ARGS_BYTES = 256 * KIB };

struct parsed_members *chrome_meaning_args(struct chrome_meaning *meaning)
{
    if (!meaning->has_scanned_args)
        parsed_members_scan(&meaning->args, meaning->event.args);
    meaning->has_scanned_args = true;
    return &meaning->args;
}

void chrome_meaning_put_arg(struct chrome_meaning *meaning, struct text key, struct arg value)
{
    struct buffer *encoded = &meaning->encoded;
    uint32_t name =
        chrome_trace_name(meaning->trace, (struct name_key){text_of(""), key, text_of(""), false});
    if (name == NO_NAME)
        return;
    size_t room = MAX_ARGS_BYTES - MIN(encoded->size, MAX_ARGS_BYTES);
    if (value.type == ARG_STRING && value.string.size > room) {
        value.string.size = utf8_prefix(value.string, room);
        meaning->args.is_partial = true;
    }
    buffer_put_varint(encoded, name);
    arg_encode_value(&value, encoded);
}

/* What has no type of ours is kept as its JSON text. False for null. */
static bool convert(struct chrome_meaning *meaning, struct json_value *from, struct arg *arg)
{
    struct number number;
    *arg = (struct arg){.type = ARG_STRING, .string = json_text(from)};
    if (from->type == JSON_TRUE || from->type == JSON_FALSE) {
        *arg = (struct arg){.type = ARG_BOOL, .integer = from->type == JSON_TRUE};
    } else if (from->type == JSON_NUMBER && json_number_value(arg->string, &number)) {
        *arg = (struct arg){.type = number.is_double ? ARG_DOUBLE : ARG_INTEGER,
                            .integer = number.integer};
    } else if (from->type == JSON_OBJECT || from->type == JSON_ARRAY) {
        buffer_clear(&meaning->spelling);
        json_put_compact(&meaning->spelling, *from);
        arg->string = text_of(buffer_text(&meaning->spelling));
    }
    return from->type != JSON_NULL;
}

uint64_t chrome_meaning_store_args(struct chrome_meaning *meaning)
{
    struct chrome_trace *trace = meaning->trace;
    struct parsed_members *args = chrome_meaning_args(meaning);
    size_t count = 0;
    for (struct parsed_member *member = args->items; member < args->items + args->count; member++) {
        struct arg arg;
        if (!member->is_taken && convert(meaning, &member->value, &arg) && count++ < ARGS_MAX)
            chrome_meaning_put_arg(meaning, member->key, arg);
    }
    trace->skipped[SKIPPED_ARGS] += args->is_partial || count > ARGS_MAX;
    trace->out_of_memory |= meaning->encoded.failed || meaning->spelling.failed;
    uint64_t place = meaning->encoded.size
                         ? spool_put(&trace->spool, meaning->encoded.data, meaning->encoded.size)
                         : 0;
    buffer_clear(&meaning->encoded);
    return place;
}
