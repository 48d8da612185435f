#include "format/chrome/chrome_document.h"

#include <inttypes.h>
#include <stdlib.h>

#include "format/chrome/chrome_meaning.h"
#include "format/chrome/json_number.h"
#include "format/chrome/json_window.h"

enum {
    MAX_KEY_BYTES = 32,
    EVENTS_A_CHECK = 1 << 16,
    /* A malformed event may be scanned far past its end. This much of that is allowed for free. */
    WASTE_BYTES = 4 * MIB * JSON_MAX_EVENT_MIB,
};

struct document {
    struct json_window window;
    struct chrome_trace *trace;
    struct error *error;
    bool has_events;
    bool is_cut_short;
    uint64_t wasted_bytes;
    char opening[MAX_KEY_BYTES]; /* the first key of the first event, with its quotes */
    struct parsed_habits habits;
    struct chrome_meaning meaning;
};

/* ---- Stopping. Each returns false ---- */

static bool refuse(struct document *document, const struct error *description)
{
    if (!document->window.has_failed)
        error_set(document->error, "cannot read '%.700s': %.300s",
                  input_path(document->window.input), description->text);
    document->window.has_failed = true;
    return false;
}

static bool refuse_here(struct document *document, const char *cause)
{
    struct error description;
    json_window_describe(&document->window, document->window.scan.at, cause, &description);
    return refuse(document, &description);
}

static bool stop_at_fault(struct document *document, const struct json_scan *scan)
{
    struct error description;
    if (scan->fault == JSON_RAN_OUT && !document->window.is_full) {
        document->is_cut_short = true;
        return false;
    }
    json_window_describe_fault(&document->window, scan, &description);
    return refuse(document, &description);
}

static bool stop_expecting(struct document *document, const char *expected)
{
    json_fail(&document->window.scan, expected);
    return stop_at_fault(document, &document->window.scan);
}

/* ---- Events ---- */

/* Whether a brace looks like the start of an event: it follows one, and opens as the first did. */
static bool starts_event(const struct document *document, const char *from, char *brace)
{
    struct json_scan after = {.at = brace + 1};
    const char *before = brace - 1;
    while (before > from && (*before == ',' || (uint8_t)*before <= ' '))
        before--;
    json_peek(&after);
    return (*before == '}' || memchr(before, '\n', (size_t)(brace - before))) &&
           memcmp(after.at, document->opening, strlen(document->opening)) == 0;
}

/* Moves on to the next event after the one at which the window stands. */
static bool find_next_event(struct document *document, bool may_read_on)
{
    enum { CONTEXT_BYTES = 256 };
    struct json_scan *scan = &document->window.scan;
    for (;;) {
        char *end = scan->end, *brace = scan->at;
        while (brace < end && (brace = memchr(brace + 1, '{', (size_t)(end - brace - 1))))
            if (starts_event(document, scan->at, brace))
                return (scan->at = brace);
        if (!may_read_on)
            return false;
        scan->at += MAX(end - scan->at - CONTEXT_BYTES, 0);
        if (!json_window_refill(&document->window))
            return false;
    }
}

/* One bad name must not cost a whole trace. But a file whose first event is bad is no trace. */
static NOINLINE bool skip_malformed_event(struct document *document, const struct json_scan *scan)
{
    struct json_window *window = &document->window;
    uint64_t offset = json_window_offset(window, window->scan.at);
    bool has_run_out = scan->fault == JSON_RAN_OUT;
    document->wasted_bytes += (uint64_t)((has_run_out ? scan->end : scan->at) - window->scan.at);
    if (!document->opening[0] || (!has_run_out && scan->fault != JSON_UNEXPECTED) ||
        window->has_failed)
        return stop_at_fault(document, scan);
    if (document->wasted_bytes > WASTE_BYTES + 2 * offset)
        return refuse_here(document, "too many events are malformed");
    struct error description;
    if (!document->trace->skipped[SKIPPED_MALFORMED])
        json_window_describe_fault(window, scan, &description);
    bool is_found = find_next_event(document, !has_run_out);
    if (!is_found && has_run_out)
        return stop_at_fault(document, scan);
    if (!document->trace->skipped[SKIPPED_MALFORMED]++)
        warn("'%s': %s", input_path(window->input), description.text);
    document->trace->damaged = true;
    return is_found;
}

