/* The filters, on random streams: what they pass on is right, and every writer can take it. */
#include <fcntl.h>
#include <stdlib.h>

#include "event/sieve.h"
#include "event/stream.h"
#include "event/window.h"
#include "format/trace_read.h"
#include "format/writer.h"
#include "render/stats_render.h"
#include "support/seeded.h"
#include "support/testing.h"

enum { TRACKS = 3, EVENTS = 3000, START_NS = 1000000, TICK_NS = 10, SEEDS = 20 };

struct source {
    uint64_t random;
    bool is_plain; /* its spans all nest */
    struct stream *stream;
    struct track *tracks[TRACKS];
    uint64_t tracks_made;
};

static void end_some_span(struct source *source, struct track *track, int64_t now_ns)
{
    uint64_t latest = track->open[track->open_count - 1].key;
    uint64_t any = track->open[seeded_below(&source->random, track->open_count)].key;
    uint64_t how = source->is_plain ? 3 : seeded_below(&source->random, 12);
    if (how == 0)
        stream_end_detached(source->stream, track, any, now_ns);
    else if (how == 1)
        stream_abandon(source->stream, track, latest);
    else
        stream_end(source->stream, track, how == 2 ? any : latest, now_ns);
}

static void add_event(struct source *source, uint32_t name, int64_t now_ns)
{
    struct stream *stream = source->stream;
    struct track **place = &source->tracks[seeded_below(&source->random, TRACKS)];
    if (!*place) {
        source->tracks_made++;
        *place = stream_add_track(stream, source->tracks_made, 100 + (int64_t)source->tracks_made);
        stream_name_track(stream, *place, text_of("worker"));
    }
    struct track *track = *place;
    uint64_t what = seeded_below(&source->random, 20), key = track->next_span_id;
    struct arg arg = {.key = 0, .type = ARG_STRING, .string = text_of("value")};
    if (what < 7) {
        stream_begin(stream, track, key, name, now_ns);
        if (what == 0)
            stream_set_arg(stream, track, key, arg);
    } else if (what < 16 && track->open_count) {
        end_some_span(source, track, now_ns);
    } else if (what == 15) {
        stream_end_track(stream, track);
        *place = NULL;
    } else if (what == 16) {
        struct allocation block = {4096, 64, 64, NO_NAME, NO_NAME, false, false};
        stream_allocation(stream, track, name, now_ns, now_ns, &block);
    } else if (what == 17) {
        stream_instant(stream, track, name, now_ns, SCOPE_THREAD);
    } else if (what == 18 && !source->is_plain) {
        struct args *args = NULL;
        assert_true(args_set(&args, arg));
        stream_report(stream, track, name, MAX(now_ns - 500, START_NS), now_ns, args);
    } else if (what == 19) {
        stream_gap(stream, now_ns, now_ns, 2);
    }
}

static void play(uint64_t seed, bool is_plain, struct sink *sink)
{
    static const char *const texts[] = {"a", "b", "c", "d"};
    struct name_table names;
    name_table_init(&names);
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        name_table_intern(&names, (struct name_key){text_of("k"), text_of(texts[i]), {0}, false});
    struct source source = {seed, is_plain, .stream = stream_create(sink, &names)};
    assert_non_null(source.stream);
    stream_set_process(source.stream, 7, text_of("host"), text_of("job"));
    for (int64_t i = 0; i < EVENTS; i++) {
        int64_t now_ns = START_NS + i * TICK_NS;
        stream_cover(source.stream, now_ns);
        add_event(&source, (uint32_t)seeded_below(&source.random, LENGTH_OF(texts)), now_ns);
    }
    for (size_t i = 0; i < TRACKS; i++)
        while (is_plain && source.tracks[i] && source.tracks[i]->open_count)
            end_some_span(&source, source.tracks[i], source.stream->to_ns);
    stream_finish(source.stream);
    stream_destroy(source.stream);
    name_table_free(&names);
}

static struct window given_window(void *window, const struct stream *stream)
{
    assert_int_equal(stream->process.pid, 7);
    return *(struct window *)window;
}

static void play_through(uint64_t seed, bool is_plain, struct window window, struct sink *sink)
{
    struct window_filter filter;
    window_filter_init(&filter, given_window, &window, sink);
    play(seed, is_plain, &filter.sink);
    assert_false(filter.relay.out_of_memory);
    window_filter_free(&filter);
}

static struct window middle(uint64_t seed)
{
    int64_t from_ns = START_NS + (int64_t)seeded_below(&seed, EVENTS / 2) * TICK_NS;
    return (struct window){from_ns, from_ns + (int64_t)EVENTS / 3 * TICK_NS};
}

/* Destroys both. */
static void assert_same(struct stats *a, struct stats *b)
{
    struct buffer left = {0}, right = {0};
    struct render_options csv = {.format = "csv"};
    assert_true(stats_render(a, &csv, &left, NULL) && stats_render(b, &csv, &right, NULL));
    assert_non_null(strstr(buffer_text(&left), "\nspan,"));
    assert_string_equal(buffer_text(&left), buffer_text(&right));
    assert_int_equal(a->from_ns, b->from_ns);
    assert_int_equal(a->to_ns, b->to_ns);
    buffer_free(&left);
    buffer_free(&right);
    stats_destroy(a);
    stats_destroy(b);
}

