/* The event stream against a model that knows only the definitions. */
#include <stdlib.h>

#include "event/stream.h"
#include "support/seeded.h"
#include "support/testing.h"

enum { TRACKS = 2, STEPS = 700, LONGEST_STEP_NS = 3, NOT_YET = STEPS };

/* A sink that keeps what it is told about the first STEPS spans of each track. */
struct witness {
    struct sink sink;
    struct event spans[TRACKS][STEPS];
    size_t counts[EVENT_TRACK_END + 1];
    uint64_t dropped;
    uint64_t newest_abandoned;
    size_t open_at_end;
    int64_t last_argument;
};

struct scene {
    struct witness witness;
    struct name_table names;
    struct stream *stream;
    struct track *tracks[TRACKS];
};

static void witness_write(struct sink *sink, const struct stream *stream, const struct track *track,
                          const struct event *events, size_t count)
{
    struct witness *witness = CONTAINER_OF(sink, struct witness, sink);
    assert_in_range(count, 1, STREAM_BATCH);
    assert_in_range(stream->open_count, 0, STREAM_MAX_OPEN);
    for (const struct event *event = events; event < events + count; event++) {
        witness->counts[event->kind]++;
        if (event->kind == EVENT_SPAN && event->span.id < STEPS)
            witness->spans[track->id - 1][event->span.id] = *event;
        if (event->kind == EVENT_SPAN && event->span.args)
            witness->last_argument = event->span.args->items[0].integer;
        if (event->kind == EVENT_GAP)
            witness->dropped += event->gap.dropped;
        if (event->kind == EVENT_ABANDON)
            witness->newest_abandoned = MAX(witness->newest_abandoned, event->span.id);
    }
}

static void witness_end(struct sink *sink, const struct stream *stream)
{
    struct witness *witness = CONTAINER_OF(sink, struct witness, sink);
    for (size_t i = 0; i < stream->track_count; i++)
        for (size_t j = 0; stream->tracks[i] && j < stream->tracks[i]->open_count; j++)
            witness->open_at_end += stream->tracks[i]->open[j].state != OPEN_ENDED;
    assert_int_equal(witness->open_at_end, stream->open_count);
}

static int scene_set_up(void **state)
{
    struct scene *scene = *state = calloc(1, sizeof *scene);
    assert_non_null(scene);
    scene->witness.sink = (struct sink){.write = witness_write, .end = witness_end};
    name_table_init(&scene->names);
    scene->stream = stream_create(&scene->witness.sink, &scene->names);
    for (int i = 0; i < TRACKS; i++)
        scene->tracks[i] = stream_add_track(scene->stream, i + 1, 100 + i);
    return 0;
}

static int scene_tear_down(void **state)
{
    struct scene *scene = *state;
    stream_destroy(scene->stream);
    name_table_free(&scene->names);
    free(scene);
    return 0;
}

/* ---- The model ---- */

struct model_span {
    int began_at; /* steps, which order what happens in the same nanosecond */
    int ended_at;
    int64_t start_ns;
    int64_t end_ns;
    bool detached;
};

struct model_track {
    struct model_span spans[STEPS];
    size_t count;
};

/* A span cannot nest if it outlives one that began before it and does nest. */
static void model_detach(struct model_track *track)
{
    for (struct model_span *span = track->spans; span < track->spans + track->count; span++)
        for (const struct model_span *earlier = track->spans; earlier < span; earlier++)
            span->detached |= !earlier->detached && earlier->ended_at > span->began_at &&
                              earlier->ended_at < span->ended_at;
}

/* The nanoseconds of a span that no span nested in it covers, counted one by one. */
static int64_t model_self_ns(const struct model_track *track, const struct model_span *span)
{
    bool covered[STEPS * LONGEST_STEP_NS + 1] = {0};
    for (const struct model_span *later = span + 1; later < track->spans + track->count; later++)
        if (!span->detached && !later->detached && later->ended_at < span->ended_at)
            memset(covered + later->start_ns, true, (size_t)(later->end_ns - later->start_ns));
    int64_t self_ns = 0;
    for (int64_t ns = span->start_ns; ns < span->end_ns; ns++)
        self_ns += !covered[ns];
    return self_ns;
}

static bool model_is_latest(const struct model_track *track, const struct model_span *span)
{
    for (const struct model_span *later = span + 1; later < track->spans + track->count; later++)
        if (later->began_at < span->ended_at && later->ended_at > span->ended_at)
            return false;
    return true;
}

