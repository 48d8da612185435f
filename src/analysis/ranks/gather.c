#include "analysis/ranks/gather.h"

#include <stdlib.h>

#include "analysis/ranks/draft.h"
#include "analysis/ranks/encoding.h"
#include "analysis/ranks/from_pytorch.h"
#include "analysis/saturate.h"
#include "analysis/span_kinds.h"
#include "analysis/steps.h"
#include "base/array.h"
#include "event/span_stacks.h"

enum { NO_PIECE = UINT8_MAX };

/* What a name of the stream means here, worked out once. */
struct known_name {
    bool is_known;
    bool is_communication; /* it may outlast its caller, whose time it then is not */
    uint8_t key;           /* DRAFT_KEYS if it is none */
    uint8_t piece;
    uint8_t role;
    uint32_t name; /* in the set, or NO_NAME until it is needed */
};

struct known_track {
    uint64_t uid_plus_one;
    uint32_t number;
    int64_t since_ns;       /* its last begin or end */
    struct launch launched; /* its last call to launch a kernel */
    int64_t launched_at_ns;
};

/* Processes that are still being read. */
struct batch {
    struct work work;
    struct draft *drafts;
    size_t count;
    size_t capacity;
};

struct gatherer {
    struct sink sink;
    struct rank_set *set;
    enum gather_depth depth;
    struct batch own; /* one stream, which is one process */

    /* torch.profiler's. In an .ops file the streams of several ranks come in any order, so a
     * process is known to be whole only when a JSON file is over, or all reading. */
    struct batch foreign;
    uint64_t file_uid; /* that of its names, which the streams of a JSON file share */
    size_t file_stream_count;

    struct error error;
    bool has_failed;

    /* Of the stream that is being read. */
    const struct stream *stream; /* NULL until it has had a span */
    struct draft *draft;
    int64_t dropped;
    struct steps steps;
    struct span_stacks stacks;
    uint64_t names_uid;
    struct known_name *names;
    size_t name_capacity;
    struct known_track *tracks; /* by slot */
    size_t track_capacity;
};

/* ---- Names ---- */

static uint8_t piece_of(const struct name *name)
{
    enum span_kind kind = span_kind_of_name(name);
    if (kind_is_period(kind) || kind == KIND_DEVICE_NOTE)
        return NO_PIECE;
    if (kind_is_device_work(kind))
        return PIECE_DEVICE;
    if (kind == KIND_RUNTIME || strcmp(name->category, "cuda") == 0)
        return PIECE_DRIVER;
    return kind != KIND_OPERATOR && pytorch_wrote(name) ? PIECE_LABEL : PIECE_HOST;
}

static struct known_name *know_name(struct gatherer *gatherer, uint32_t number)
{
    struct known_name *known = &gatherer->names[number];
    if (LIKELY(known->is_known))
        return known;
    const struct name *name = &gatherer->stream->names->names[number];
    enum pytorch_role role = pytorch_role_of(name);
    *known = (struct known_name){.is_known = true,
                                 .is_communication =
                                     role == PYTORCH_NCCL_KERNEL || role == PYTORCH_GLOO_WORK ||
                                     strcmp(name->category, CATEGORY_COLLECTIVE) == 0,
                                 .key = draft_key_of(name->name),
                                 .piece = piece_of(name),
                                 .role = (uint8_t)role,
                                 .name = NO_NAME};
    return known;
}

static uint32_t lasting_name(struct gatherer *gatherer, uint32_t number)
{
    struct known_name *known = know_name(gatherer, number);
    const struct name *name = &gatherer->stream->names->names[number];
    if (UNLIKELY(known->name == NO_NAME))
        known->name = rank_set_name(gatherer->set, text_of(name->category), text_of(name->name));
    return known->name;
}

/* ---- Spans ---- */

static void add_piece(struct gatherer *gatherer, const struct known_track *track, uint32_t name,
                      struct window time)
{
    const struct known_name *known = know_name(gatherer, name);
    if (gatherer->depth == GATHER_ALL && known->piece != NO_PIECE && !known->is_communication)
        work_add(&gatherer->draft->owner, known->piece, track->number, lasting_name(gatherer, name),
                 time);
}

/* The time since the track's last begin or end was its innermost span's. */
static void pass_time(struct gatherer *gatherer, const struct track *track, int64_t now_ns)
{
    struct known_track *known = &gatherer->tracks[track->slot];
    const struct stacked_span *top = span_stacks_top(&gatherer->stacks, track);
    if (top)
        add_piece(gatherer, known, top->name, (struct window){known->since_ns, now_ns});
    known->since_ns = MAX(known->since_ns, now_ns);
}

