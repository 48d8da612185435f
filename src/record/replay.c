#include "record/replay.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "event/nesting.h"

enum { PREFETCH_RECORDS = 64 };

/* An end or an argument for a span that another thread began. */
struct foreign_record {
    const struct record *record;
    size_t order;
};

/* Records stamped from `limit` on wait, unless the stamp cannot be right. */
struct window {
    uint64_t limit;
    uint64_t length;
};

static struct window window_from(const struct snapshot *snapshot, uint64_t limit)
{
    return (struct window){limit, snapshot->horizon_ticks - limit};
}

static ALWAYS_INLINE bool must_wait(struct window window, uint64_t ticks)
{
    return ticks - window.limit < window.length;
}

static struct operand operand_of(const struct record *record)
{
    struct operand operand;
    memcpy(&operand, record + 1, sizeof operand);
    return operand;
}

/* In records. 0 if it is malformed. */
static size_t record_length(const struct record *record, const struct record *end)
{
    size_t left = (size_t)(end - record), length = 0;
    uint64_t payload = record->word >> RECORD_PAYLOAD_SHIFT;
    unsigned kind = record_kind_of(record->word);
    if (kind == RECORD_BEGIN || kind == RECORD_END || kind == RECORD_INSTANT ||
        kind == RECORD_WAIT_END || kind == RECORD_INPUTS || kind == RECORD_APART_END) {
        length = 1;
    } else if (kind == RECORD_FOREIGN_END || kind == RECORD_SAMPLE || kind == RECORD_FLOW) {
        length = 2;
    } else if (kind == RECORD_ALLOCATION || kind == RECORD_FREE) {
        length = ALLOCATION_RECORDS;
    } else if (kind == RECORD_REPORT) {
        length = REPORT_RECORDS;
    } else if (kind == RECORD_JOB) {
        length = JOB_RECORDS;
    } else if (kind == RECORD_THREAD_NAME && payload <= RECORD_MAX_THREAD_NAME_BYTES) {
        length = 1 + records_for_text(payload);
    } else if (kind == RECORD_ARG && left >= 2) {
        struct operand operand = operand_of(record);
        if (operand.type != ARG_STRING)
            length = operand.type < ARG_TYPES ? 2 : 0;
        else if (operand.value <= RECORD_MAX_STRING_BYTES)
            length = 2 + records_for_text(operand.value);
    }
    return length <= left ? length : 0;
}

static bool is_foreign(const struct record *record, const struct journal_thread *thread)
{
    unsigned kind = record_kind_of(record->word);
    return kind == RECORD_FOREIGN_END ||
           (kind == RECORD_ARG && operand_of(record).thread != thread->id);
}

static uint32_t first_unread(const struct journal_thread *thread, const struct chunk_view *view)
{
    return view == thread->view ? MIN(thread->offset, view->committed) : sizeof(struct chunk);
}

static ALWAYS_INLINE uint32_t known_name(size_t name_count, uint64_t payload)
{
    uint32_t index = payload & NAME_INDEX_MASK;
    return LIKELY(index < name_count) ? index : NAME_INDEX_FOLDED;
}

struct track *replay_track(struct replay *replay, struct journal_thread *thread, enum owner owner)
{
    if (thread->tracks[owner])
        return thread->tracks[owner];
    struct track *track = stream_add_track(replay->streams[owner], thread->id, thread->tid);
    if (track && thread->name)
        track->name = strdup(thread->name);
    return thread->tracks[owner] = track;
}

static void name_thread(struct replay *replay, struct journal_thread *thread, struct text name)
{
    if (!name.size || (thread->name && text_equal(text_of(thread->name), name)))
        return;
    free(thread->name);
    thread->name = text_duplicate(name);
    for (int owner = 0; owner < OWNERS; owner++)
        if (thread->tracks[owner])
            stream_name_track(replay->streams[owner], thread->tracks[owner], name);
}

