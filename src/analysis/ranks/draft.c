#include "analysis/ranks/draft.h"

#include <stdlib.h>

#include "analysis/ranks/from_pytorch.h"
#include "analysis/saturate.h"
#include "base/array.h"
#include "event/job.h"

struct foreign_collective {
    struct collective collective;
    int64_t correlation; /* negative unless only its launch can say what it is */
};

uint8_t draft_key_of(const char *name)
{
    const char *const more[DRAFT_KEYS - COLLECTIVE_KEYS] = {job_keys[JOB_KEY_ID],
                                                            job_keys[JOB_KEY_WAITS_FOR],
                                                            job_keys[JOB_KEY_WAITS_FOR_STREAM],
                                                            job_keys[JOB_KEY_WAITS_FOR_ALL],
                                                            "correlation",
                                                            "Collective name",
                                                            "Process Group Name",
                                                            "Process Group Ranks",
                                                            "Seq",
                                                            "In msg nelems",
                                                            "dtype"};
    uint8_t key = 0;
    while (key < DRAFT_KEYS &&
           strcmp(name,
                  key < COLLECTIVE_KEYS ? collective_keys[key] : more[key - COLLECTIVE_KEYS]) != 0)
        key++;
    return key;
}

int64_t draft_integer(const struct draft_span *span, int key, int64_t otherwise)
{
    const struct arg *arg = span->args[key];
    int64_t value = -1;
    if (arg && (arg->type == ARG_INTEGER || arg->type == ARG_BOOL))
        value = arg->integer;
    else if (arg)
        arg_spells_integer(arg, &value);
    return value >= 0 ? value : otherwise;
}

static const char *string_of(const struct draft_span *span, int key)
{
    const struct arg *arg = span->args[key];
    return arg && arg->type == ARG_STRING ? arg->string.data : "";
}

/* ---- Streams ---- */

bool draft_can_take(const struct draft *draft, const struct process *process)
{
    if (draft->stream_count == DRAFT_MAX_STREAMS || draft->set->out_of_memory ||
        draft->process.rank.number != process->rank.number ||
        strcmp(rank_set_text(draft->set, draft->process.host), process->host) != 0)
        return false;
    for (size_t i = 0; i < draft->stream_count; i++)
        if (draft->pids[i] == process->pid)
            return false;
    return true;
}

void draft_take(struct draft *draft, const struct process *process)
{
    if (!draft->stream_count)
        draft->process = (struct rank_process){
            .rank = process->rank,
            .host = rank_set_name(draft->set, text_of(""), text_of(process->host)),
            .pid = process->pid,
            .recorded = {INT64_MAX, 0},
            .last_span = NO_NAME};

    draft->pids[draft->stream_count++] = process->pid;
}

void draft_add_ending(struct draft *draft, const struct stream *stream, const struct steps *steps,
                      int64_t dropped)
{
    struct rank_process *process = &draft->process;
    process->is_damaged |= stream->damaged;
    saturating_add(&process->dropped, dropped);
    if (stream->from_ns <= stream->to_ns) {
        int64_t from_ns = MIN(MAX(stream->from_ns, stream->kept_from_ns), stream->to_ns);
        process->recorded.from_ns = MIN(process->recorded.from_ns, from_ns);
        process->recorded.to_ns = MAX(process->recorded.to_ns, stream->to_ns);
    }
    draft->set->out_of_memory |= steps->out_of_memory;
    if (process->steps || !steps->count)
        return;
    if (!(process->steps = calloc(steps->count, sizeof *process->steps))) {
        draft->set->out_of_memory = true;
        return;
    }
    process->first_step_ns = steps->items[0].start_ns;
    for (int64_t end_ns = 0; process->step_count < steps->count; process->step_count++) {
        const struct step *step = &steps->items[process->step_count];
        end_ns = MAX(end_ns, step->end_ns);
        process->steps[process->step_count] = (struct rank_step){step->number, end_ns};
    }
}

