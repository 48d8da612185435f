/* For tests of the public API: each gets default settings, an empty table and an empty folder. */
#pragma once

#include <opscope/opscope.h>

#include "support/json.h"
#include "support/testing.h"

int recording_set_up(void **state);
int recording_tear_down(void **state);
#define RECORDING_TEST(test) \
    cmocka_unit_test_setup_teardown(test, recording_set_up, recording_tear_down)

#define assert_ok(call)                                      \
    do {                                                     \
        if ((call) != 0)                                     \
            fail_msg("%s: %s", #call, opscope_last_error()); \
    } while (0)

/* The call fails, and its own message mentions `words`. */
#define assert_refused(call, words) assert_refused_if((call) < 0, words)
#define assert_refused_null(call, words) assert_refused_if((call) == NULL, words)
#define assert_refused_if(failed, words)                                        \
    do {                                                                        \
        forget_last_error();                                                    \
        assert_true(failed);                                                    \
        if (!last_error_mentions(words))                                        \
            fail_msg("expected \"%s\" in \"%s\"", words, opscope_last_error()); \
    } while (0)

void forget_last_error(void);
bool last_error_mentions(const char *words);

void record_span(const char *category, const char *name);

/* Runs the function to its end on a new thread, where it must not use cmocka. */
void on_another_thread(void *(*function)(void *), void *argument);

bool file_exists(const char *path);

/* The events of a Chrome trace. */
const struct json *load_trace(const char *path);

/* Stops, checks that profile.json and the table agree, and returns the file's events. */
const struct json *finish_trace(void);

/* `phase` is "X", "C" or "i". Events are numbered in order of time. */
size_t count_events(const struct json *trace, const char *phase, const char *category,
                    const char *name);
const struct json *nth_event(const struct json *trace, const char *phase, const char *category,
                             const char *name, size_t index);
size_t count_spans(const struct json *trace, const char *category, const char *name);
const struct json *only_span(const struct json *trace, const char *category, const char *name);
int64_t span_end_ns(const struct json *span);

/* The last name that the trace gives to the event's "thread_name" or "process_name". */
const char *track_name(const struct json *trace, const struct json *event, const char *kind);

/* The table in our JSON layout, and a row of its "spans", "counters" or "unfinished", or NULL. */
const struct json *take_table(bool reset);
const struct json *find_row(const struct json *table, const char *section, const char *category,
                            const char *name);
const struct json *get_row(const struct json *table, const char *section, const char *category,
                           const char *name);