static void replay_arg(struct stream *stream, struct track *track, const struct record *record)
{
    struct operand operand = operand_of(record);
    struct arg arg = {known_name(stream->names->count, operand.key), operand.type,
                      .integer = (int64_t)operand.value};
    if (arg.type == ARG_STRING)
        arg.string = (struct text){(const char *)(record + 2), operand.value};
    stream_set_arg(stream, track, record->word >> RECORD_PAYLOAD_SHIFT, arg);
}

/* NULL without memory. */
static struct args *args_of_inputs(struct replay *replay, const struct name_table *names,
                                   uint32_t name)
{
    if (!ARRAY_RESERVE(replay->inputs, replay->inputs_capacity, name + 1))
        return NULL;
    struct args **args = &replay->inputs[name];
    if (*args)
        return *args;
    const struct name *text = &names->names[name];
    args_set(args, (struct arg){known_name(names->count, NAME_INDEX_SHAPES), ARG_STRING,
                                .string = text_of(text->name)});
    args_set(args, (struct arg){known_name(names->count, NAME_INDEX_DTYPES), ARG_STRING,
                                .string = text_of(text->device)});
    if (*args)
        (*args)->is_shared = true;
    return *args;
}

/* The name numbered 0 is the empty one. */
static uint32_t optional_name(const struct stream *stream, uint64_t index)
{
    return index ? known_name(stream->names->count, index) : NO_NAME;
}

static void replay_allocation(struct stream *stream, struct track *track,
                              const struct record *record, uint32_t name, int64_t time_ns)
{
    struct block_operand operand;
    memcpy(&operand, record + 1, sizeof operand);
    int64_t bytes = (int64_t)MIN(operand.bytes, INT64_MAX - MAX_SPARE_BYTES);
    struct allocation block = {operand.address, bytes, bytes, NO_NAME, NO_NAME, .is_free = true};
    if (record_kind_of(record->word) == RECORD_ALLOCATION) {
        block.actual_bytes += (int64_t)operand.spare_bytes;
        block.scope =
            optional_name(stream, record->word >> (RECORD_PAYLOAD_SHIFT + NAME_INDEX_BITS));
        block.label = optional_name(stream, operand.label);
        block.is_reused = operand.is_reused;
        block.is_free = false;
    }
    stream_allocation(stream, track, name, time_ns, (int64_t)(operand.total & INT64_MAX), &block);
}

/* `thread` is the one that the record is about. */
static void replay_for_owner(struct replay *replay, struct journal_thread *thread, enum owner owner,
                             const struct record *record, int64_t time_ns)
{
    struct stream *stream = replay->streams[owner];
    struct track *track = replay_track(replay, thread, owner);
    if (!track)
        return;
    uint64_t payload = record->word >> RECORD_PAYLOAD_SHIFT;
    uint32_t name = known_name(stream->names->count, payload);
    unsigned kind = record_kind_of(record->word);
    stream_cover(stream, time_ns);
    if (kind == RECORD_BEGIN) {
        stream_begin(stream, track, thread->serial, name, time_ns);
    } else if (kind == RECORD_END) {
        stream_end(stream, track, payload, time_ns);
    } else if (kind == RECORD_WAIT_END) {
        stream_end_own(stream, track, payload, time_ns);
    } else if (kind == RECORD_FOREIGN_END || kind == RECORD_APART_END) {
        stream_end_detached(stream, track, payload, time_ns);
    } else if (kind == RECORD_ARG) {
        replay_arg(stream, track, record);
    } else if (kind == RECORD_INPUTS) {
        uint32_t age = (uint32_t)(thread->serial - (payload >> NAME_INDEX_BITS));
        struct args *args = args_of_inputs(replay, stream->names, name);
        if (args)
            stream_share_args(stream, track, thread->serial - age, args);
    } else if (kind == RECORD_INSTANT) {
        uint64_t scope = payload >> NAME_INDEX_BITS;
        stream_instant(stream, track, name, time_ns, scope < SCOPES ? scope : SCOPE_THREAD);
    } else if (kind == RECORD_ALLOCATION || kind == RECORD_FREE) {
        replay_allocation(stream, track, record, name, time_ns);
    } else if (kind == RECORD_FLOW) {
        struct operand operand = operand_of(record);
        stream_flow(stream, track, name, time_ns, operand.value, operand.type % FLOW_PHASES);
    } else if (kind == RECORD_REPORT) {
        reports_add_span(&replay->reports[owner], record);
    } else if (kind == RECORD_JOB) {
        reports_add_job(&replay->reports[owner], record);
    } else {
        struct operand operand = operand_of(record);
        struct number value = {operand.type == ARG_DOUBLE, .integer = (int64_t)operand.value};
        if (!value.is_double || isfinite(value.real))
            stream_counter(stream, track, name, time_ns, value);
    }
}