static void add_span(struct gatherer *gatherer, const struct track *track, uint32_t name,
                     const struct args *args, struct draft_span span)
{
    struct draft *draft = gatherer->draft;
    struct known_track *place = &gatherer->tracks[track->slot];
    struct known_name *known = know_name(gatherer, name);
    for (uint32_t i = 0; args && i < args->count; i++) {
        uint8_t key = know_name(gatherer, args->items[i].key)->key;
        if (key < DRAFT_KEYS)
            span.args[key] = &args->items[i];
    }
    span.name = lasting_name(gatherer, name);
    if (span.name == NO_NAME)
        return;
    bool blocks =
        span.args[KEY_WAITS_FOR] || span.args[KEY_WAITS_FOR_STREAM] || span.args[KEY_WAITS_FOR_ALL];
    if (span.args[COLLECTIVE_KEY_KIND]) {
        known->is_communication = true;
        blocks = !span.args[KEY_JOB_ID];
        draft_add_own(draft, &span, blocks);
    } else if (known->role == PYTORCH_NCCL_KERNEL || known->role == PYTORCH_GLOO_WORK) {
        draft_add_pytorch(draft, &span);
    } else if (known->piece == PIECE_DRIVER && span.args[KEY_CORRELATION] &&
               strstr(rank_set_text(gatherer->set, span.name), "Launch")) {
        place->launched.correlation = draft_integer(&span, KEY_CORRELATION, 0);
        place->launched_at_ns = span.time.from_ns;
    } else if (known->role == PYTORCH_NCCL_LABEL && place->launched_at_ns >= span.time.from_ns) {
        place->launched.label = span.name;
        draft_add_launch(draft, place->launched);
    }
    if (blocks && gatherer->depth == GATHER_ALL)
        work_add(&draft->owner, PIECE_BLOCKED, place->number, span.name, span.time);
    /* One that ran beside the rank's own work ends when its thread is next scheduled. */
    bool was_aside = known->is_communication && !blocks && !span.is_unfinished;
    if (known->piece != NO_PIECE && !was_aside)
        draft_note_last(draft, &span);
}

static void add_event(struct gatherer *gatherer, const struct track *track,
                      const struct event *event)
{
    if (event->kind == EVENT_SPAN && event->flags & SPAN_REPORTED) {
        add_piece(gatherer, &gatherer->tracks[track->slot], event->name,
                  (struct window){event->span.start_ns, event->time_ns});
        return;
    }
    pass_time(gatherer, track, event->time_ns);
    if (event->kind != EVENT_BEGIN) {
        void *entry = span_stacks_find(&gatherer->stacks, track, event);
        if (entry)
            span_stacks_remove(&gatherer->stacks, track, entry);
    } else if (!know_name(gatherer, event->name)->is_communication) {
        gatherer->set->out_of_memory |= !span_stacks_push(&gatherer->stacks, track, event);
    }
}

/* ---- Streams ---- */

static void free_batch(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        draft_free(&batch->drafts[i]);
    free(batch->drafts);
    work_free(&batch->work);
    *batch = (struct batch){0};
}

static void finish_batch(struct gatherer *gatherer, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        bool summarises = gatherer->depth == GATHER_ALL && !gatherer->has_failed;
        gatherer->has_failed |= !draft_finish(&batch->drafts[i], summarises, &gatherer->error);
    }
    batch->count = 0;
    free_batch(batch);
}

static bool enter_stream(struct gatherer *gatherer, const struct stream *stream, bool is_foreign)
{
    if (gatherer->file_uid != stream->names->uid) {
        if (gatherer->file_stream_count > 1)
            finish_batch(gatherer, &gatherer->foreign);
        gatherer->file_uid = stream->names->uid;
        gatherer->file_stream_count = 0;
    }
    gatherer->file_stream_count++;

    struct batch *batch = is_foreign ? &gatherer->foreign : &gatherer->own;
    gatherer->set->out_of_memory |=
        !ARRAY_RESERVE(batch->drafts, batch->capacity, batch->count + 1);
    if (gatherer->set->out_of_memory)
        return false;
    size_t at = batch->count;
    while (at && !draft_can_take(&batch->drafts[at - 1], &stream->process))
        at--;
    if (!at) {
        at = ++batch->count;
        batch->drafts[at - 1] = (struct draft){
            .set = gatherer->set, .owner = {.work = &batch->work, .number = (uint32_t)at}};
    }
    gatherer->draft = &batch->drafts[at - 1];
    gatherer->stream = stream;
    draft_take(gatherer->draft, &stream->process);
    return true;
}

