#include "render/why_render.h"

#include "analysis/saturate.h"
#include "render/units.h"

const char *why_kind_name(enum why_kind kind)
{
    static const char *const names[WHY_KINDS] = {"work", "idle", "unknown"};
    return names[kind];
}

const char *why_how_name(enum why_how how)
{
    static const char *const names[HOWS] = {"awaited", "dependency", "stream",
                                            "worker",  "submitter",  "inline",
                                            "own",     "late",       "exchange"};
    return names[how];
}

const char *why_resource_name(enum why_resource resource)
{
    static const char *const names[RESOURCES] = {"device", "stream", "pool", "worker"};
    return names[resource];
}

/* ---- Explanations ---- */

static const struct {
    const char *key;
    const char *meaning;
    const char *remedy;
} doubts[DOUBTS] = {
    [DOUBT_UNKNOWN_JOB] = {"unknown_job", "what it waited for is no job in the trace",
                           "That may be a timeout, an event that the program sets, or a job from "
                           "before the recording "
                           "or from a process whose file was not given."},
    [DOUBT_NEVER_STARTED] = {"never_started", "a job was submitted, but has no run in the trace",
                             "It was cancelled or stuck, or its run was not recorded."},
    [DOUBT_NOT_SUBMITTED] = {"not_submitted", "another thread had yet to submit the job",
                             "To see what kept that thread, make its work a job."},
    [DOUBT_NO_SUBMISSION] = {"unknown_submission", "a job's submission is not in the trace",
                             "It may be from before the recording."},
    [DOUBT_NO_SYNC_RECORD] = {"unknown_stream", "the trace does not say which stream was awaited",
                              "Give torch.profiler "
                              "experimental_config=_ExperimentalConfig(enable_cuda_sync_events="
                              "True)."},
    [DOUBT_CYCLE] = {"cycle", "jobs wait for one another",
                     "That is a deadlock, or a dependency that was misreported."},
    [DOUBT_GAP] = {"gap", "events were dropped then", "A larger buffer_size may keep them."},
    [DOUBT_OTHER_RANK] =
        {"other_rank", "another rank's side of a collective is not in the trace",
         "Either its file was not given, or it never came: `opscope ranks` says which."},
};

static void put_caller(struct buffer *out, const struct why_cause *cause, const struct why_way *way)
{
    bool has_others = false;
    for (const struct why_way *other = way; other < cause->ways + cause->way_count; other++)
        has_others |= other->how == way->how && strcmp(other->queued_by, way->queued_by) != 0;
    buffer_printf(out, "queued by %s%s", way->queued_by, has_others ? " and others" : "");
}

static void put_place(struct buffer *out, const struct why_cause *cause, const struct why_way *way)
{
    bool has_others = false;
    for (const struct why_way *other = way; other < cause->ways + cause->way_count; other++)
        has_others |= other->how == way->how && strcmp(other->place, way->place) != 0;
    buffer_printf(out, "%s%s", way->place, has_others ? " and elsewhere" : "");
    if (*way->queued_by) {
        buffer_put_text(out, ", ");
        put_caller(out, cause, way);
    }
}

static void put_way(struct buffer *out, const struct why_cause *cause, const struct why_way *way)
{
    const char *other = *way->other ? way->other : "another job";
    if (way->how == HOW_AWAITED) {
        buffer_put_text(out, "ran on ");
        put_place(out, cause, way);
    } else if (way->how == HOW_DEPENDENCY) {
        buffer_printf(out, "%s depended on it", other);
    } else if (way->how == HOW_STREAM_AHEAD || way->how == HOW_WORKER_AHEAD) {
        buffer_put_text(out, "ahead in line on ");
        put_place(out, cause, way);
    } else if (way->how == HOW_SUBMITTER) {
        buffer_printf(out, "had yet to submit %s", other);
    } else if (way->how == HOW_INLINE) {
        buffer_printf(out, "ran inside %s", other);
    } else if (way->how == HOW_LATE) {
        bool has_others = false;
        for (const struct why_way *each = way; each < cause->ways + cause->way_count; each++)
            has_others |= each->how == HOW_LATE && strcmp(each->place, way->place) != 0;
        buffer_printf(out, "%s %s in it, and had yet to come", way->place,
                      has_others ? "and others were" : "was");
    } else if (way->how == HOW_EXCHANGE) {
        buffer_put_text(out, "the communication itself");
    } else {
        buffer_put_text(out, "on this thread");
    }
}

