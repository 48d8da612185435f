/* The statistics sink: exact sums, merging, the summary encoding, and tables that fit. */
#include <float.h>
#include <stdlib.h>

#include "event/stream.h"
#include "render/display.h"
#include "render/stats_render.h"
#include "render/units.h"
#include "support/seeded.h"
#include "support/testing.h"

enum { NAME_OPERATOR, NAME_SAME_ON_GPU, NAME_FRAME, NAME_LONG, NAME_WIDE, NAME_MEMORY, NAMES };

static struct name_table names;

static int make_names(void **state)
{
    (void)state;
    static const char *const texts[NAMES][3] = {
        {"operator", "add", "cpu/0"},
        {"operator", "add", "gpu/0"},
        {"train,frame", "step"},
        {"user", "a name that goes on and on, well past what any narrow terminal could show"},
        {"\xe4\xb8\xad\x1b", "\xe4\xb8\xad\xe6\x96\x87\xe4\xb8\xad\xe6\x96\x87\x1b[31m"
                             "e\xcc\x81\xe4\xb8\xad\xe6\x96\x87\xe4\xb8\xad\xe6\x96\x87\n"},
        {"Device Storage", "Memory: cpu/0"},
    };
    name_table_init(&names);
    for (size_t i = 0; i < NAMES; i++)
        name_table_append(&names, (struct name_key){text_of(texts[i][0]), text_of(texts[i][1]),
                                                    text_of(texts[i][2]), false});
    return 0;
}

static int free_names(void **state)
{
    (void)state;
    name_table_free(&names);
    return 0;
}

static void feed_from(struct stats *stats, const struct name_table *table, struct event event)
{
    struct stream *stream = stream_create(stats_sink(stats), table);
    stream->sink->write(stream->sink, stream, stream->process_track, &event, 1);
    stream_destroy(stream);
}

static void feed(struct stats *stats, struct event event)
{
    feed_from(stats, &names, event);
}

static struct event span(uint32_t name, int64_t start_ns, int64_t end_ns, int64_t self_ns)
{
    return (struct event){EVENT_SPAN, .name = name, .time_ns = end_ns,
                          .span = {.start_ns = start_ns, .self_ns = self_ns}};
}

static struct number integer(int64_t value)
{
    return (struct number){.integer = value};
}

static struct number real(double value)
{
    return (struct number){.is_double = true, .real = value};
}

static struct event sample(uint32_t name, int64_t time_ns, struct number value)
{
    return (struct event){EVENT_COUNTER, .name = name, .time_ns = time_ns, .counter = value};
}

static struct event random_event(uint64_t *random)
{
    uint32_t name = (uint32_t)seeded_below(random, NAMES);
    int64_t time_ns = (int64_t)seeded_below(random, 50), size = seeded_magnitude(random, 50);
    switch (seeded_below(random, 8)) {
    case 0:
        return sample(name, time_ns, integer((int64_t)seeded_next(random)));
    case 1:
        return sample(name, time_ns, real((double)size / (double)(time_ns * 2 - 49)));
    case 2:
        return (struct event){EVENT_INSTANT, .name = name, .time_ns = time_ns};
    case 3:
        return (struct event){EVENT_GAP, .time_ns = time_ns, .gap = {time_ns, (uint64_t)size}};
    default:
        return span(name, time_ns, time_ns + size, size / 3);
    }
}

static struct stats *random_stats(uint64_t random, int events)
{
    struct stats *stats = stats_create();
    for (int i = 0; i < events; i++)
        feed(stats, random_event(&random));
    return stats;
}

static char *render(const struct stats *stats, struct render_options options)
{
    struct buffer out = {0};
    assert_true(stats_render(stats, &options, &out, NULL));
    return buffer_take(&out);
}

static void assert_same_figures(const struct stats *a, const struct stats *b)
{
    struct render_options json = {.format = "json"};
    char *a_text = render(a, json), *b_text = render(b, json);
    assert_string_equal(a_text, b_text);
    free(a_text);
    free(b_text);
}

static bool offer_summary(struct stats *stats, const void *bytes, size_t size)
{
    return stats_sink(stats)->summary(stats_sink(stats), cursor_over(bytes, size));
}