static bool make_room(struct gatherer *gatherer, const struct track *track)
{
    const struct name_table *names = gatherer->stream->names;
    if (gatherer->names_uid != names->uid && gatherer->names)
        memset(gatherer->names, 0, gatherer->name_capacity * sizeof *gatherer->names);
    gatherer->names_uid = names->uid;
    gatherer->set->out_of_memory |=
        !ARRAY_RESERVE(gatherer->names, gatherer->name_capacity, names->count) ||
        !ARRAY_RESERVE(gatherer->tracks, gatherer->track_capacity, track->slot + 1);
    if (gatherer->set->out_of_memory)
        return false;
    struct known_track *known = &gatherer->tracks[track->slot];
    if (known->uid_plus_one != track->uid + 1)
        *known = (struct known_track){track->uid + 1, gatherer->draft->track_count++,
                                      .launched_at_ns = -1};
    return true;
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct gatherer *gatherer = CONTAINER_OF(sink, struct gatherer, sink);
    if (!stream->process.rank.is_known)
        return;
    gatherer->steps.sink.write(&gatherer->steps.sink, stream, track, events, count);
    bool has_room = false;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind == EVENT_GAP)
            saturating_add(&gatherer->dropped, saturated(event->gap.dropped));
        if (event->kind != EVENT_BEGIN && event->kind != EVENT_SPAN && event->kind != EVENT_ABANDON)
            continue;
        if (!gatherer->stream &&
            !enter_stream(gatherer, stream, pytorch_wrote(&stream->names->names[event->name])))
            return;
        if (!has_room && !(has_room = make_room(gatherer, track)))
            return;
        if (event->kind == EVENT_SPAN)
            add_span(gatherer, track, event->name, event->span.args,
                     (struct draft_span){.time = {event->span.start_ns, event->time_ns}});
        if (gatherer->depth == GATHER_ALL)
            add_event(gatherer, track, event);
    }
}

static void add_open_spans(struct gatherer *gatherer, const struct track *track)
{
    int64_t end_ns = gatherer->stream->to_ns;
    if (!track->open_count || !make_room(gatherer, track))
        return;
    for (const struct open_span *open = track->open; open < track->open + track->open_count; open++)
        if (open->state != OPEN_ENDED)
            add_span(gatherer, track, open->name, open->args,
                     (struct draft_span){.time = {open->start_ns, MAX(end_ns, open->start_ns)},
                                         .is_unfinished = true});
    pass_time(gatherer, track, end_ns);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct gatherer *gatherer = CONTAINER_OF(sink, struct gatherer, sink);
    if (!stream->process.rank.is_known) {
        gatherer->set->has_unplaced_damage |= stream->damaged;
        return;
    }
    if (!gatherer->stream && !enter_stream(gatherer, stream, false))
        return;
    for (size_t i = 0; i < stream->track_count; i++)
        if (stream->tracks[i])
            add_open_spans(gatherer, stream->tracks[i]);
    gatherer->steps.sink.end(&gatherer->steps.sink, stream);
    draft_add_ending(gatherer->draft, stream, &gatherer->steps, gatherer->dropped);
    finish_batch(gatherer, &gatherer->own);
    steps_free(&gatherer->steps);
    steps_init(&gatherer->steps);
    span_stacks_free(&gatherer->stacks);
    gatherer->stream = NULL;
    gatherer->dropped = 0;
}

static bool take_reduced(struct sink *sink, struct cursor encoded)
{
    return rank_set_merge(CONTAINER_OF(sink, struct gatherer, sink)->set, encoded);
}

struct gatherer *gatherer_create(struct rank_set *set, enum gather_depth depth)
{
    struct gatherer *gatherer = malloc(sizeof *gatherer);
    if (!gatherer)
        return NULL;
    *gatherer =
        (struct gatherer){.sink = {.write = write_events, .end = end_stream, .ranks = take_reduced},
                          .set = set,
                          .depth = depth,

                          .stacks = {.entry_size = sizeof(struct stacked_span)}};
    steps_init(&gatherer->steps);
    return gatherer;
}

void gatherer_destroy(struct gatherer *gatherer)
{
    if (!gatherer)
        return;
    free_batch(&gatherer->own);
    free_batch(&gatherer->foreign);
    steps_free(&gatherer->steps);
    span_stacks_free(&gatherer->stacks);
    free(gatherer->names);
    free(gatherer->tracks);
    free(gatherer);
}

struct sink *gatherer_sink(struct gatherer *gatherer)
{
    return &gatherer->sink;
}

bool gatherer_finish(struct gatherer *gatherer, struct error *error)
{
    finish_batch(gatherer, &gatherer->foreign);
    if (gatherer->has_failed)
        return error_set(error, "%s", gatherer->error.text);
    return !gatherer->set->out_of_memory || error_no_memory(error);
}
