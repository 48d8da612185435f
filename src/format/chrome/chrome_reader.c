#include "format/chrome/chrome_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "format/chrome/chrome_trace.h"
#include "format/chrome/json_number.h"

struct reader {
    struct json *json;
    bool found_events;
    struct chrome_trace trace;
    struct parsed_event event;
};

static void read_events(struct reader *reader)
{
    struct text text;
    enum json_token token;
    reader->found_events = true;
    while ((token = json_next(reader->json, &text)) == JSON_OBJECT)
        if (parsed_event_read(&reader->event, reader->json) &&
            !chrome_trace_add(&reader->trace, &reader->event))
            json_fail(reader->json, "out of memory");
    if (token != JSON_CLOSE)
        json_fail(reader->json, "not a Chrome trace: an event must be an object");
}

/* A time or a count that the file gives for itself. */
static int64_t read_amount(struct json *json, const char *complaint)
{
    struct text text;
    int64_t amount;
    json_next(json, &text);
    if (json_number_scaled(text, 0, &amount) && amount >= 0 && amount < EVENT_TIME_LIMIT_NS)
        return amount;
    json_fail(json, complaint);
    return 0;
}

static enum json_token skip_value(struct json *json)
{
    struct text text;
    enum json_token token = json_next(json, &text);
    json_skip(json, token);
    return token;
}

static void read_footer(struct json *json, struct chrome_trace *trace)
{
    struct text key;
    enum json_token token = json_next(json, &key);
    if (token != JSON_OBJECT) {
        json_skip(json, token);
        return;
    }
    while (json_next(json, &key) == JSON_KEY) {
        if (text_is(key, "from_ns"))
            trace->from_ns = read_amount(json, "\"from_ns\" is not a time");
        else if (text_is(key, "to_ns"))
            trace->to_ns = read_amount(json, "\"to_ns\" is not a time");
        else if (text_is(key, "folded_names"))
            trace->folded_names = (uint64_t)read_amount(json, "\"folded_names\" is not a count");
        else if (text_is(key, "complete"))
            trace->damaged |= skip_value(json) == JSON_FALSE;
        else
            skip_value(json);
    }
}

static void read_object_form(struct reader *reader)
{
    struct json *json = reader->json;
    struct text key;
    while (json_next(json, &key) == JSON_KEY) {
        if (text_is(key, "baseTimeNanoseconds"))
            reader->trace.base_ns = read_amount(json, "\"baseTimeNanoseconds\" is not a time");
        else if (text_is(key, "opscope"))
            read_footer(json, &reader->trace);
        else if (!text_is(key, "traceEvents"))
            skip_value(json);
        else if (json_next(json, &key) == JSON_ARRAY)
            read_events(reader);
        else
            json_fail(json, "not a Chrome trace: \"traceEvents\" must be an array");
    }
}

static bool read_document(struct reader *reader, const char *path, struct error *error)
{
    struct json *json = reader->json;
    struct text text;
    enum json_token first = json_next(json, &text);
    if (first == JSON_ARRAY)
        read_events(reader);
    else if (first == JSON_OBJECT)
        read_object_form(reader);
    else
        json_fail(json, "not a Chrome trace: it must be a JSON object or array");
    json_next(json, &text); /* only space may follow */

    bool is_cut_short = json_status(json) == JSON_CUT_SHORT;
    const struct chrome_trace *trace = &reader->trace;
    const char *cause = NULL;
    if (json_status(json) == JSON_FAILED)
        return false;
    if (!json_position(json))
        cause = "the file is empty";
    else if (!reader->found_events)
        cause = is_cut_short ? "it ends before any \"traceEvents\": it is cut short, or not a trace"
                             : "not a Chrome trace: it has no \"traceEvents\"";
    else if (trace->event_count && trace->skipped_by_phase[0] == trace->event_count)
        cause = "not a Chrome trace: no event has a \"ph\"";
    if (cause)
        return error_set(error, "cannot read '%.800s': %s", path, cause);

    if (is_cut_short) {
        reader->trace.damaged = true;
        warn("'%s' is cut short at byte %" PRIu64 "; using the events before that", path,
             json_position(json));
    }
    return true;
}

static void list_skipped(struct buffer *list, uint64_t count, const char *what)
{
    if (count)
        buffer_printf(list, "%s%" PRIu64 " %s", list->size ? ", " : "", count, what);
}

static void warn_of_skipped(const struct chrome_trace *trace, const char *path)
{
    struct buffer list = {0};
    for (size_t phase = 1; phase < COUNT_OF(trace->skipped_by_phase); phase++) {
        char what[] = "of unsupported kind \"?\"";
        *strchr(what, '?') = (char)phase;
        list_skipped(&list, trace->skipped_by_phase[phase], what);
    }
    list_skipped(&list, trace->skipped_by_phase[0], "without a valid \"ph\"");
    list_skipped(&list, trace->skipped_for_time, "without a valid \"ts\" or \"dur\"");
    list_skipped(&list, trace->skipped_ends, "of kind \"E\" with no \"B\" to end");
    list_skipped(&list, trace->skipped_counters, "of kind \"C\" without a number");
    if (list.size)
        warn("'%s': skipped events: %s", path, buffer_text(&list));
    buffer_free(&list);
}

bool chrome_read(int fd, const char *path, struct sink *sink, struct error *error)
{
    struct json *json = json_open(fd, path, error);
    if (!json)
        return false;
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        json_close(json);
        return error_no_memory(error);
    }
    reader->json = json;
    chrome_trace_init(&reader->trace);
    bool succeeded = read_document(reader, path, error) &&
                     (chrome_trace_replay(&reader->trace, sink) || error_no_memory(error));
    if (succeeded)
        warn_of_skipped(&reader->trace, path);
    json_close(json);
    chrome_trace_free(&reader->trace);
    buffer_free(&reader->event.strings);
    free(reader);
    return succeeded;
}