/* ---- Spans ---- */

static struct collective collective_of(const struct draft_span *span)
{
    return (struct collective){.enter_ns = span->time.from_ns,
                               .exit_ns = span->time.to_ns,
                               .idle = {span->time.to_ns, span->time.to_ns},
                               .name = span->name,
                               .peer = NO_PEER,
                               .flags = span->is_unfinished ? COLLECTIVE_UNFINISHED : 0};
}

static void add_collective(struct draft *draft, struct collective collective)
{
    struct rank_process *process = &draft->process;
    if (ARRAY_RESERVE(process->collectives, draft->collective_capacity,
                      process->collective_count + 1))
        process->collectives[process->collective_count++] = collective;
    else
        draft->set->out_of_memory = true;
}

void draft_add_own(struct draft *draft, const struct draft_span *span, bool blocks)
{
    struct collective own = collective_of(span);
    const char *kind = string_of(span, COLLECTIVE_KEY_KIND);
    while (own.kind < COLLECTIVE_OTHER && strcmp(kind, collective_kinds[own.kind]) != 0)
        own.kind++;
    struct buffer group = {0};
    const char *named = string_of(span, COLLECTIVE_KEY_GROUP);
    int64_t number = *named ? -1 : draft_integer(span, COLLECTIVE_KEY_GROUP, -1);
    if (number >= 0)
        buffer_put_decimal(&group, number);
    own.group = rank_set_name(draft->set, text_of(string_of(span, COLLECTIVE_KEY_RANKS)),
                              text_of(number >= 0 ? buffer_text(&group) : named));
    buffer_free(&group);
    own.sequence = draft_integer(span, COLLECTIVE_KEY_SEQUENCE, NO_SEQUENCE);
    own.bytes = draft_integer(span, COLLECTIVE_KEY_BYTES, UNKNOWN_BYTES);
    int64_t peer = draft_integer(span, COLLECTIVE_KEY_PEER, NO_PEER);
    own.peer = peer <= INT32_MAX ? (int32_t)peer : NO_PEER;
    own.tag = (int32_t)(draft_integer(span, COLLECTIVE_KEY_TAG, 0) & INT32_MAX);
    if (draft_integer(span, COLLECTIVE_KEY_FAILED, 0))
        own.flags |= COLLECTIVE_FAILED;
    if (blocks) {
        own.flags |= COLLECTIVE_BLOCKS;
        own.idle = span->time;
    }
    add_collective(draft, own);
}

void draft_add_pytorch(struct draft *draft, const struct draft_span *span)
{
    struct rank_set *set = draft->set;
    struct collective found = collective_of(span);
    const char *kind = string_of(span, KEY_NCCL_KIND);
    if (*kind)
        found.name = rank_set_name(set, text_of(CATEGORY_COLLECTIVE), text_of(kind));
    found.kind = (uint8_t)pytorch_kind_of(*kind ? kind : rank_set_text(set, span->name));
    found.sequence = draft_integer(span, KEY_NCCL_SEQUENCE, NO_SEQUENCE);

    int64_t elements = draft_integer(span, KEY_NCCL_ELEMENTS, 0);
    if (__builtin_mul_overflow(elements, pytorch_element_bytes(string_of(span, KEY_NCCL_DTYPE)),
                               &found.bytes) ||
        !found.bytes)
        found.bytes = UNKNOWN_BYTES;

    struct buffer members = {0};
    pytorch_put_members(&members, string_of(span, KEY_NCCL_RANKS));
    found.group = rank_set_name(set, text_of(buffer_text(&members)),
                                text_of(string_of(span, KEY_NCCL_GROUP)));
    buffer_free(&members);

    if (ARRAY_RESERVE(draft->foreign, draft->foreign_capacity, draft->foreign_count + 1))
        draft->foreign[draft->foreign_count++] = (struct foreign_collective){
            found, *kind ? -1 : draft_integer(span, KEY_CORRELATION, -1)};
    else
        set->out_of_memory = true;
}

