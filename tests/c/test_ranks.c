/* What the command does not reach: matching on its own, and summaries that are encoded and merged.
 */
#include <stdlib.h>

#include "analysis/ranks/encoding.h"
#include "analysis/ranks/from_pytorch.h"
#include "analysis/ranks/gather.h"
#include "analysis/ranks/match.h"
#include "render/ranks_render.h"
#include "support/seeded.h"
#include "support/testing.h"

enum {
    CHANGES = 1000,
    RANKS = 4,
    SLOW_RANK = 2,
    STEPS = 40,
    STEP_NS = 1000 * 1000,
    WORK_NS = 200 * 1000
};

struct job {
    bool is_numbered;
    int64_t skew_ns; /* of the odd ranks' host */
};

static uint32_t name_of(struct name_table *names, const char *category, const char *name)
{
    return name_table_intern(
        names, (struct name_key){text_of(category), text_of(name), text_of(""), false});
}

static int64_t exit_of(int64_t step)
{
    return (step + 1) * STEP_NS + (int64_t)(hash_mix(0, (uint64_t)step) % WORK_NS);
}

static void play_rank(struct sink *sink, struct job job, int64_t rank)
{
    struct name_table names;
    name_table_init(&names);
    struct stream *stream = stream_create(sink, &names);
    stream_set_process(stream, 7, text_of(rank % 2 ? "odd" : "even"), text_of("test"));
    stream->process.rank = rank_of(rank, RANKS);
    struct track *track = stream_add_track(stream, 1, 7);
    int64_t base_ns = rank % 2 ? job.skew_ns : 0;
    stream_cover(stream, base_ns);
    stream_cover(stream, base_ns + exit_of(STEPS - 1));
    for (uint64_t step = 0, key = 0; step < STEPS; step++, key += 3) {
        int64_t now_ns = base_ns + exit_of((int64_t)step - 1);
        stream_begin(stream, track, key, name_of(&names, "loop,frame", "step"), now_ns);
        stream_begin(stream, track, key + 1, name_of(&names, "operator", rank ? "mm" : "conv"),
                     now_ns);
        now_ns += rank == SLOW_RANK ? 3 * WORK_NS : WORK_NS;
        stream_end(stream, track, key + 1, now_ns);
        stream_begin(stream, track, key + 2, name_of(&names, CATEGORY_COLLECTIVE, "sum"), now_ns);
        stream_set_arg(stream, track, key + 2,
                       (struct arg){name_of(&names, "", "collective"), ARG_STRING,
                                    .string = text_of("all_reduce")});
        if (job.is_numbered)
            stream_set_arg(stream, track, key + 2,
                           (struct arg){name_of(&names, "", "sequence"), ARG_INTEGER,
                                        .integer = (int64_t)step});
        stream_end(stream, track, key + 2, base_ns + exit_of((int64_t)step));
        stream_end(stream, track, key, base_ns + exit_of((int64_t)step));
    }
    stream_finish(stream);
    stream_destroy(stream);
    name_table_free(&names);
}

static void gather(struct rank_set *set, struct job job, int64_t first_rank, int64_t count)
{
    rank_set_init(set);
    struct gatherer *gatherer = gatherer_create(set, GATHER_ALL);
    for (int64_t rank = first_rank; rank < first_rank + count; rank++)
        play_rank(gatherer_sink(gatherer), job, rank);
    assert_true(gatherer_finish(gatherer, NULL));
    gatherer_destroy(gatherer);
}

static void collectives_are_matched_whatever_the_clocks(void **state)
{
    (void)state;
    const struct job jobs[] = {
        {true, 0}, {true, 5LL * STEP_NS}, {false, 0}, {false, 5LL * STEP_NS}};
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        struct rank_set set;
        struct matching matching;
        gather(&set, jobs[i], 0, RANKS);
        assert_true(matching_make(&matching, &set));
        assert_int_equal(matching.meeting_count, STEPS);
        for (size_t step = 0; step < STEPS; step++) {
            assert_int_equal(matching.meetings[step].part_count, RANKS);
            for (uint32_t rank = 0; rank < RANKS; rank++)
                assert_int_equal(meeting_part_of(&set, &matching.meetings[step], rank)->collective,
                                 step);
        }
        matching_free(&matching);
        rank_set_free(&set);
    }
}

