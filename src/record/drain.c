#include "record/drain.h"

#include <stdlib.h>

#include "base/clock.h"
#include "record/capture_segments.h"
#include "record/checkpoint.h"

static struct text bounded_text(const char *field, size_t size)
{
    return (struct text){field, strnlen(field, size)};
}

static void describe_process(struct drain *drain, struct stream *stream)
{
    const struct journal_header *header = drain->journal->header;
    stream_set_process(stream, header->pid, bounded_text(header->host, sizeof header->host),
                       bounded_text(header->process_name, sizeof header->process_name));
    stream->process.rank = rank_of(header->rank, header->world_size);
    stream->process.has_slow_clock = !header->uses_cpu_counter;
}

struct drain *drain_create(struct journal *journal, bool is_live)
{
    struct drain *drain = calloc(1, sizeof *drain);
    if (!drain)
        return NULL;
    drain->journal = journal;
    snapshot_init(&drain->snapshot, journal, is_live);
    drain->replay.snapshot = &drain->snapshot;
    for (int owner = 0; owner < OWNERS; owner++) {
        struct capture *capture = &drain->captures[owner];
        if (!capture_init(capture, owner, &drain->snapshot.names, journal->path,
                          drain->snapshot.clock.first.ns)) {
            drain_destroy(drain);
            return NULL;
        }
        capture->plan = journal->header->plans[owner];
        capture->plan.path[PATH_MAX - 1] = '\0';
        if (!capture->plan.is_armed)
            capture->table_from_ns = INT64_MAX;
        drain->replay.streams[owner] = capture->stream;
        drain->replay.reports[owner] =
            (struct reports){capture->stream, &drain->snapshot, .owner = owner};
        describe_process(drain, capture->stream);
    }
    return drain;
}

void drain_destroy(struct drain *drain)
{
    if (!drain)
        return;
    for (int owner = 0; owner < OWNERS; owner++)
        capture_free(&drain->captures[owner]);
    replay_free(&drain->replay);
    snapshot_free(&drain->snapshot);
    buffer_free(&drain->checkpoint);
    free(drain);
}

static bool start_file(struct drain *drain, struct capture *capture, struct claimed_file *file,
                       struct error *error)
{
    if (!capture_adopt(capture, file, error))
        return false;
    checkpoint_save(drain);
    capture_attach(capture);
    return true;
}

static void prepare_capture(struct drain *drain, struct capture *capture, bool needs_file)
{
    if (capture->plan.is_running)
        stream_cover(capture->stream, MAX(drain->snapshot.clock.latest.ns,
                                          tick_clock_clamp(drain->journal->header->alive_ns)));
    bool is_removed = capture->writer && output_was_removed(&capture->output);
    if (capture->writer ? capture->writer->names_journal && !is_removed
                        : !capture_wants_file(capture))
        return;
    bool has_events = needs_file || replay_has_events(&drain->replay, capture->owner);
    /* A file that is removed once it is complete was meant to go. */
    if (is_removed && (has_events || capture->plan.is_running))
        capture_restore_file(capture);
    if (!has_events)
        return;
    struct claimed_file file;
    struct error error;
    if (capture->writer)
        capture_name_journal(capture, true);
    else if (!capture_claim(capture, &capture->plan, &file, &error) ||
             !start_file(drain, capture, &file, &error))
        capture_fail(capture, &error);
}

/* Call after a checkpoint. A stopped capture with no span open can have nothing more to come. */
static void release_if_idle(struct capture *capture)
{
    capture_name_journal(capture, capture->plan.is_running || capture->stream->open_count);
}

static void rotate_if_due(struct drain *drain, struct capture *capture, bool is_last)
{
    struct output previous;
    if (capture_next_segment(capture, is_last, &previous)) {
        checkpoint_save(drain);
        capture_retire(capture, &previous);
    }
}

/* It must be able to try again, so it leaves the journal as it found it. */
static bool is_failed_recovery(const struct drain *drain)
{
    return !drain->snapshot.is_live &&
           (drain->captures[OWNER_PROGRAM].has_failed || drain->captures[OWNER_RUN].has_failed);
}

void drain_pass(struct drain *drain, unsigned flushed_owners)
{
    snapshot_take(&drain->snapshot);
    for (int owner = 0; owner < OWNERS; owner++) {
        struct capture *capture = &drain->captures[owner];
        /* A dead process with no file may still have unfinished spans or a loss to show. */
        bool has_news =
            capture->unwritten.events || (capture->stream->open_count && !capture->numbers_earlier);
        prepare_capture(drain, capture, !drain->snapshot.is_live && has_news);
    }
    replay_run(&drain->replay);
    for (int owner = 0; owner < OWNERS; owner++) {
        struct capture *capture = &drain->captures[owner];
        capture->stream->folded_names =
            drain->journal->header->folded_names - capture->folded_before_file;
        capture_commit(capture, flushed_owners >> owner & 1);
    }

    if (is_failed_recovery(drain))
        return;
    checkpoint_save(drain);
    snapshot_recycle(&drain->snapshot);
    for (int owner = 0; owner < OWNERS; owner++) {
        rotate_if_due(drain, &drain->captures[owner], false);
        release_if_idle(&drain->captures[owner]);
    }
}

static void close_file(struct drain *drain, struct capture *capture, bool is_finished)
{
    rotate_if_due(drain, capture, true);
    bool had_file = capture->writer, numbers_earlier = capture->numbers_earlier;
    capture_close_file(capture, is_finished);
    if (!had_file)
        return;
    capture->numbers_earlier = true; /* to a recovery from here, the file is whole */
    checkpoint_save(drain);
    capture->numbers_earlier = numbers_earlier;
    capture_gather_parts(capture);
}