static void note_opening(struct document *document)
{
    struct json_scan scan = {.at = document->window.scan.at + 1, .end = document->window.scan.end};
    struct json_value key;
    if (json_scan_key(&scan, true, &key))
        text_copy(document->opening, sizeof document->opening,
                  (struct text){key.data - 1, key.size + 2});
}

static bool read_event(struct document *document)
{
    struct json_window *window = &document->window;
    struct parsed_event *event = &document->meaning.event;
    struct json_scan scan = window->scan;
    while (UNLIKELY(!parsed_event_scan(event, &document->habits, &scan))) {
        if (scan.fault != JSON_RAN_OUT)
            return skip_malformed_event(document, &scan);
        bool has_more = json_window_refill(window);
        scan = window->scan;
        scan.fault = has_more ? JSON_SOUND : JSON_RAN_OUT;
        if (!has_more)
            return skip_malformed_event(document, &scan);
    }
    if (UNLIKELY(!document->opening[0] && event->phase))
        note_opening(document);
    window->scan.at = scan.at;
    chrome_meaning_add(&document->meaning);
    if (LIKELY(document->trace->event_count % EVENTS_A_CHECK) ||
        chrome_trace_check(document->trace, document->error))
        return true;
    window->has_failed = true;
    return false;
}

/* Up to the closing bracket or, if there is none to come, the end. Commas may be left out. */
static bool read_events(struct document *document, bool is_array)
{
    struct json_window *window = &document->window;
    struct json_scan *scan = &window->scan;
    document->has_events = true;
    for (;;) {
        json_take(scan, ',');
        char next = json_peek(scan);
        if (UNLIKELY(!next))
            next = json_window_peek(window);
        if (LIKELY(next == '{')) {
            if (!read_event(document))
                return false;
        } else if (next == ']' && is_array) {
            scan->at++;
            return true;
        } else if (scan->at == scan->end) {
            return !is_array || stop_expecting(document, "an event");
        } else if (!document->opening[0] && next != ',') {
            return refuse_here(document, "not a Chrome trace: an event must be an object");
        } else if (next != ',') {
            struct json_scan fault = *scan;
            json_fail(&fault, "an event");
            if (!skip_malformed_event(document, &fault))
                return false;
        }
    }
}

/* ---- The rest of the object form ---- */

/* Reads a value whole. It is valid until the window moves. */
static bool take_value(struct document *document, struct json_value *value)
{
    struct json_window *window = &document->window;
    json_window_peek(window);
    struct json_scan scan = window->scan;
    while (!json_scan_value(&scan, value)) {
        if (scan.fault != JSON_RAN_OUT || !json_window_refill(window))
            return stop_at_fault(document, &scan);
        scan = window->scan;
    }
    window->scan.at = scan.at;
    return true;
}

static bool is_amount(struct text text, int64_t *amount)
{
    return json_number_scaled(text, 0, amount) && *amount >= 0 && *amount < EVENT_TIME_LIMIT_NS;
}

static bool read_footer(struct document *document, struct parsed_members *footer)
{
    struct chrome_trace *trace = document->trace;
    int64_t folded_names = 0;
    const struct {
        const char *key;
        int64_t *amount;
    } amounts[] = {
        {"from_ns", &trace->from_ns}, {"to_ns", &trace->to_ns}, {"folded_names", &folded_names}};
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        if (parsed_member(footer, amounts[i].key, JSON_NONE) &&
            !is_amount(parsed_member_text(footer, amounts[i].key), amounts[i].amount))
            return refuse_here(document, "\"opscope\" has a time or a count that is none");
    trace->folded_names += (uint64_t)folded_names;
    trace->damaged |= parsed_member(footer, "complete", JSON_FALSE) != NULL;
    return trace->is_ours = true;
}

static bool read_fact(struct document *document, const char *key)
{
    struct chrome_trace *trace = document->trace;
    struct parsed_members *members = &document->meaning.other;
    struct json_value value;
    if (!take_value(document, &value))
        return false;
    parsed_members_scan(members, value);
    int64_t rank, world_size = 0;
    if (strcmp(key, "baseTimeNanoseconds") == 0)
        return is_amount(json_text(&value), &trace->base_ns) ||
               refuse_here(document, "\"baseTimeNanoseconds\" is not a time");
    if (strcmp(key, "opscope") == 0)
        return read_footer(document, members);
    if (strcmp(key, "host_name") == 0 && value.type == JSON_STRING)
        chrome_trace_label(trace, &trace->host, json_text(&value));
    struct text writer = parsed_member_text(members, "writer");
    trace->is_ours |= text_is((struct text){writer.data, MIN(writer.size, 8)}, "opscope ");
    parsed_member_integer(members, "world_size", &world_size);
    if (strcmp(key, "distributedInfo") == 0 && parsed_member_integer(members, "rank", &rank))
        trace->rank = rank_of(rank, world_size);
    return true;
}