/* ---- Events ---- */

static void one_row_holds_a_name_on_every_device(void **state)
{
    (void)state;
    struct stats *stats = stats_create();
    feed(stats, span(NAME_OPERATOR, 100, 130, 10));
    feed(stats, span(NAME_SAME_ON_GPU, 50, 120, 70));
    assert_int_equal(stats->row_count, 1);
    const struct span_stats *spans = &stats->rows[0]->spans;
    assert_int_equal(spans->count, 2);
    assert_int_equal(spans->total_ns, 100);
    assert_int_equal(spans->self_ns, 80);
    assert_int_equal(spans->min_ns, 30);
    assert_int_equal(spans->max_ns, 70);
    assert_true(span_stats_rate_hz(spans) == 2e9 / 80);
    stats_destroy(stats);
}

static void a_number_means_another_name_in_another_table(void **state)
{
    (void)state;
    struct name_table other;
    name_table_init(&other);
    name_table_append(&other, (struct name_key){text_of("c"), text_of("n"), text_of(""), false});
    struct stats *stats = stats_create();
    feed(stats, span(0, 0, 1, 1));
    feed_from(stats, &other, span(0, 0, 20, 20));
    feed(stats, span(0, 0, 300, 300));
    assert_int_equal(stats_row_for(stats, "operator", "add")->spans.total_ns, 301);
    assert_int_equal(stats_row_for(stats, "c", "n")->spans.total_ns, 20);

    assert_true(stats_complete(stats));
    feed(stats, span(NO_NAME, 0, 1, 1));
    assert_false(stats_complete(stats));
    stats_destroy(stats);
    name_table_free(&other);
}

static void impossible_times_saturate(void **state)
{
    (void)state;
    struct stats *stats = stats_create();
    feed(stats, span(NAME_OPERATOR, INT64_MIN, INT64_MAX, INT64_MAX));
    feed(stats, span(NAME_OPERATOR, 0, INT64_MAX, INT64_MIN));
    feed(stats, span(NAME_OPERATOR, INT64_MAX, INT64_MIN, 5));
    feed(stats, (struct event){EVENT_GAP, .gap = {0, UINT64_MAX}});
    feed(stats, (struct event){EVENT_GAP, .gap = {0, 2}});
    const struct span_stats *spans = &stats->rows[0]->spans;
    assert_int_equal(spans->total_ns, INT64_MAX);
    assert_int_equal(spans->self_ns, INT64_MAX);
    assert_int_equal(spans->min_ns, 0);
    assert_int_equal(stats->dropped, INT64_MAX);
    assert_int_equal(stats->gap_count, 2);
    stats_destroy(stats);
}

static void assert_mean(const struct number *samples, size_t count, struct number expected)
{
    struct stats *stats = stats_create();
    for (size_t i = 0; i < count; i++)
        feed(stats, sample(NAME_LONG, 0, samples[i]));
    assert_true(number_value(counter_stats_mean(stats->rows[0]->counter)) ==
                number_value(expected));
    stats_destroy(stats);
}

static void the_mean_of_a_counter_neither_overflows_nor_cancels(void **state)
{
    (void)state;
    assert_mean((struct number[]){integer(INT64_MAX), integer(INT64_MAX - 2)}, 2,
                integer(INT64_MAX - 1));
    assert_mean((struct number[]){integer(INT64_MIN), integer(INT64_MIN)}, 2, integer(INT64_MIN));
    assert_mean((struct number[]){integer(INT64_MIN), integer(INT64_MAX)}, 2, real(-0.5));
    assert_mean((struct number[]){real(1e300), integer(1), real(-1e300)}, 3, real(1.0 / 3));
    assert_mean((struct number[]){real(DBL_MAX), real(DBL_MAX), real(0), real(0)}, 4,
                real(DBL_MAX / 2));
    assert_mean((struct number[]){real(-DBL_TRUE_MIN), real(-3 * DBL_TRUE_MIN)}, 2,
                real(-2 * DBL_TRUE_MIN));
}

