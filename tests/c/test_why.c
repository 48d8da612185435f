/* What the command does not reach: a bound on the jobs, the short finding, and the forest. */
#include <stdlib.h>

#include "analysis/why/forest.h"
#include "event/job.h"
#include "event/stream.h"
#include "render/why_render.h"
#include "support/seeded.h"
#include "support/testing.h"

enum { JOBS = 10000, PERIOD_NS = 1000, RUN_NS = 600, WAIT_NS = 800, NODES = 40 };

static uint32_t name_of(struct name_table *names, const char *name)
{
    return name_table_intern(names,
                             (struct name_key){text_of("test"), text_of(name), text_of(""), false});
}

/* All its waits and then all its runs, as a file that is read a track at a time gives them. */
static void play_process(struct sink *sink, int64_t pid)
{
    struct name_table names;
    name_table_init(&names);
    struct stream *stream = stream_create(sink, &names);
    stream_set_process(stream, pid, text_of("host"), text_of("test"));
    stream_cover(stream, 0);
    stream_cover(stream, (int64_t)JOBS * PERIOD_NS);
    for (int64_t is_run = 0; is_run < 2; is_run++) {
        struct track *track = stream_add_track(stream, (uint64_t)is_run + 1, is_run + 1);
        uint32_t key = name_of(&names, job_keys[is_run ? JOB_KEY_ID : JOB_KEY_WAITS_FOR]);
        for (int64_t i = 0; i < JOBS; i++) {
            stream_begin(stream, track, (uint64_t)i, name_of(&names, is_run ? "sgemm" : "finish"),
                         i * PERIOD_NS);
            stream_set_arg(stream, track, (uint64_t)i,
                           (struct arg){key, ARG_INTEGER, .integer = pid * JOBS + i});
            stream_end(stream, track, (uint64_t)i, i * PERIOD_NS + (is_run ? RUN_NS : WAIT_NS));
        }
    }
    stream_finish(stream);
    stream_destroy(stream);
    name_table_free(&names);
}

static const struct why_report *analyse(struct why *why, int64_t processes)
{
    for (int64_t pid = 1; pid <= processes; pid++)
        play_process(why_sink(why), pid);
    const struct why_report *report = why_finish(why, NULL);
    assert_non_null(report);
    return report;
}

static void the_finding_is_the_top_of_the_table(void **state)
{
    (void)state;
    struct buffer text = {0};
    struct why *why = why_create((struct why_options){.max_jobs = 10 * (uint64_t)JOBS});
    render_why_finding(&(struct why_view){analyse(why, 1), .top = 3}, &text);
    assert_string_equal(buffer_text(&text), "blocked 8.00 ms in finish (10,000 calls)\n"
                                            "   6.00 ms  75%  sgemm       ran on thread 2\n"
                                            "   2.00 ms  25%  (nothing running)\n");
    buffer_free(&text);
    why_destroy(why);
}

static void a_bound_keeps_the_start_of_every_process_whole(void **state)
{
    (void)state;
    for (uint64_t max_jobs = 1000; max_jobs <= 3 * (uint64_t)JOBS; max_jobs += 4100) {
        struct buffer text = {0};
        struct why *why = why_create((struct why_options){.max_jobs = max_jobs});
        const struct why_report *report = analyse(why, 4);
        const struct why_wait *wait = &report->waits[0];
        assert_true(report->is_bounded);
        assert_in_range(wait->count, max_jobs / 5, 3 * max_jobs);
        assert_int_equal(wait->cause_count, 2);
        assert_int_equal(wait->causes[0].ns, wait->count * RUN_NS);
        assert_int_equal(wait->causes[1].kind, WHY_IDLE);
        render_why_finding(&(struct why_view){report, .top = 3}, &text);
        assert_non_null(strstr(buffer_text(&text), "(only in the first "));
        buffer_free(&text);
        why_destroy(why);
    }
}

static void play_span(struct stream *stream, struct track *track, uint32_t name, struct arg arg,
                      int64_t start_ns, int64_t end_ns)
{
    uint64_t key = track->next_span_id;
    stream_begin(stream, track, key, name, start_ns);
    stream_set_arg(stream, track, key, arg);
    stream_end(stream, track, key, end_ns);
}