static void a_window_around_everything_changes_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct stats *direct = stats_create(), *filtered = stats_create();
        play(seed, false, stats_sink(direct));
        play_through(seed, false, (struct window){0, INT64_MAX}, stats_sink(filtered));
        assert_same(direct, filtered);
    }
}

/* Adds up the moments of the window in which a span was open. */
struct coverage {
    struct sink sink;
    struct window window;
    int64_t span_count;
    int64_t busy_ns;
    int64_t depth[TRACKS + 1];
};

static void measure(struct sink *sink, const struct stream *stream, const struct track *track,
                    const struct event *events, size_t count)
{
    (void)stream;
    struct coverage *coverage = CONTAINER_OF(sink, struct coverage, sink);
    for (const struct event *event = events; event < events + count; event++) {
        coverage->depth[track->slot] += event->kind == EVENT_BEGIN;
        if (event->kind != EVENT_SPAN)
            continue;
        int64_t within_ns = MIN(event->time_ns, coverage->window.to_ns) -
                            MAX(event->span.start_ns, coverage->window.from_ns);
        coverage->span_count +=
            within_ns > 0 || window_holds(coverage->window, event->span.start_ns);
        if (!--coverage->depth[track->slot])
            coverage->busy_ns += MAX(within_ns, 0);
    }
}

static void ignore_end(struct sink *sink, const struct stream *stream)
{
    (void)sink, (void)stream;
}

static void self_times_add_up_to_the_time_within_the_window(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct coverage coverage = {{.write = measure, .end = ignore_end}, .window = middle(seed)};
        play(seed, true, &coverage.sink);
        struct stats *stats = stats_create();
        assert_non_null(stats);
        play_through(seed, true, coverage.window, stats_sink(stats));
        int64_t span_count = 0, self_ns = 0;
        for (size_t i = 0; i < stats->row_count; i++) {
            span_count += stats->rows[i]->spans.count;
            self_ns += stats->rows[i]->spans.self_ns;
        }
        assert_int_equal(span_count, coverage.span_count);
        assert_int_equal(self_ns, coverage.busy_ns);
        assert_int_equal(stats->from_ns, coverage.window.from_ns);
        assert_int_equal(stats->to_ns, coverage.window.to_ns);
        stats_destroy(stats);
    }
}

static void assert_file_agrees(const struct format *format, const char *path, uint64_t seed,
                               bool is_plain)
{
    struct held_file file;
    struct output output;
    assert_true(held_file_open(&file, path, O_RDWR | O_CREAT | O_TRUNC, 0600));
    output_init(&output, file, path);
    struct writer *writer =
        writer_create(format, &output, "", (struct writer_state){.stream_id = 1});
    assert_non_null(writer);
    play_through(seed, is_plain, middle(seed), &writer->sink);
    format->finish(writer);
    format->destroy(writer);
    assert_true(output_close(&output));

    struct stats *filtered = stats_create(), *read_back = stats_create();
    play_through(seed, is_plain, middle(seed), stats_sink(filtered));
    assert_true(trace_read(&path, 1, (struct read_options){0}, stats_sink(read_back), NULL));
    assert_same(filtered, read_back);
}

static void a_written_window_reads_back_the_same(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        assert_file_agrees(&ops_format, "window.ops", seed, seed % 2);
        assert_file_agrees(&chrome_format, "window.json", seed, seed % 2);
    }
}

enum { SHORTEST_NS = 200 };

static bool is_not_b(void *context, const struct name *name)
{
    (void)context;
    return strcmp(name->name, "b") != 0;
}

/* The sieve's rules, applied to finished events alone. */
struct plain_sieve {
    struct sink sink;
    struct sink *next;
};

static void sift_plainly(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct sink *next = CONTAINER_OF(sink, struct plain_sieve, sink)->next;
    for (const struct event *event = events; event < events + count; event++)
        if (event->kind == EVENT_GAP ||
            (is_not_b(NULL, &stream->names->names[event->name]) &&
             (event->kind != EVENT_SPAN || event->time_ns - event->span.start_ns >= SHORTEST_NS)))
            next->write(next, stream, track, event, 1);
}

static void a_sieve_changes_no_span_that_it_keeps(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct stats *expected = stats_create(), *sifted = stats_create();
        struct plain_sieve plain = {{.write = sift_plainly, .end = ignore_end},
                                    stats_sink(expected)};
        struct sieve sieve;
        sieve_init(&sieve,
                   (struct sieve_rules){.keeps_name = is_not_b, .min_duration_ns = SHORTEST_NS},
                   stats_sink(sifted));
        play(seed, false, &plain.sink);
        play(seed, false, &sieve.sink);
        sieve_free(&sieve);
        /* What only a stream's end tells. */
        assert_true(
            stats_merge(expected, &(struct stats){.unfinished = sifted->unfinished,
                                                  .unfinished_count = sifted->unfinished_count,
                                                  .from_ns = sifted->from_ns,
                                                  .to_ns = sifted->to_ns}));
        assert_same(expected, sifted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_around_everything_changes_nothing),
        cmocka_unit_test(self_times_add_up_to_the_time_within_the_window),
        cmocka_unit_test(a_sieve_changes_no_span_that_it_keeps),
        cmocka_unit_test(a_written_window_reads_back_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