/* The newest open span, or one further out with a chance of `disorder` in 100 for each. */
static struct model_span *model_pick_open(struct model_track *track, uint64_t disorder,
                                          uint64_t *random)
{
    struct model_span *picked = NULL;
    for (size_t i = track->count; i-- > 0;) {
        if (track->spans[i].ended_at != NOT_YET)
            continue;
        picked = &track->spans[i];
        if (seeded_below(random, 100) >= disorder)
            break;
    }
    return picked;
}

static void play_randomly(struct scene *scene, struct model_track *model, uint64_t random)
{
    uint64_t disorder = seeded_below(&random, 4) * 25, eagerness = 45 + seeded_below(&random, 20);
    uint64_t run_length = 1 + seeded_below(&random, 400), on = 0;
    int64_t now_ns = 0;
    for (int step = 0; step < STEPS; step++) {
        now_ns += (int64_t)seeded_below(&random, LONGEST_STEP_NS + 1);
        if (seeded_below(&random, run_length) == 0)
            on = seeded_below(&random, TRACKS);
        struct model_track *track = &model[on];
        struct model_span *span = model_pick_open(track, disorder, &random);
        if (!span || seeded_below(&random, 100) < eagerness) {
            stream_begin(scene->stream, scene->tracks[on], track->count, (uint32_t)step, now_ns);
            track->spans[track->count++] = (struct model_span){step, NOT_YET, now_ns, 0, false};
            continue;
        }
        uint64_t key = (uint64_t)(span - track->spans);
        span->ended_at = step;
        span->end_ns = now_ns;
        span->detached = seeded_below(&random, 400) < disorder;
        if (span->detached)
            stream_end_detached(scene->stream, scene->tracks[on], key, now_ns);
        else
            stream_end(scene->stream, scene->tracks[on], key, now_ns);
    }
    stream_finish(scene->stream);
}

static void check_against_model(const struct witness *witness, struct model_track *model)
{
    size_t ended = 0, begun = 0;
    for (size_t on = 0; on < TRACKS; on++) {
        model_detach(&model[on]);
        begun += model[on].count;
        for (size_t id = 0; id < model[on].count; id++) {
            const struct model_span *span = &model[on].spans[id];
            const struct event *event = &witness->spans[on][id];
            if (span->ended_at == NOT_YET)
                continue;
            ended++;
            assert_int_equal(event->kind, EVENT_SPAN);
            assert_int_equal(event->name, span->began_at);
            assert_int_equal(event->span.start_ns, span->start_ns);
            assert_int_equal(event->time_ns, span->end_ns);
            assert_int_equal(event->span.self_ns, model_self_ns(&model[on], span));
            assert_int_equal(event->flags,
                             (span->detached ? SPAN_DETACHED : 0) |
                                 (model_is_latest(&model[on], span) ? SPAN_LATEST : 0));
        }
    }
    assert_int_equal(witness->counts[EVENT_BEGIN], begun);
    assert_int_equal(witness->counts[EVENT_SPAN], ended);
    assert_int_equal(witness->open_at_end, begun - ended);
}

static void self_time_and_detachment_match_the_model(void **state)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct model_track model[TRACKS] = {0};
        scene_set_up(state);
        struct scene *scene = *state;
        play_randomly(scene, model, seed);
        check_against_model(&scene->witness, model);
        scene_tear_down(state);
    }
}

/* ---- Particular cases ---- */

static void a_leak_is_bounded_and_every_abandoned_span_is_counted(void **state)
{
    struct scene *scene = *state;
    const struct witness *witness = &scene->witness;
    const uint64_t leaked = STREAM_MAX_OPEN + 1000;
    stream_begin(scene->stream, scene->tracks[1], 0, 0, 0);
    for (uint64_t key = 0; key < leaked; key++) {
        stream_begin(scene->stream, scene->tracks[0], key, 0, (int64_t)key);
        if (key < 10)
            stream_set_arg(scene->stream, scene->tracks[0], key,
                           (struct arg){.type = ARG_STRING, .string = text_of("must be freed")});
        if (key == 500) /* a hole among those to be abandoned */
            stream_end_detached(scene->stream, scene->tracks[0], 5, 500);
    }
    stream_end(scene->stream, scene->tracks[0], 0, (int64_t)leaked); /* too late */
    stream_end(scene->stream, scene->tracks[0], leaked - 1, (int64_t)leaked);
    stream_end(scene->stream, scene->tracks[1], 0, (int64_t)leaked);
    stream_finish(scene->stream);

    assert_int_equal(witness->dropped, STREAM_MAX_OPEN / 2);
    assert_int_equal(witness->counts[EVENT_ABANDON], witness->dropped);
    assert_int_equal(witness->newest_abandoned, witness->dropped);
    assert_int_equal(witness->counts[EVENT_SPAN], 3);
    assert_int_equal(witness->spans[1][0].span.self_ns, leaked);
    assert_int_equal(witness->open_at_end + witness->dropped + 3, leaked + 1);
}

