#include "support/recording.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <opscope/adapter.h>

static const char STALE_KEY[] = "left_from_an_earlier_call";

int recording_set_up(void **state)
{
    (void)state;
    char folder[] = "test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    return 0;
}

int recording_tear_down(void **state)
{
    (void)state;
    assert_ok(opscope_adapter_close());
    assert_ok(opscope_configure(0, NULL, NULL));
    take_table(true);
    json_free_all();
    return chdir("..");
}

void forget_last_error(void)
{
    assert_true(opscope_set(STALE_KEY, "1") < 0);
}

bool last_error_mentions(const char *words)
{
    return !strstr(opscope_last_error(), STALE_KEY) && strcasestr(opscope_last_error(), words);
}

void record_span(const char *category, const char *name)
{
    opscope_end(opscope_begin(opscope_intern(category, name)));
}

void on_another_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static const struct json *parse_and_free(char *text)
{
    assert_non_null(text);
    const struct json *document = json_parse(text);
    free(text);
    return document;
}

const struct json *load_trace(const char *path)
{
    return json_get(parse_and_free(read_file(path)), "traceEvents");
}

static bool event_is(const struct json *event, const char *phase, const char *category,
                     const char *name)
{
    return json_is(event, "ph", phase) && json_is(event, "name", name) &&
           json_is(event, "cat", category);
}

const struct json *finish_trace(void)
{
    assert_ok(opscope_stop());
    const struct json *trace = load_trace("profile.json"), *table = take_table(false);
    int64_t spans_without_a_row = 0;
    JSON_EACH (event, trace) {
        spans_without_a_row += json_is(event, "ph", "X") && !json_is(event, "cat", "unfinished");
    }
    JSON_EACH (row, json_get(table, "spans")) {
        const char *category = json_text(row, "category"), *name = json_text(row, "name");
        int64_t count = 0, total_ns = 0;
        JSON_EACH (event, trace) {
            if (event_is(event, "X", category, name)) {
                count++;
                total_ns += json_ns(event, "dur");
            }
        }
        assert_int_equal(count, json_int(row, "count"));
        assert_int_equal(total_ns, json_int(row, "total_ns"));
        spans_without_a_row -= count;
    }
    assert_int_equal(spans_without_a_row, 0);
    assert_int_equal(json_int(table, "dropped"), 0);
    return trace;
}

size_t count_events(const struct json *trace, const char *phase, const char *category,
                    const char *name)
{
    size_t count = 0;
    JSON_EACH (event, trace) {
        count += event_is(event, phase, category, name);
    }
    return count;
}

static bool comes_before(const struct json *one, const struct json *other)
{
    int64_t lead_ns = json_ns(other, "ts") - json_ns(one, "ts");
    return lead_ns > 0 || (lead_ns == 0 && one < other);
}

const struct json *nth_event(const struct json *trace, const char *phase, const char *category,
                             const char *name, size_t index)
{
    JSON_EACH (event, trace) {
        if (!event_is(event, phase, category, name))
            continue;
        size_t earlier = 0;
        JSON_EACH (other, trace) {
            earlier += event_is(other, phase, category, name) && comes_before(other, event);
        }
        if (earlier == index)
            return event;
    }
    fail_msg("the trace has no %s event %zu of \"%s\" in \"%s\"", phase, index, name, category);
    return NULL;
}

size_t count_spans(const struct json *trace, const char *category, const char *name)
{
    return count_events(trace, "X", category, name);
}

const struct json *only_span(const struct json *trace, const char *category, const char *name)
{
    assert_int_equal(count_spans(trace, category, name), 1);
    return nth_event(trace, "X", category, name, 0);
}

int64_t span_end_ns(const struct json *span)
{
    return json_ns(span, "ts") + json_ns(span, "dur");
}

const char *track_name(const struct json *trace, const struct json *event, const char *kind)
{
    const char *name = "";
    JSON_EACH (other, trace) {
        if (json_is(other, "ph", "M") && json_is(other, "name", kind) &&
            json_int(other, "pid") == json_int(event, "pid") &&
            (strcmp(kind, "process_name") == 0 || json_int(other, "tid") == json_int(event, "tid")))
            name = json_text(json_get(other, "args"), "name");
    }
    return name;
}

const struct json *take_table(bool reset)
{
    opscope_stats *stats = opscope_stats_take(reset);
    assert_non_null(stats);
    char *text = opscope_stats_render(stats, "json", NULL, false);
    opscope_stats_destroy(stats);
    return parse_and_free(text);
}

const struct json *find_row(const struct json *table, const char *section, const char *category,
                            const char *name)
{
    JSON_EACH (row, json_get(table, section)) {
        if (json_is(row, "category", category) && json_is(row, "name", name))
            return row;
    }
    return NULL;
}

const struct json *get_row(const struct json *table, const char *section, const char *category,
                           const char *name)
{
    const struct json *row = find_row(table, section, category, name);
    if (!row)
        fail_msg("the table's %s have no \"%s\" in \"%s\"", section, name, category);
    return row;
}