static void replay_for_owners(struct replay *replay, struct journal_thread *thread,
                              const struct record *record, int64_t time_ns)
{
    for (int owner = 0; owner < OWNERS; owner++)
        if (record->word >> owner & 1)
            replay_for_owner(replay, thread, owner, record, time_ns);
}

static void replay_own_record(struct replay *replay, struct journal_thread *thread,
                              const struct record *record)
{
    unsigned kind = record_kind_of(record->word);
    if (kind == RECORD_THREAD_NAME) {
        struct text name = {(const char *)(record + 1), record->word >> RECORD_PAYLOAD_SHIFT};
        name_thread(replay, thread, name);
        thread->has_own_name = true;
        return;
    }
    /* A thread's times rise strictly, so that nesting is never in doubt, whatever the clock. */
    int64_t time_ns = tick_clock_ns(&replay->snapshot->clock, record->ticks);
    thread->last_ns = MAX(time_ns, thread->last_ns + 1);
    replay_for_owners(replay, thread, record, thread->last_ns);
    thread->serial += kind == RECORD_BEGIN;
}

/* Nearly every record is a begin or an end for one capture, stamped between the last two anchors.
 * Reads such records until the stream's batch is full, and returns the first that it leaves. */
static NOINLINE const struct record *replay_plain_records(struct replay *replay,
                                                          struct journal_thread *thread,
                                                          const struct record *record,
                                                          const struct record *end, uint64_t limit)
{
    unsigned owners = record->word & OWNER_BITS;
    enum owner owner = owners == 1U << OWNER_RUN ? OWNER_RUN : OWNER_PROGRAM;
    struct stream *stream = replay->streams[owner];
    struct track *track = thread->tracks[owner];
    const struct tick_line line = tick_clock_line(&replay->snapshot->clock, limit);
    struct nesting nesting;
    if (owners != 1U << owner || !track || !nesting_enter(&nesting, stream, track))
        return record;
    const size_t name_count = stream->names->count;
    const struct record *first = record;
    uint64_t serial = thread->serial;
    int64_t last_ns = thread->last_ns, time_ns;
    end = record + MIN((size_t)(end - record), nesting_room(&nesting));
    for (; record < end && tick_line_ns(&line, record->ticks, &time_ns); record++) {
        __builtin_prefetch(record + PREFETCH_RECORDS); /* another core wrote them */
        uint8_t tag = (uint8_t)(record->word ^ owners);
        uint64_t payload = record->word >> RECORD_PAYLOAD_SHIFT;
        time_ns = MAX(time_ns, last_ns + 1);
        if (tag == record_word(RECORD_BEGIN, 0, 0)) {
            int64_t end_ns;
            if (payload >= name_count)
                break;
            if (record + 1 < end && record[1].word == record_word(RECORD_END, owners, serial) &&
                tick_line_ns(&line, record[1].ticks, &end_ns) && end_ns > time_ns) {
                nesting_leaf(&nesting, (uint32_t)payload, time_ns, end_ns);
                time_ns = end_ns;
                record++;
            } else if (!nesting_begin(&nesting, serial, (uint32_t)payload, time_ns)) {
                break;
            }
            serial++;
        } else if (tag != record_word(RECORD_END, 0, 0) ||
                   !nesting_end(&nesting, payload, time_ns)) {
            break;
        }
        last_ns = time_ns;
    }
    nesting_leave(&nesting, stream, track);
    if (record > first)
        stream_cover(stream, last_ns);
    thread->serial = serial;
    thread->last_ns = last_ns;
    return record;
}