static void an_end_without_a_begin_is_ignored(void **state)
{
    struct scene *scene = *state;
    stream_end(scene->stream, scene->tracks[0], 1, 5);
    stream_begin(scene->stream, scene->tracks[0], 2, 0, 10);
    stream_end(scene->stream, scene->tracks[0], 1, 15);
    stream_end(scene->stream, scene->tracks[1], 2, 15);
    stream_end(scene->stream, scene->tracks[0], 2, 20);
    stream_end(scene->stream, scene->tracks[0], 2, 25);
    stream_finish(scene->stream);
    assert_int_equal(scene->witness.counts[EVENT_SPAN], 1);
    assert_int_equal(scene->witness.spans[0][0].time_ns, 20);
}

static void an_end_from_a_clock_that_lags_gives_an_empty_span(void **state)
{
    struct scene *scene = *state;
    stream_begin(scene->stream, scene->tracks[0], 1, 0, 100);
    stream_end_detached(scene->stream, scene->tracks[0], 1, 98);
    stream_finish(scene->stream);
    assert_int_equal(scene->witness.spans[0][0].time_ns, 100);
    assert_int_equal(scene->witness.spans[0][0].span.self_ns, 0);
}

static void a_span_keeps_the_last_value_of_an_argument(void **state)
{
    struct scene *scene = *state;
    stream_begin(scene->stream, scene->tracks[0], 1, 0, 0);
    stream_set_arg(scene->stream, scene->tracks[0], 1,
                   (struct arg){.type = ARG_STRING, .string = text_of("first")});
    stream_set_arg(scene->stream, scene->tracks[0], 1, (struct arg){.integer = 42});
    for (uint32_t key = 1; key < 2 * ARGS_MAX; key++)
        stream_set_arg(scene->stream, scene->tracks[0], 1, (struct arg){.key = key});
    assert_int_equal(scene->tracks[0]->open[0].args->count, ARGS_MAX);
    stream_end(scene->stream, scene->tracks[0], 1, 1);
    stream_finish(scene->stream);
    assert_int_equal(scene->witness.last_argument, 42);
    assert_false(scene->stream->damaged);
}

static void a_track_that_ends_gives_up_its_slot_but_not_its_uid(void **state)
{
    struct scene *scene = *state;
    struct track ended = *scene->tracks[0];
    stream_end_track(scene->stream, scene->tracks[0]);
    struct track *next = stream_add_track(scene->stream, 9, ended.tid);
    assert_int_equal(scene->witness.counts[EVENT_TRACK_END], 1);
    assert_int_equal(next->slot, ended.slot);
    assert_int_not_equal(next->uid, ended.uid);
}

static void names_that_repair_to_the_same_text_are_one_name(void **state)
{
    struct name_table *names = &((struct scene *)*state)->names;
    struct name_key key = {text_of("c"), text_of("a\xff"), text_of(""), false};
    uint32_t first = name_table_intern(names, key);
    assert_string_equal(names->names[first].name, "a\xef\xbf\xbd");
    key.name = text_of("a\xfe");
    assert_int_equal(name_table_intern(names, key), first);
    key.symbolic = true;
    assert_int_not_equal(name_table_intern(names, key), first);
    assert_int_equal(names->count, 2);
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, scene_set_up, scene_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(self_time_and_detachment_match_the_model),
        SCENE_TEST(a_leak_is_bounded_and_every_abandoned_span_is_counted),
        SCENE_TEST(an_end_without_a_begin_is_ignored),
        SCENE_TEST(an_end_from_a_clock_that_lags_gives_an_empty_span),
        SCENE_TEST(a_span_keeps_the_last_value_of_an_argument),
        SCENE_TEST(a_track_that_ends_gives_up_its_slot_but_not_its_uid),
        SCENE_TEST(names_that_repair_to_the_same_text_are_one_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