static void last_goes_by_time_and_then_by_arrival(void **state)
{
    (void)state;
    struct stats *stats = stats_create();
    feed(stats, sample(NAME_LONG, 20, integer(1)));
    feed(stats, sample(NAME_LONG, 20, integer(2)));
    feed(stats, sample(NAME_LONG, 10, real(2.5)));
    const struct counter_stats *counter = stats->rows[0]->counter;
    assert_int_equal(counter->last.integer, 2);
    assert_int_equal(counter->min.integer, 1);
    assert_true(counter->max.is_double && counter->max.real == 2.5);
    stats_destroy(stats);
}

/* Twenty spans begin, 10 ns apart, and the second ends. The stream ends at 1000 ns. */
static void end_with_open_spans(struct stats *stats)
{
    struct stream *stream = stream_create(stats_sink(stats), &names);
    stream_set_process(stream, 7, text_of("vm"), text_of("python"));
    struct track *track = stream_add_track(stream, 1, 9);
    stream_name_track(stream, track, text_of("worker\x1b"));
    for (uint32_t key = 0; key < 20; key++)
        stream_begin(stream, track, key, key % NAMES, 100 + 10 * (int64_t)key);
    stream_end_detached(stream, track, 1, 500);
    assert_int_equal(track->open[1].state, OPEN_ENDED);
    stream_cover(stream, 50);
    stream_cover(stream, 1000);
    stream->folded_names = 3;
    stream->damaged = true;
    stream_finish(stream);
    stream_destroy(stream);
}

static void the_end_of_a_stream_brings_what_is_unfinished_and_missing(void **state)
{
    (void)state;
    struct stats *stats = stats_create();
    end_with_open_spans(stats);
    end_with_open_spans(stats);
    assert_int_equal(stats->unfinished_count, 2);
    const struct unfinished_thread *thread = &stats->unfinished[0];
    assert_string_equal(thread->host, "vm");
    assert_int_equal(thread->tid, 9);
    assert_int_equal(thread->span_count, 19);
    assert_string_equal(thread->spans[1].row->name, "step");
    assert_int_equal(thread->spans[1].start_ns, 120);
    assert_int_equal(thread->spans[1].open_ns, 880);
    assert_int_equal(thread->spans[1].row->spans.count, 0);
    assert_int_equal(stats->from_ns, 50);
    assert_int_equal(stats->folded_names, 6);
    assert_false(stats_complete(stats));

    struct stats *copy = stats_create();
    assert_true(stats_merge(copy, stats));
    stats_destroy(stats);
    stats = stats_create();
    end_with_open_spans(stats);
    end_with_open_spans(stats);
    assert_same_figures(copy, stats);
    stats_destroy(stats);
    stats_destroy(copy);
}

/* ---- Merging and summaries ---- */

static void parts_merged_or_summarised_equal_the_whole(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct stats *whole = stats_create(), *merged = stats_create(), *decoded = stats_create();
        uint64_t random = seed;
        for (int parts = 0; parts < 4; parts++) {
            struct stats *part = stats_create();
            for (uint64_t events = seeded_below(&random, 400); events > 0; events--) {
                struct event event = random_event(&random);
                feed(whole, event);
                feed(part, event);
            }
            struct buffer encoded = {0};
            stats_encode(part, &encoded);
            assert_true(offer_summary(decoded, encoded.data, encoded.size));
            assert_true(stats_merge(merged, part));
            buffer_free(&encoded);
            stats_destroy(part);
        }
        assert_same_figures(merged, whole);
        assert_same_figures(decoded, whole);
        stats_destroy(whole);
        stats_destroy(merged);
        stats_destroy(decoded);
    }
}

/* The example in docs/statistics.md. Files hold these bytes for ever. */
static const char documented[] =
    "\x01\x14\x01\x63\x01\x73\x02\xd2\x01\x6e\x0a\xc8\x01\x00\xac\x02\x05\x0a\x01\x99\x01\x01"
    "\x02\x10\x01\x63\x01\x71\x02\x00\x07\x00\x06\x00\x07\x06\x01\x11\x01\x01"
    "\x03\x05\x01\x63\x01\x6d\x03"
    "\x04\x03\x0c\x01\x00";

