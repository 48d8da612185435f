#include "analysis/why/graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Unlike base/array.h it leaves spare room untouched, which for these arrays can be a gigabyte. */
uint32_t graph_grow(struct graph *graph, void *array, size_t *count, size_t *capacity, size_t size)
{
    char *entries;
    memcpy(&entries, array, sizeof entries);
    if (*count == *capacity) {
        size_t wanted = MAX(*capacity * 2, 16);
        entries = wanted <= UINT32_MAX ? reallocarray(entries, wanted, size) : NULL;
        if (!entries) {
            graph->out_of_memory = true;
            return 0;
        }
        memcpy(array, &entries, sizeof entries);
        *capacity = wanted;
    }
    memset(entries + *count * size, 0, size);
    return (uint32_t)(*count)++;
}

bool graph_init(struct graph *graph)
{
    *graph = (struct graph){.interval = {INT64_MAX, 0}};
    name_table_init(&graph->names);
    graph_label(graph, text_of(""));
    graph_add_item(graph);
    GRAPH_ADD(graph, graph->edges, graph->edge_count, graph->edge_capacity);
    GRAPH_ADD(graph, graph->workers, graph->worker_count, graph->worker_capacity);
    GRAPH_ADD(graph, graph->groups, graph->group_count, graph->group_capacity);
    GRAPH_ADD(graph, graph->gaps, graph->gap_count, graph->gap_capacity);
    GRAPH_ADD(graph, graph->busy_rows, graph->busy_row_count, graph->busy_row_capacity);
    GRAPH_ADD(graph, graph->processes, graph->process_count, graph->process_capacity);
    GRAPH_ADD(graph, graph->children, graph->child_count, graph->child_capacity);
    return !graph->out_of_memory;
}

void graph_free(struct graph *graph)
{
    name_table_free(&graph->names);
    hash_index_free(&graph->group_index);
    free(graph->items);
    free(graph->edges);
    free(graph->workers);
    free(graph->groups);
    free(graph->gaps);
    free(graph->busy_rows);
    free(graph->processes);
    free(graph->children);
}

uint32_t graph_add_item(struct graph *graph)
{
    return GRAPH_ADD(graph, graph->items, graph->item_count, graph->item_capacity);
}

uint32_t graph_name(struct graph *graph, struct text category, struct text name)
{
    uint32_t found =
        name_table_intern(&graph->names, (struct name_key){category, name, text_of(""), false});
    graph->out_of_memory |= found == NO_NAME;
    return found == NO_NAME ? 0 : found;
}

uint32_t graph_label(struct graph *graph, struct text text)
{
    return graph_name(graph, text_of(""), text);
}

/* A job that was handed to another process's main thread is better placed by that process. Every
 * rank has threads of the same names. */
uint32_t graph_runner_label(struct graph *graph, const struct item *job)
{
    const struct worker *worker = &graph->workers[job->worker];
    const struct graph_process *process = &graph->processes[worker->process];
    bool is_process = worker->process != job->process && worker->tid == process->pid;
    uint32_t label =
        is_process && process->label && !worker->is_device ? process->label : worker->label;
    if (!label || !rank_has_company(process->rank))
        return label;
    char text[256];
    snprintf(text, sizeof text, "%.200s of rank %" PRIu32, graph_text(graph, label),
             process->rank.number);
    return graph_label(graph, text_of(text));
}

uint32_t graph_group(struct graph *graph, enum group_kind kind, uint32_t process, uint32_t label)
{
    uint64_t hash = hash_mix(hash_mix(0, kind), (uint64_t)process << 32 | label);
    struct hash_search search = hash_search_for(hash);
    uint32_t at;
    while (hash_index_next(&graph->group_index, &search, &at)) {
        const struct group *group = &graph->groups[at];
        if (group->kind == kind && group->process == process && group->label == label)
            return at;
    }
    at = GRAPH_ADD(graph, graph->groups, graph->group_count, graph->group_capacity);
    graph->groups[at] = (struct group){kind, process, label, false};
    graph->out_of_memory |= !hash_index_add(&graph->group_index, hash, at);
    return at;
}

void graph_add_edge(struct graph *graph, uint32_t item, uint32_t after)
{
    uint32_t at = GRAPH_ADD(graph, graph->edges, graph->edge_count, graph->edge_capacity);
    graph->edges[at] = (struct edge){item, after};
}

void graph_await_group(struct graph *graph, uint32_t wait, enum group_kind kind, uint32_t label)
{
    uint32_t group = graph_group(graph, kind, graph->items[wait].process, label);
    graph->groups[group].is_awaited = true;
    graph->items[wait].queue = group;
}

const uint32_t *graph_child_before(const struct graph *graph, const struct item *item,
                                   int64_t time_ns)
{
    const uint32_t *children = graph->children + item->first_child;
    size_t low = 0, high = item->child_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (graph->items[children[middle]].start_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &children[low - 1] : NULL;
}