/* The file of a stopped capture may have been moved or removed by now, and rightly. */
static bool has_lost_file(const struct capture *capture)
{
    return capture->writer && !capture->plan.is_running && capture->owner == OWNER_PROGRAM &&
           !held_file_is_at(&capture->output.file, capture->output.path);
}

static void adopt_plan(struct drain *drain, struct capture *capture,
                       const struct capture_plan *plan)
{
    int64_t now_ns = drain->snapshot.clock.latest.ns;
    if (plan->is_running && !capture->plan.is_running) {
        if (!capture->writer && !capture->numbers_earlier)
            capture->stream->from_ns = now_ns;
        capture->table_from_ns = MIN(capture->table_from_ns, now_ns);
        stream_cover(capture->stream, now_ns);
    }
    capture->plan = *plan;
}

static bool open_for_plan(struct drain *drain, struct capture *capture,
                          const struct capture_plan *plan, unsigned flags, struct error *error)
{
    struct claimed_file file;
    bool is_same_name = strcmp(plan->path, capture->plan.path) == 0;
    if (is_same_name)
        close_file(drain, capture, flags & REPLAN_FINISHED);
    if (!capture_claim(capture, plan, &file, error))
        return false;
    if (!is_same_name)
        close_file(drain, capture, flags & REPLAN_FINISHED);
    capture->numbers_earlier = false;
    adopt_plan(drain, capture, plan);
    return start_file(drain, capture, &file, error);
}

bool drain_replan(struct drain *drain, enum owner owner, const struct capture_plan *plan,
                  unsigned flags, struct error *error)
{
    struct capture *capture = &drain->captures[owner];
    drain_pass(drain, flags & (REPLAN_FLUSH | REPLAN_NEW_FILE) ? 1U << owner : 0);
    if (plan->is_running && has_lost_file(capture))
        flags |= REPLAN_NEW_FILE | REPLAN_FINISHED;
    bool has_no_file_yet = !capture->writer && !capture->numbers_earlier;
    bool ok = true;
    if (flags & REPLAN_OPEN_NOW && (flags & REPLAN_NEW_FILE || has_no_file_yet) &&
        strcmp(plan->path, "/dev/null") != 0) {
        ok = open_for_plan(drain, capture, plan, flags, error);
    } else {
        if (flags & REPLAN_NEW_FILE) {
            close_file(drain, capture, flags & REPLAN_FINISHED);
            capture->numbers_earlier = false;
        }
        adopt_plan(drain, capture, plan);
    }
    if (ok && flags & REPLAN_RESET_STATS)
        capture_reset_stats(capture);
    capture_commit(capture, false);
    checkpoint_save(drain);
    release_if_idle(capture);
    return ok && !(flags & REPLAN_FLUSH && capture_take_failure(capture, error));
}

bool drain_dump(struct drain *drain, enum owner owner, struct error *error)
{
    struct capture *capture = &drain->captures[owner];
    prepare_capture(drain, capture, capture_wants_file(capture) && !capture->numbers_earlier);
    drain_pass(drain, 1U << owner);
    if (capture->plan.is_discrete && capture->writer) {
        close_file(drain, capture, false);
        capture->numbers_earlier = true;
        checkpoint_save(drain);
    }
    return !capture_take_failure(capture, error);
}

struct stats *drain_take_stats(struct drain *drain, enum owner owner, bool reset)
{
    drain_pass(drain, 1U << owner);
    struct stats *stats = capture_copy_stats(&drain->captures[owner]);
    if (stats && reset)
        capture_reset_stats(&drain->captures[owner]);
    return stats;
}

void drain_describe_process(struct drain *drain, const char *name, struct rank rank)
{
    struct journal_header *header = drain->journal->header;
    text_copy(header->process_name, sizeof header->process_name, text_of(name));
    journal_set_rank(drain->journal, rank);
    for (int owner = 0; owner < OWNERS; owner++) {
        describe_process(drain, drain->captures[owner].stream);
        if (drain->captures[owner].writer)
            drain->captures[owner].writer->is_dirty = true;
    }
}

int64_t drain_period_ns(const struct drain *drain)
{
    int64_t period_ns = INT64_MAX;
    for (int owner = 0; owner < OWNERS; owner++) {
        const struct capture_plan *plan = &drain->captures[owner].plan;
        if (plan->is_armed)
            period_ns = MIN(period_ns, plan->period_ns > 0 ? plan->period_ns : NS_PER_S);
        /* The file is what leads a reader to the journal, so it should not be long in coming. */
        if (capture_wants_file(&drain->captures[owner]) && !drain->captures[owner].numbers_earlier)
            period_ns =
                MIN(period_ns, drain->snapshot.clock.latest.ns - drain->snapshot.clock.first.ns);
    }
    return period_ns == INT64_MAX ? NS_PER_S : MAX(period_ns, NS_PER_MS);
}

bool drain_finish(struct drain *drain)
{
    bool is_told = true;
    drain_pass(drain, OWNER_BITS);
    for (int owner = 0; owner < OWNERS && !is_failed_recovery(drain); owner++) {
        struct capture *capture = &drain->captures[owner];
        if (capture_has_untold_loss(capture)) {
            is_told = false;
            continue;
        }
        close_file(drain, capture, true);
        capture->plan.is_armed = false;
        checkpoint_save(drain);
    }
    return is_told;
}