static void the_encoding_is_as_documented(void **state)
{
    (void)state;
    struct stats *stats = stats_create();
    struct stats_row *spans = stats_row_for(stats, "c", "s");
    span_stats_add(&spans->spans, 0, 10, 10);
    span_stats_add(&spans->spans, 100, 300, 100);
    struct stats_row *counter = stats_row_for(stats, "c", "q");
    stats_row_add_sample(counter, 5, integer(3));
    stats_row_add_sample(counter, 6, integer(-4));
    stats_row_for(stats, "c", "m")->marker_count = 3;
    feed(stats, (struct event){EVENT_GAP, .gap = {0, 12}});

    struct buffer encoded = {0};
    stats_encode(stats, &encoded);
    assert_int_equal(encoded.size, sizeof documented - 1);
    assert_memory_equal(encoded.data, documented, encoded.size);
    buffer_free(&encoded);
    stats_destroy(stats);
}

static void unknown_records_and_later_fields_are_skipped(void **state)
{
    (void)state;
    const uint8_t newer[] = {99, 2, 0xff, 0xff, 3, 7, 1, 'c', 1, 'm', 3, 0xff, 0xff};
    struct stats *stats = stats_create();
    assert_true(offer_summary(stats, newer, sizeof newer));
    assert_int_equal(stats_row_for(stats, "c", "m")->marker_count, 3);
    stats_destroy(stats);
}

#define BYTES(...)                                    \
    {                                                 \
        sizeof((uint8_t[]){__VA_ARGS__}), (uint8_t[]) \
        {                                             \
            __VA_ARGS__                               \
        }                                             \
    }

static void a_summary_that_contradicts_itself_is_refused(void **state)
{
    (void)state;
    const struct {
        size_t size;
        const uint8_t *bytes;
    } good = BYTES(1, 12, 0, 0, 1, 9, 9, 9, 9, 0, 9, 2, 9, 1),
      bad[] = {
          BYTES(1, 12, 0, 0, 0, 9, 9, 9, 9, 0, 9, 2, 9, 1),    /* no spans */
          BYTES(1, 12, 0, 0, 1, 9, 10, 9, 9, 0, 9, 2, 9, 1),   /* more self than total */
          BYTES(1, 12, 0, 0, 1, 9, 9, 10, 9, 0, 9, 2, 9, 1),   /* min above max */
          BYTES(1, 12, 0, 0, 1, 9, 9, 9, 9, 10, 9, 2, 9, 1),   /* ends before it starts */
          BYTES(1, 12, 0, 0, 1, 9, 9, 9, 9, 0, 9, 2, 10, 1),   /* a bucket above max */
          BYTES(1, 12, 0, 0, 1, 9, 9, 9, 9, 0, 9, 2, 9, 2),    /* more in buckets than the count */
          BYTES(1, 9, 0, 0, 1, 9, 9, 9, 9, 0, 9),              /* no histogram */
          BYTES(2, 13, 0, 0, 1, 0, 2, 0, 2, 0, 4, 0, 0, 0, 0), /* last above max */
          BYTES(2, 15, 0, 0, 1, 0, 2, 0, 2, 0, 2, 0, 0, 33, 2, 1, 1), /* a sum too long */
          BYTES(2, 20, 0, 0, 1, 0, 2, 1, 0, 0, 0, 0, 0, 0, 0xf0, 0x7f, 0, 2, 0, 0, 0,
                0),                   /* infinity */
          BYTES(4, 3, 1, 1, 0, 3, 1), /* a good record, then half of one */
      };
    struct stats *stats = stats_create();
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_false(offer_summary(stats, bad[i].bytes, bad[i].size));
    assert_int_equal(stats->row_count, 0);
    assert_int_equal(stats->dropped, 0);
    assert_true(offer_summary(stats, good.bytes, good.size));
    stats_destroy(stats);
}