/* Job 2 is cancelled, and the runs from job 80 on are in blocks that were not read. */
static void runs_that_a_reader_s_cut_hides_are_not_called_missing(void **state)
{
    (void)state;
    struct why *why = why_create((struct why_options){0});
    struct name_table names;
    name_table_init(&names);
    struct stream *stream = stream_create(why_sink(why), &names);
    stream->cut_ns = (int64_t)90 * PERIOD_NS;
    stream_cover(stream, 0);
    stream_cover(stream, (int64_t)100 * PERIOD_NS);
    struct track *host = stream_add_track(stream, 1, 1), *device = stream_add_track(stream, 2, 2);
    uint32_t submit =
        name_table_intern(&names, (struct name_key){text_of(CATEGORY_JOB), text_of(NAME_JOB_SUBMIT),
                                                    text_of(""), false});
    for (int64_t i = 1; i < 100; i++) {
        struct arg id = {name_of(&names, job_keys[JOB_KEY_ID]), ARG_INTEGER, .integer = i};
        struct arg list = {name_of(&names, job_keys[JOB_KEY_WAITS_FOR]), ARG_INTEGER, .integer = i};
        int64_t at = i * PERIOD_NS;
        play_span(stream, host, submit, id, at - 2, at - 1);
        play_span(stream, host, name_of(&names, "finish"), list, at, at + WAIT_NS);
        if (i != 2 && i < 80)
            play_span(stream, device, name_of(&names, "sgemm"), id, at, at + RUN_NS);
    }
    stream_finish(stream);
    const struct why_report *report = analyse(why, 0);
    assert_true(report->is_bounded);
    assert_int_equal(report->waits[0].count, 79);
    assert_int_equal(report->waits[0].causes[0].ns, 78 * RUN_NS);
    assert_int_equal(report->unknown_ns[DOUBT_NEVER_STARTED], WAIT_NS);
    stream_destroy(stream);
    name_table_free(&names);
    why_destroy(why);
}

/* The same forest, kept the slow way. */
struct plain_node {
    uint32_t parent;
    uint32_t weight;
    int64_t expiry;
};

static bool is_below(const struct plain_node *nodes, uint32_t at, uint32_t above)
{
    while (at && at != above)
        at = nodes[at].parent;
    return at;
}

static void assert_agrees(struct forest_node *nodes, const struct plain_node *plain, uint32_t at)
{
    uint32_t weight = 0, root = at;
    int64_t latest = plain[at].expiry;
    for (uint32_t i = 1; i < NODES; i++)
        weight += is_below(plain, i, at) ? plain[i].weight : 0;
    while (plain[root].parent) {
        root = plain[root].parent;
        latest = MAX(latest, plain[root].expiry);
    }
    assert_int_equal(forest_root(nodes, at), root);
    assert_int_equal(forest_weight(nodes, at), weight);
    assert_int_equal(forest_latest_expiry(nodes, at), latest);
}

static void the_forest_agrees_with_a_plain_one(void **state)
{
    (void)state;
    struct forest_node nodes[NODES] = {0};
    struct plain_node plain[NODES] = {0};
    uint64_t random = 1;
    for (int turn = 0; turn < 50000; turn++) {
        uint32_t at = 1 + (uint32_t)seeded_below(&random, NODES - 1);
        uint32_t other = 1 + (uint32_t)seeded_below(&random, NODES - 1);
        uint64_t what = seeded_below(&random, 12);
        if (what == 0) {
            forest_cut(nodes, at);
            plain[at].parent = 0;
        } else if (what == 1) {
            int change = plain[at].weight > 1 ? -1 : 1;
            forest_add_weight(nodes, at, change);
            plain[at].weight += (uint32_t)change;
        } else if (what == 2) {
            forest_set_expiry(nodes, at, plain[at].expiry = other);
        } else if (!plain[at].parent && !is_below(plain, other, at)) {
            forest_link(nodes, at, plain[at].parent = other);
        }
        assert_agrees(nodes, plain, 1 + (uint32_t)seeded_below(&random, NODES - 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_finding_is_the_top_of_the_table),
        cmocka_unit_test(a_bound_keeps_the_start_of_every_process_whole),
        cmocka_unit_test(runs_that_a_reader_s_cut_hides_are_not_called_missing),
        cmocka_unit_test(the_forest_agrees_with_a_plain_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
