/* A sink that keeps its own stacks stays right when a source restates its open spans. */
#include <stdio.h>

#include "base/buffer.h"
#include "event/resumption.h"
#include "event/span_stacks.h"
#include "support/testing.h"

/* Logs "+ID" for a begin, and "-ID" or "!ID" for an end or an abandonment that it has a begin for.
 */
struct fixture {
    struct sink sink;
    struct span_stacks stacks;
    struct buffer log;
    struct name_table names;
    struct stream *stream;
    struct track *track;
    struct resumption resumption;
};

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct fixture *self = CONTAINER_OF(sink, struct fixture, sink);
    (void)stream;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_BEGIN) {
            assert_non_null(span_stacks_push(&self->stacks, track, event));
            buffer_printf(&self->log, "+%d", (int)event->span.id);
            continue;
        }
        struct stacked_span *span = span_stacks_find(&self->stacks, track, event);
        assert_non_null(span);
        buffer_printf(&self->log, event->kind == EVENT_SPAN ? "-%d" : "!%d", (int)span->id);
        span_stacks_remove(&self->stacks, track, span);
    }
}

static int set_up(void **state)
{
    static struct fixture self;
    self = (struct fixture){.sink.write = write_events,
                            .stacks.entry_size = sizeof(struct stacked_span)};
    name_table_init(&self.names);
    self.stream = stream_create(&self.sink, &self.names);
    self.track = stream_add_track(self.stream, 1, 1);
    *state = &self;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *self = *state;
    stream_destroy(self->stream);
    resumption_free(&self->resumption);
    span_stacks_free(&self->stacks);
    buffer_free(&self->log);
    return 0;
}

/* Each digit is a span that began at that time. */
static void restate(struct fixture *self, const char *ids)
{
    resumption_start(&self->resumption, self->stream);
    for (; *ids; ids++) {
        uint64_t id = (uint64_t)(*ids - '0');
        assert_true(resumption_restore(&self->resumption, self->stream, self->track,
                                       (struct open_span){id, id, .start_ns = (int64_t)id}));
    }
    resumption_finish(&self->resumption, self->stream);
}

static void assert_logged(struct fixture *self, const char *expected)
{
    stream_flush(self->stream);
    assert_string_equal(buffer_text(&self->log), expected);
    buffer_clear(&self->log);
}

static void only_differences_are_announced(void **state)
{
    struct fixture *self = *state;
    restate(self, "123");
    assert_logged(self, "+1+2+3");
    restate(self, "123");
    assert_logged(self, "");
    restate(self, "134");
    assert_logged(self, "!2!3+3+4");
    stream_end(self->stream, self->track, 4, 10);
    restate(self, "");
    assert_logged(self, "-4!1!3");
    assert_null(span_stacks_top(&self->stacks, self->track));
}

static void spans_may_end_oldest_first(void **state)
{
    struct fixture *self = *state;
    stream_begin(self->stream, self->track, 0, 0, 0);
    for (uint64_t id = 1; id < 1000; id++) {
        char expected[32];
        stream_flush(self->stream);
        buffer_clear(&self->log);
        stream_begin(self->stream, self->track, id, 0, (int64_t)id);
        stream_end(self->stream, self->track, id - 1, (int64_t)id);
        snprintf(expected, sizeof expected, "+%d-%d", (int)id, (int)id - 1);
        assert_logged(self, expected);
        const struct stacked_span *top = span_stacks_top(&self->stacks, self->track);
        assert_int_equal(top->id, id);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_differences_are_announced, set_up, tear_down),
        cmocka_unit_test_setup_teardown(spans_may_end_oldest_first, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
