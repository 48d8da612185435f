#include "analysis/ranks/collectives.h"

#include <stdlib.h>

#include "base/array.h"

void rank_set_init(struct rank_set *set)
{
    *set = (struct rank_set){0};
    name_table_init(&set->names);
}

void rank_process_free(struct rank_process *process)
{
    free(process->collectives);
    free(process->steps);
    buffer_free(&process->activities);
    *process = (struct rank_process){0};
}

static void *shrunk(void *items, size_t size)
{
    void *smaller = size ? realloc(items, size) : NULL;
    return smaller ? smaller : items;
}

void rank_process_shrink(struct rank_process *process)
{
    process->collectives =
        shrunk(process->collectives, process->collective_count * sizeof *process->collectives);
    process->activities.data = shrunk(process->activities.data, process->activities.size);
    process->activities.capacity = process->activities.size;
}

void rank_set_free(struct rank_set *set)
{
    for (size_t i = 0; i < set->process_count; i++)
        rank_process_free(&set->processes[i]);
    free(set->processes);
    name_table_free(&set->names);
}

void rank_set_add(struct rank_set *set, struct rank_process *process)
{
    set->out_of_memory |=
        process->activities.failed ||
        !ARRAY_RESERVE(set->processes, set->process_capacity, set->process_count + 1);
    if (set->out_of_memory)
        rank_process_free(process);
    else
        set->processes[set->process_count++] = *process;
    *process = (struct rank_process){0};
}

uint32_t rank_set_name(struct rank_set *set, struct text category, struct text name)
{
    uint32_t number =
        name_table_intern(&set->names, (struct name_key){category, name, text_of(""), false});
    set->out_of_memory |= number == NO_NAME;
    return number;
}

int rank_set_compare_names(const struct rank_set *set, uint32_t a, uint32_t b)
{
    const struct name *names = set->names.names;
    int order = a == b ? 0 : strcmp(names[a].name, names[b].name);
    return order || a == b ? order : strcmp(names[a].category, names[b].category);
}

static int compare_processes(const void *left, const void *right, void *set)
{
    const struct rank_process *a = left, *b = right;
    int order = COMPARE(a->rank.number, b->rank.number);
    order = order ? order : COMPARE(a->recorded.from_ns, b->recorded.from_ns);
    order = order ? order : COMPARE(b->recorded.to_ns, a->recorded.to_ns);
    order = order ? order : COMPARE(a->pid, b->pid);
    return order ? order : rank_set_compare_names(set, a->host, b->host);
}

void rank_set_sort(struct rank_set *set)
{
    if (set->process_count)
        qsort_r(set->processes, set->process_count, sizeof *set->processes, compare_processes, set);
}

void rank_process_retime(struct rank_process *process, int64_t (*map)(void *context, int64_t ns),
                         void *context)
{
    struct window *recorded = &process->recorded;
    *recorded = (struct window){map(context, recorded->from_ns), map(context, recorded->to_ns)};
    for (size_t i = 0; i < process->collective_count; i++) {
        struct collective *each = &process->collectives[i];
        each->enter_ns = map(context, each->enter_ns);
        each->exit_ns = map(context, each->exit_ns);
        each->idle =
            (struct window){map(context, each->idle.from_ns), map(context, each->idle.to_ns)};
    }
    if (process->step_count)
        process->first_step_ns = map(context, process->first_step_ns);
    for (size_t i = 0; i < process->step_count; i++)
        process->steps[i].end_ns = map(context, process->steps[i].end_ns);
}

/* Which way a rank passes data in a collective with a root: 1 if out, -1 if in, 0 if not known. */
static int flow_of(const struct collective *collective, uint32_t rank)
{
    uint8_t kind = collective->kind;
    if (kind < COLLECTIVE_BROADCAST || kind > COLLECTIVE_GATHER || !collective->bytes ||
        collective->peer == NO_PEER)
        return 0;
    bool is_from_root = kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_SCATTER;
    return is_from_root == ((uint32_t)collective->peer == rank) ? 1 : -1;
}

bool collective_is_needed(const struct collective *collective, uint32_t rank)
{
    return collective_needs_all(collective) || collective->kind == COLLECTIVE_SEND ||
           flow_of(collective, rank) > 0;
}

bool collective_needs_others(const struct collective *collective, uint32_t rank)
{
    return collective_needs_all(collective) || collective->kind == COLLECTIVE_RECEIVE ||
           flow_of(collective, rank) < 0;
}

bool members_include(const char *members, uint32_t rank)
{
    if (!*members)
        return true;
    for (char *at = (char *)members;; at++) {
        uint64_t first = strtoull(at, &at, 10);
        uint64_t last = *at == '-' ? strtoull(at + 1, &at, 10) : first;
        uint64_t stride = *at == ':' ? strtoull(at + 1, &at, 10) : 1;
        if (first <= rank && rank <= last && (rank - first) % MAX(stride, 1) == 0)
            return true;
        if (*at != ',')
            return false;
    }
}