static char *answer_for(struct rank_set *set)
{
    struct buffer text = {0};
    struct ranks_report *report = ranks_analyse(set, (struct ranks_options){0}, NULL);
    assert_non_null(report);
    render_ranks_json(&(struct ranks_view){.report = report}, &text);
    render_ranks_table(&(struct ranks_view){.report = report}, &text);
    for (size_t row = 0; row < report->heat.row_count; row++)
        for (size_t column = 0; column < report->heat.column_count; column++)
            buffer_put_decimal(&text, report->heat.late_ns[row][column]);
    ranks_report_destroy(report);
    rank_set_free(set);
    return buffer_take(&text);
}

static void reduced_ranks_merge_into_the_same_answer_in_any_order(void **state)
{
    (void)state;
    const int64_t orders[][RANKS] = {{0, 1, 2, 3}, {3, 2, 1, 0}, {2, 0, 3, 1}};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        struct job job = {.is_numbered = i != 1};
        struct rank_set whole, merged, node;
        gather(&whole, job, 0, RANKS);
        rank_set_init(&merged);
        for (size_t at = 0; at < RANKS; at++) {
            struct buffer encoded = {0};
            gather(&node, job, orders[i][at], 1);
            rank_set_encode(&node, &encoded);
            assert_true(rank_set_merge(&merged, cursor_over(encoded.data, encoded.size)));
            rank_set_free(&node);
            buffer_free(&encoded);
        }
        char *expected = answer_for(&whole), *found = answer_for(&merged);
        assert_non_null(strstr(expected, "\"stragglers\": [2]"));
        assert_string_equal(found, expected);
        free(expected);
        free(found);
    }
}

static void encodings_that_are_cut_or_changed_are_refused_or_harmless(void **state)
{
    (void)state;
    struct rank_set set;
    struct buffer encoded = {0};
    gather(&set, (struct job){true, 0}, 1, 2);
    rank_set_encode(&set, &encoded);
    rank_set_free(&set);
    for (size_t size = 0; size <= encoded.size; size++) {
        rank_set_init(&set);
        assert_int_equal(rank_set_merge(&set, cursor_over(encoded.data, size)),
                         size == encoded.size);
        assert_int_equal(set.process_count, size == encoded.size ? 2 : 0);
        rank_set_free(&set);
    }
    uint64_t seed = 8;
    for (size_t i = 0; i < CHANGES; i++) {
        char *byte = &encoded.data[seeded_below(&seed, encoded.size)], before = *byte;
        *byte = (char)seeded_next(&seed);
        gather(&set, (struct job){true, 0}, 0, 1);
        bool is_merged = rank_set_merge(&set, cursor_over(encoded.data, encoded.size));
        assert_true(is_merged || set.process_count == 1);
        free(answer_for(&set));
        *byte = before;
    }
    buffer_free(&encoded);
}

static void lists_of_members_are_read(void **state)
{
    (void)state;
    struct buffer list = {0};
    pytorch_put_members(&list, "[1, 9, 17, ..., 33]");
    for (uint32_t rank = 0; rank < 50; rank++) {
        assert_int_equal(members_include(buffer_text(&list), rank), rank % 8 == 1 && rank <= 33);
        assert_int_equal(members_include("0-3,8,16-32:16", rank),
                         rank <= 3 || rank == 8 || rank == 16 || rank == 32);
    }
    buffer_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(collectives_are_matched_whatever_the_clocks),
        cmocka_unit_test(reduced_ranks_merge_into_the_same_answer_in_any_order),
        cmocka_unit_test(encodings_that_are_cut_or_changed_are_refused_or_harmless),
        cmocka_unit_test(lists_of_members_are_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