void draft_add_launch(struct draft *draft, struct launch launch)
{
    if (ARRAY_RESERVE(draft->launches, draft->launch_capacity, draft->launch_count + 1))
        draft->launches[draft->launch_count++] = launch;
    else
        draft->set->out_of_memory = true;
}

void draft_note_last(struct draft *draft, const struct draft_span *span)
{
    struct rank_process *process = &draft->process;
    int64_t time_ns = span->is_unfinished ? span->time.from_ns : span->time.to_ns;
    if (span->is_unfinished == process->is_in_last_span ? time_ns < draft->last_span_ns
                                                        : process->is_in_last_span)
        return;
    process->last_span = span->name;
    process->is_in_last_span = span->is_unfinished;
    draft->last_span_ns = time_ns;
}

/* ---- Finishing ---- */

static int compare_launches(const void *left, const void *right)
{
    const struct launch *a = left, *b = right;
    return COMPARE(a->correlation, b->correlation);
}

static void adopt_foreign(struct draft *draft)
{
    if (draft->launches)
        qsort(draft->launches, draft->launch_count, sizeof *draft->launches, compare_launches);
    for (size_t i = 0; i < draft->foreign_count; i++) {
        struct collective found = draft->foreign[i].collective;
        struct launch key = {.correlation = draft->foreign[i].correlation};
        const struct launch *launch =
            draft->launches
                ? bsearch(&key, draft->launches, draft->launch_count, sizeof key, compare_launches)
                : NULL;
        if (launch) {
            found.name = launch->label;
            found.kind = (uint8_t)pytorch_kind_of(rank_set_text(draft->set, launch->label));
        }
        add_collective(draft, found);
    }
}

static int compare_collectives(const void *left, const void *right, void *set)
{
    const struct collective *a = left, *b = right;
    int order = COMPARE(a->enter_ns, b->enter_ns);
    order = order ? order : rank_set_compare_names(set, a->group, b->group);
    order = order ? order : COMPARE(a->sequence, b->sequence);
    return order ? order : COMPARE(a->exit_ns, b->exit_ns);
}

/* Start-up would swamp the shares, so they are of the steps, or else of the collectives. */
static struct window period_of(const struct rank_process *process)
{
    struct window period = {process->collectives[0].enter_ns, 0};
    if (process->step_count)
        period =
            (struct window){process->first_step_ns, process->steps[process->step_count - 1].end_ns};
    for (size_t i = 0; i < process->collective_count; i++)
        if (collective_is_complete(&process->collectives[i]) &&
            (!process->step_count || process->collectives[i].enter_ns <= period.to_ns))
            period.to_ns = MAX(period.to_ns, process->collectives[i].exit_ns);
    return (struct window){period.from_ns, MAX(period.from_ns, period.to_ns)};
}

bool draft_finish(struct draft *draft, bool summarises_work, struct error *error)
{
    struct rank_process *process = &draft->process;
    bool ok = true;
    /* Where the program recorded its own, the kernels are the same collectives again. */
    if (!process->collective_count && !draft->set->out_of_memory)
        adopt_foreign(draft);
    process->recorded.from_ns = MIN(process->recorded.from_ns, process->recorded.to_ns);
    if (process->collective_count && !draft->set->out_of_memory) {
        qsort_r(process->collectives, process->collective_count, sizeof *process->collectives,
                compare_collectives, draft->set);
        ok = !summarises_work ||
             work_summarise(&draft->owner, draft->set, process, period_of(process), error);
        rank_process_shrink(process);
    }
    rank_set_add(draft->set, process);
    draft_free(draft);
    return ok;
}

void draft_free(struct draft *draft)
{
    rank_process_free(&draft->process);

    free(draft->foreign);
    free(draft->launches);
}