/* Reads a thread's own records up to a stamp, passing over those about other threads' spans. */
static void advance(struct replay *replay, struct journal_thread *thread, uint64_t limit)
{
    struct window window = window_from(replay->snapshot, limit);
    for (; thread->view < thread->views_end; thread->view++) {
        const struct chunk_view *view = thread->view;
        const struct record *record = view_record(view, first_unread(thread, view));
        const struct record *end = view_record(view, view->committed);
        const char *kernel_name = view->chunk->kernel_name;
        if (!thread->has_own_name && thread->offset == sizeof(struct chunk))
            name_thread(
                replay, thread,
                (struct text){kernel_name, strnlen(kernel_name, sizeof view->chunk->kernel_name)});
        while (record < end) {
            record = replay_plain_records(replay, thread, record, end, limit);
            if (record == end || must_wait(window, record->ticks))
                break;
            size_t length = record_length(record, end);
            if (length && !is_foreign(record, thread))
                replay_own_record(replay, thread, record);
            replay->snapshot->is_damaged |= !length;
            record = length ? record + length : end;
        }
        thread->offset = (uint32_t)((const char *)record - (const char *)view->chunk);
        if (record < end || !view->is_sealed)
            return;
        thread->sequence++;
        thread->offset = sizeof(struct chunk);
    }
}

/* Calls `visit` with a thread's unread records, without reading them, while it returns true. */
static bool scan(const struct snapshot *snapshot, const struct journal_thread *thread,
                 bool only_foreign, bool (*visit)(const struct record *record, void *context),
                 void *context)
{
    struct window window = window_from(snapshot, snapshot->cutoff_ticks);
    for (const struct chunk_view *view = thread->view; view < thread->views_end; view++) {
        if (only_foreign && !view->has_foreign)
            continue;
        const struct record *record = view_record(view, first_unread(thread, view));
        const struct record *end = view_record(view, view->committed);
        for (size_t length; record < end && (length = record_length(record, end));
             record += length) {
            if (must_wait(window, record->ticks))
                return true;
            if ((!only_foreign || is_foreign(record, thread)) && !visit(record, context))
                return false;
        }
    }
    return true;
}

static bool is_for_others(const struct record *record, void *owner)
{
    return !(record->word >> *(enum owner *)owner & 1);
}

bool replay_has_events(const struct replay *replay, enum owner owner)
{
    const struct snapshot *snapshot = replay->snapshot;
    for (size_t i = 0; i < snapshot->thread_count; i++)
        if (!scan(snapshot, &snapshot->threads[i], false, is_for_others, &owner))
            return true;
    return snapshot->journal->header->dropped[owner] != replay->dropped_seen[owner];
}

static bool collect_foreign(const struct record *record, void *context)
{
    struct replay *replay = context;
    if (!ARRAY_RESERVE(replay->foreign, replay->foreign_capacity, replay->foreign_count + 1))
        return false;
    replay->foreign[replay->foreign_count] = (struct foreign_record){record, replay->foreign_count};
    replay->foreign_count++;
    return true;
}

static int compare_foreign(const void *left, const void *right)
{
    const struct foreign_record *a = left, *b = right;
    if (a->record->ticks != b->record->ticks)
        return COMPARE(a->record->ticks, b->record->ticks);
    return COMPARE(a->order, b->order);
}

