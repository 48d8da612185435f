#include "record/replay_reports.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "event/job.h"

/* Apart from real threads and from lanes, and with tids that viewers can hold. */
enum { FIRST_DEVICE_TID = 0x50000000, DEVICE_TIDS = 0x10000000 };
#define FIRST_DEVICE_TRACK_ID ((uint64_t)1 << 31)

struct reported_track {
    struct track *loose;  /* for any span */
    struct track *device; /* for jobs that come one after another, so that arrows can find them */
    int64_t busy_until_ns;
};

static uint32_t known_name(const struct reports *reports, uint64_t payload)
{
    uint32_t index = payload & NAME_INDEX_MASK;
    return index < reports->stream->names->count ? index : NAME_INDEX_FOLDED;
}

static uint32_t name_in(const struct reports *reports, const struct record *record)
{
    return known_name(reports, record->word >> RECORD_PAYLOAD_SHIFT);
}

static uint32_t track_name_in(const struct reports *reports, const struct record *record)
{
    return known_name(reports, record->word >> (RECORD_PAYLOAD_SHIFT + NAME_INDEX_BITS));
}

static int64_t epoch_ns(const struct reports *reports, int64_t monotonic_ns)
{
    return tick_clock_clamp((__int128)monotonic_ns +
                            reports->snapshot->journal->header->epoch_offset_ns);
}

static struct reported_track *tracks_named(struct reports *reports, uint32_t name)
{
    if (ARRAY_RESERVE(reports->tracks, reports->track_capacity, name + 1))
        return &reports->tracks[name];
    reports->stream->out_of_memory = reports->stream->damaged = true;
    return NULL;
}

static struct track *made(struct reports *reports, struct track **track, uint64_t id, int64_t tid,
                          uint32_t name)
{
    if (!*track && (*track = stream_add_track(reports->stream, id, tid)))
        (*track)->name = strdup(reports->stream->names->names[name].name);
    return *track;
}

static void report_loosely(struct reports *reports, const struct record *record, int64_t start_ns,
                           int64_t end_ns, struct args *args)
{
    uint32_t track_name = track_name_in(reports, record);
    struct reported_track *known = tracks_named(reports, track_name);
    if (known && made(reports, &known->loose, TRACK_FIRST_REPORTED_ID + track_name, 0, track_name))
        stream_report(reports->stream, known->loose, name_in(reports, record), start_ns, end_ns,
                      args);
    else
        args_free(args);
}

void reports_add_span(struct reports *reports, const struct record *record)
{
    struct report_operand operand;
    memcpy(&operand, record + 1, sizeof operand);
    struct args *args = NULL;
    if (operand.key)
        args_set(&args, (struct arg){known_name(reports, operand.key), ARG_INTEGER,
                                     .integer = operand.value});
    int64_t end_ns = epoch_ns(reports, operand.end_ns);
    stream_cover(reports->stream, end_ns);
    report_loosely(reports, record, epoch_ns(reports, operand.start_ns), end_ns, args);
}

/* ---- Jobs ---- */

static struct job_operand job_in(const struct record *record)
{
    struct job_operand operand;
    memcpy(&operand, record + 1, sizeof operand);
    return operand;
}

void reports_add_job(struct reports *reports, const struct record *record)
{
    if (ARRAY_RESERVE(reports->jobs, reports->job_capacity, reports->job_count + 1))
        reports->jobs[reports->job_count++] = record;
    else
        reports->stream->out_of_memory = reports->stream->damaged = true;
}

static struct args *args_of_job(const struct reports *reports, const struct record *record,
                                struct job_operand job, int64_t start_ns)
{
    const struct name *stream = &reports->stream->names->names[track_name_in(reports, record)];
    enum job_key stream_key = job_key_of_stream(text_of(stream->category));
    struct args *args = NULL;
    args_set(&args, (struct arg){known_name(reports, NAME_INDEX_JOB_KEYS + JOB_KEY_ID), ARG_INTEGER,
                                 .integer = (int64_t)(job.flow >> OWNERS)});
    args_set(&args, (struct arg){known_name(reports, NAME_INDEX_JOB_KEYS + stream_key), ARG_STRING,
                                 .string = text_of(stream->name)});
    if (job.submitted_ns)
        args_set(&args, (struct arg){
                            known_name(reports, NAME_INDEX_JOB_KEYS + JOB_KEY_QUEUED), ARG_INTEGER,
                            .integer = MAX(start_ns - epoch_ns(reports, job.submitted_ns), 0)});
    return args;
}

static void replay_job(struct reports *reports, const struct record *record, unsigned owner_bit)
{
    struct stream *stream = reports->stream;
    struct job_operand job = job_in(record);
    int64_t start_ns = epoch_ns(reports, job.start_ns);
    int64_t end_ns = MAX(epoch_ns(reports, job.end_ns), start_ns);
    uint32_t track_name = track_name_in(reports, record);
    struct reported_track *known = tracks_named(reports, track_name);
    struct args *args = args_of_job(reports, record, job, start_ns);
    int64_t tid =
        FIRST_DEVICE_TID +
        (int64_t)((hash_mix(0, (uint64_t)stream->process.pid) + track_name) % DEVICE_TIDS);
    stream_cover(stream, end_ns);
    if (!known || start_ns < known->busy_until_ns ||
        !made(reports, &known->device, FIRST_DEVICE_TRACK_ID + track_name, tid, track_name)) {
        report_loosely(reports, record, start_ns, end_ns, args);
        return;
    }
    struct track *track = known->device;
    uint64_t key = track->next_span_id;
    known->busy_until_ns = end_ns;
    stream_begin(stream, track, key, name_in(reports, record), start_ns);
    for (uint32_t i = 0; args && i < args->count; i++)
        stream_set_arg(stream, track, key, args->items[i]);
    args_free(args);
    /* Viewers want the point inside the span, and after the submission's, whatever a device says.
     */
    int64_t arrow_ns = MAX(start_ns + 2, epoch_ns(reports, job.submitted_ns));
    if (job.flow & owner_bit && arrow_ns + 2 <= end_ns)
        stream_flow(stream, track, known_name(reports, NAME_INDEX_JOB_ARROW), arrow_ns,
                    job.flow >> OWNERS, FLOW_STEP);
    stream_end(stream, track, key, end_ns);
}

static int compare_jobs(const void *left, const void *right)
{
    const struct record *a = *(const struct record *const *)left;
    const struct record *b = *(const struct record *const *)right;
    int shift = RECORD_PAYLOAD_SHIFT + NAME_INDEX_BITS;
    if (a->word >> shift != b->word >> shift)
        return COMPARE(a->word >> shift, b->word >> shift);
    int order = COMPARE(job_in(a).start_ns, job_in(b).start_ns);
    return order ? order : COMPARE(job_in(a).end_ns, job_in(b).end_ns);
}

void reports_flush(struct reports *reports)
{
    if (reports->job_count)
        qsort(reports->jobs, reports->job_count, sizeof(const struct record *), compare_jobs);
    for (size_t i = 0; i < reports->job_count; i++)
        replay_job(reports, reports->jobs[i], 1U << reports->owner);
    reports->job_count = 0;
}

void reports_free(struct reports *reports)
{
    free(reports->tracks);
    free(reports->jobs);
}