static void a_mangled_summary_is_refused_whole_or_can_be_shown(void **state)
{
    (void)state;
    static const char *const formats[] = {"table", "json", "csv", "mxnet", "mxnet-json"};
    struct stats *original = random_stats(1, 25);
    uint64_t random = 2;
    int refused = 0, rounds = 2000;
    for (int round = 0; round < rounds; round++) {
        struct buffer bytes = {0};
        stats_encode(original, &bytes);
        bytes.data[seeded_below(&random, bytes.size)] = (char)seeded_next(&random);
        if (round % 4 == 0)
            bytes.size = seeded_below(&random, bytes.size);

        struct stats *stats = stats_create();
        assert_true(stats_merge(stats, original));
        if (offer_summary(stats, bytes.data, bytes.size)) {
            free(render(stats, (struct render_options){.format = formats[round % 5]}));
        } else {
            assert_same_figures(stats, original);
            refused++;
        }
        stats_destroy(stats);
        buffer_free(&bytes);
    }
    assert_in_range(refused, rounds / 10, rounds - rounds / 10);
    stats_destroy(original);
}

/* ---- Showing ---- */

static void the_table_fits_every_width(void **state)
{
    (void)state;
    struct stats *stats = random_stats(3, 300);
    end_with_open_spans(stats);
    for (size_t width = 20; width <= 200; width++) {
        char *table = render(stats, (struct render_options){.width = width, .top = width % 2});
        assert_null(strchr(table, '\x1b'));
        for (char *rest = table, *line; (line = strsep(&rest, "\n"));) {
            assert_in_range(display_width(line), 0, width);
            assert_false(text_has_suffix(line, " "));
        }
        free(table);
    }
    stats_destroy(stats);
}

static void assert_shown(const char *text, size_t limit, const char *expected, size_t width)
{
    struct buffer out = {0};
    assert_int_equal(display_put(&out, text, limit), width);
    assert_string_equal(buffer_text(&out), expected);
    buffer_free(&out);
}

static void names_are_cut_in_the_middle_between_whole_characters(void **state)
{
    (void)state;
    assert_shown("0123456789", 10, "0123456789", 10);
    assert_shown("0123456789", 8, "012...89", 8);
    assert_shown("\u4e00\u4e8c\u4e09\u56db\u4e94", 8, "\u4e00...\u4e94", 7);
    assert_shown("e\u0301e\u0301e\u0301e\u0301e\u0301e\u0301", 5, "e\u0301...e\u0301", 5);
    assert_shown("\U0001f600\x1b\n\xc2\x9b", 20, "\U0001f600\\x1b\\n\\x9b", 12);
}

static void figures_round_into_the_next_unit(void **state)
{
    (void)state;
    assert_string_equal(format_duration(999).text, "999 ns");
    assert_string_equal(format_duration(9996).text, "10.0 us");
    assert_string_equal(format_duration(999499).text, "999 us");
    assert_string_equal(format_duration(999500).text, "1.00 ms");
    assert_string_equal(format_duration(1200000000000).text, "20.0 min");
    assert_string_equal(format_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(format_count(-100).text, "-100");
    assert_string_equal(format_bytes(integer(5000000000)).text, "5.00 GB");
    assert_string_equal(format_number(real(-1999.96)).text, "-2,000.0");
    assert_string_equal(format_rate(0.25).text, "0.250/s");
    assert_string_equal(format_share(1, 100000).text, "<0.1%");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_row_holds_a_name_on_every_device),
        cmocka_unit_test(a_number_means_another_name_in_another_table),
        cmocka_unit_test(impossible_times_saturate),
        cmocka_unit_test(the_mean_of_a_counter_neither_overflows_nor_cancels),
        cmocka_unit_test(last_goes_by_time_and_then_by_arrival),
        cmocka_unit_test(the_end_of_a_stream_brings_what_is_unfinished_and_missing),
        cmocka_unit_test(parts_merged_or_summarised_equal_the_whole),
        cmocka_unit_test(the_encoding_is_as_documented),
        cmocka_unit_test(unknown_records_and_later_fields_are_skipped),
        cmocka_unit_test(a_summary_that_contradicts_itself_is_refused),
        cmocka_unit_test(a_mangled_summary_is_refused_whole_or_can_be_shown),
        cmocka_unit_test(the_table_fits_every_width),
        cmocka_unit_test(names_are_cut_in_the_middle_between_whole_characters),
        cmocka_unit_test(figures_round_into_the_next_unit),
    };
    return cmocka_run_group_tests(tests, make_names, free_names);
}