static bool read_member(struct document *document)
{
    static const char *const facts[] = {"baseTimeNanoseconds", "opscope", "otherData", "host_name",
                                        "distributedInfo"};
    struct json_window *window = &document->window;
    struct json_value value;
    char key[MAX_KEY_BYTES];
    if (!take_value(document, &value))
        return false;
    text_copy(key, sizeof key, json_text(&value));
    if (json_window_peek(window) != ':')
        return stop_expecting(document, "':'");
    window->scan.at++;
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (strcmp(key, facts[i]) == 0)
            return read_fact(document, key);
    if (strcmp(key, "traceEvents") != 0)
        return json_window_skip_value(window) || stop_at_fault(document, &window->scan);
    if (json_window_peek(window) != '[')
        return window->scan.at == window->scan.end
                   ? stop_expecting(document, "an array")
                   : refuse_here(document, "not a Chrome trace: \"traceEvents\" must be an array");
    window->scan.at++;
    return read_events(document, true);
}

static bool read_object_form(struct document *document)
{
    struct json_window *window = &document->window;
    window->scan.at++;
    for (bool may_go_on = true;;) {
        char next = json_window_peek(window);
        if (next == '"' && may_go_on) {
            if (!read_member(document))
                return false;
            may_go_on = false;
            continue;
        }
        if (next != '}' && (next != ',' || may_go_on))
            return stop_expecting(document, may_go_on ? "a key in double quotes" : "',' or '}'");
        window->scan.at++;
        if (next == '}')
            return true;
        may_go_on = true;
    }
}

/* ---- The whole ---- */

static bool is_at_event(struct document *document)
{
    struct json_scan scan = document->window.scan;
    parsed_event_scan(&document->meaning.event, &document->habits, &scan);
    return document->meaning.event.phase;
}

static void read_text(struct document *document)
{
    struct json_window *window = &document->window;
    char first = json_window_peek(window);
    bool is_whole;
    if (first == '[') {
        window->scan.at++;
        is_whole = read_events(document, true);
    } else if (first == '{') {
        is_whole =
            is_at_event(document) ? read_events(document, false) : read_object_form(document);
    } else {
        is_whole = refuse_here(document, window->scan.at == window->scan.end
                                             ? "the file is empty"
                                             : "not a trace: it is neither JSON nor .ops");
    }
    char next = json_window_peek(window);
    if (is_whole && next == first)
        refuse_here(document, "a second trace follows the first: name the files, or their folder, "
                              "instead of joining them");
    else if (is_whole && window->scan.at < window->scan.end)
        stop_expecting(document, "the end of the file");
}

static bool judge(struct document *document)
{
    struct json_window *window = &document->window;
    struct chrome_trace *trace = document->trace;
    window->scan.at = window->scan.end;
    if (window->has_failed)
        return false;
    if (!document->has_events)
        return refuse_here(
            document, document->is_cut_short
                          ? "it ends before any \"traceEvents\": it is cut short, or not a trace"
                          : "not a Chrome trace: it has no \"traceEvents\"");
    if (trace->event_count && trace->skipped_by_phase[0] == trace->event_count)
        return refuse_here(document, "not a Chrome trace: no event has a \"ph\"");
    trace->damaged |= document->is_cut_short;
    if (document->is_cut_short)
        warn("'%s' is cut short at byte %" PRIu64 "; using the events before that",
             input_path(window->input), json_window_offset(window, window->scan.end));
    return chrome_trace_check(trace, document->error);
}

bool chrome_document_read(struct input *input, struct chrome_trace *trace, struct error *error)
{
    struct document *document = calloc(1, sizeof *document);
    if (!document)
        return error_no_memory(error);
    document->trace = document->meaning.trace = trace;
    document->error = error;
    bool ok = json_window_open(&document->window, input, error);
    if (ok)
        read_text(document);
    ok = ok && judge(document);
    json_window_close(&document->window);
    chrome_meaning_free(&document->meaning);
    free(document);
    return ok;
}