/* In case two cores' counters differ by more than it took to hand the span over. */
static void advance_past_begin(struct replay *replay, struct journal_thread *thread,
                               uint64_t serial)
{
    while (thread->serial <= serial && thread->view < thread->views_end &&
           thread->offset < thread->view->committed) {
        uint64_t ticks = view_record(thread->view, thread->offset)->ticks;
        if (ticks >= replay->snapshot->cutoff_ticks)
            return;
        advance(replay, thread, ticks + 1);
    }
}

/* Each takes its place, by time, among the records of the thread that began its span. */
static void replay_foreign_records(struct replay *replay)
{
    struct snapshot *snapshot = replay->snapshot;
    replay->foreign_count = 0;
    for (size_t i = 0; i < snapshot->thread_count; i++)
        snapshot->is_damaged |=
            !scan(snapshot, &snapshot->threads[i], true, collect_foreign, replay);
    if (replay->foreign_count)
        qsort(replay->foreign, replay->foreign_count, sizeof *replay->foreign, compare_foreign);
    for (size_t i = 0; i < replay->foreign_count; i++) {
        const struct record *record = replay->foreign[i].record;
        struct journal_thread *thread = snapshot_find_thread(snapshot, operand_of(record).thread);
        if (!thread)
            continue;
        advance(replay, thread, MIN(record->ticks, snapshot->cutoff_ticks - 1) + 1);
        advance_past_begin(replay, thread, record->word >> RECORD_PAYLOAD_SHIFT);
        replay_for_owners(replay, thread, record, tick_clock_ns(&snapshot->clock, record->ticks));
    }
}

static void replay_gaps(struct replay *replay)
{
    struct journal_header *header = replay->snapshot->journal->header;
    const struct tick_clock *clock = &replay->snapshot->clock;
    uint64_t first_ticks = atomic_exchange(&header->first_drop_ticks, 0);
    for (int owner = 0; owner < OWNERS; owner++) {
        uint64_t dropped = header->dropped[owner];
        if (dropped <= replay->dropped_seen[owner])
            continue;
        int64_t end_ns = tick_clock_ns(clock, header->last_drop_ticks);
        stream_cover(replay->streams[owner], end_ns);
        stream_gap(replay->streams[owner], first_ticks ? tick_clock_ns(clock, first_ticks) : end_ns,
                   end_ns, dropped - replay->dropped_seen[owner]);
        replay->dropped_seen[owner] = dropped;
    }
}

static void end_finished_tracks(struct replay *replay, struct journal_thread *thread)
{
    for (int owner = 0; thread->has_exited && owner < OWNERS; owner++) {
        if (thread->tracks[owner] && !thread->tracks[owner]->open_count) {
            stream_end_track(replay->streams[owner], thread->tracks[owner]);
            thread->tracks[owner] = NULL;
        }
    }
}

void replay_run(struct replay *replay)
{
    struct snapshot *snapshot = replay->snapshot;
    replay_foreign_records(replay);
    for (size_t i = 0; i < snapshot->thread_count; i++)
        advance(replay, &snapshot->threads[i], snapshot->cutoff_ticks);
    replay_gaps(replay);
    snapshot_notice_exits(snapshot);
    for (size_t i = 0; i < snapshot->thread_count; i++)
        end_finished_tracks(replay, &snapshot->threads[i]);
    for (int owner = 0; owner < OWNERS; owner++) {
        reports_flush(&replay->reports[owner]);
        stream_flush(replay->streams[owner]);
        replay->streams[owner]->damaged |= snapshot->is_damaged;
    }
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->inputs_capacity; i++) {
        if (replay->inputs[i])
            replay->inputs[i]->is_shared = false;
        args_free(replay->inputs[i]);
    }
    free(replay->inputs);
    free(replay->foreign);
    for (int owner = 0; owner < OWNERS; owner++)
        reports_free(&replay->reports[owner]);
}