/* A job that queues behind its namesakes is better described by the one that was awaited. */
static const struct why_way *chief_way(const struct why_cause *cause, bool *is_nearly_all)
{
    int64_t by_how[HOWS] = {0};
    const struct why_way *first[HOWS] = {0};
    for (size_t i = cause->way_count; i--;)
        first[cause->ways[i].how] = &cause->ways[i];
    enum why_how chief = cause->ways[0].how;
    for (size_t i = 0; i < cause->way_count; i++) {
        const struct why_way *way = &cause->ways[i];
        bool is_in_line = way->how == HOW_STREAM_AHEAD || way->how == HOW_WORKER_AHEAD;
        enum why_how how = is_in_line && first[HOW_AWAITED] && strcmp(way->other, cause->name) == 0
                               ? HOW_AWAITED
                               : way->how;
        saturating_add(&by_how[how], way->ns);
        chief = by_how[how] > by_how[chief] ? how : chief;
    }
    *is_nearly_all = by_how[chief] >= cause->ns - cause->ns / 10;
    return first[chief];
}

void why_put_explanation(struct buffer *out, const struct why_cause *cause, bool is_chief)
{
    if (cause->kind == WHY_UNKNOWN)
        buffer_put_text(out, doubts[cause->doubt].meaning);
    if (!cause->way_count)
        return;
    bool is_nearly_all;
    const struct why_way *way = chief_way(cause, &is_nearly_all);
    buffer_put_text(out, cause->never_ended ? "never ended; " : "");
    if (is_chief && way->how == HOW_DEPENDENCY && *way->queued_by) {
        put_caller(out, cause, way);
        buffer_put_text(out, "; ");
    }
    buffer_put_text(out, is_nearly_all ? "" : "mostly ");
    put_way(out, cause, way);
}

const char *why_idle_meaning(const struct why_wait *wait)
{
    if (strcmp(wait->category, "DataLoader") == 0)
        return "passing batches between processes";
    for (size_t i = 0; i < wait->cause_count; i++)
        if (wait->causes[i].kind == WHY_IDLE && wait->causes[i].ns > wait->total_ns / 2)
            return "between its jobs, where other work may have been in the way";
    return NULL;
}

/* ---- Notes ---- */

const char *why_put_note(struct buffer *out, const struct why_report *report, size_t note)
{
    enum { BOUNDED = DOUBTS, UNFINISHED_WAIT, UNFINISHED_JOB, DROPPED, DAMAGED };
    _Static_assert(DAMAGED + 1 == (int)WHY_NOTES, "each has a branch");
    if (note < DOUBTS && report->unknown_ns[note]) {
        buffer_printf(out, "%s is unknown: %s. %s", format_duration(report->unknown_ns[note]).text,
                      doubts[note].meaning, doubts[note].remedy);
        return doubts[note].key;
    }
    if (note == BOUNDED && report->is_bounded) {
        buffer_printf(out, "This is from the first %s of the trace.",
                      format_duration(report->interval.to_ns - report->interval.from_ns).text);
        return "bounded";
    }
    if (note == UNFINISHED_WAIT && report->unfinished_waits) {
        buffer_printf(out,
                      "%s %s never returned, and %s up to the end of the recording. A process that "
                      "was killed may have lived for a second longer.",
                      format_count(report->unfinished_waits).text,
                      report->unfinished_waits == 1 ? "call" : "calls",
                      report->unfinished_waits == 1 ? "counts" : "count");
        return "unfinished_wait";
    }
    if (note == UNFINISHED_JOB && report->blames_unfinished_job) {
        buffer_put_text(out, "A job that never ended counts as running to the end of the trace.");
        return "unfinished_job";
    }
    if (note == DROPPED && report->dropped) {
        buffer_printf(out, "Dropped events: %s. Waits and jobs may be among them.",
                      format_count(report->dropped).text);
        return "dropped";
    }
    if (note == DAMAGED && report->damaged) {
        buffer_put_text(out,
                        "The trace is damaged or cut short, so waits and jobs may be missing.");
        return "damaged";
    }
    return NULL;
}
