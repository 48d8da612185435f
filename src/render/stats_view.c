#include "render/stats_view.h"

#include <stdlib.h>

int64_t entry_count_of(const struct entry *entry)
{
    if (entry->kind == ENTRY_SPANS)
        return entry->row->spans.count;
    return entry->kind == ENTRY_COUNTER ? entry->row->counter->count : entry->row->marker_count;
}

static long double span_value(const struct span_stats *spans, enum sort_key key)
{
    switch (key) {
    case SORT_SELF:
        return spans->self_ns;
    case SORT_AVG:
        return (long double)spans->total_ns / spans->count;
    case SORT_MIN:
        return spans->min_ns;
    case SORT_MAX:
        return spans->max_ns;
    case SORT_P50:
        return span_stats_percentile_ns(spans, 50);
    case SORT_P99:
        return span_stats_percentile_ns(spans, 99);
    default:
        return spans->total_ns;
    }
}

static struct number counter_value(const struct counter_stats *counter, enum sort_key key)
{
    switch (key) {
    case SORT_AVG:
    case SORT_P50:
        return counter_stats_mean(counter);
    case SORT_MIN:
        return counter->min;
    case SORT_MAX:
    case SORT_P99:
        return counter->max;
    default:
        return counter->last;
    }
}

long double entry_value(const struct entry *entry, enum sort_key key)
{
    if (key == SORT_COUNT || entry->kind == ENTRY_MARKERS)
        return entry_count_of(entry);
    if (entry->kind == ENTRY_SPANS)
        return span_value(&entry->row->spans, key);
    return number_value(counter_value(entry->row->counter, key));
}

int stats_view_compare(const struct stats_view *view, const struct entry *a, const struct entry *b)
{
    const struct entry *first = view->ascending ? a : b, *second = view->ascending ? b : a;
    if (view->sort_key == SORT_NAME)
        return strcmp(first->row->name, second->row->name);
    return COMPARE(first->sort_value, second->sort_value);
}

void stats_view_sort(struct stats_view *view, int (*compare)(const void *, const void *, void *))
{
    qsort_r(view->entries, view->entry_count, sizeof *view->entries, compare, view);
}

static int compare_entries(const void *left, const void *right, void *view)
{
    const struct entry *a = left, *b = right;
    int order = COMPARE(a->kind, b->kind);
    order = order ? order : stats_view_compare(view, a, b);
    order = order ? order : strcmp(a->row->category, b->row->category);
    return order ? order : strcmp(a->row->name, b->row->name);
}

static int compare_threads(const void *left, const void *right)
{
    const struct unfinished_thread *a = *(const struct unfinished_thread *const *)left;
    const struct unfinished_thread *b = *(const struct unfinished_thread *const *)right;
    int order = strcmp(a->host, b->host);
    order = order ? order : COMPARE(a->pid, b->pid);
    order = order ? order : COMPARE(a->tid, b->tid);
    return order ? order : COMPARE(a->spans[0].start_ns, b->spans[0].start_ns);
}

static void add_entry(struct stats_view *view, const struct stats_row *row, enum entry_kind kind)
{
    struct entry entry = {.row = row, .kind = kind};
    entry.sort_value = entry_value(&entry, view->sort_key);
    view->entries[view->entry_count++] = entry;
}

bool stats_view_build(struct stats_view *view)
{
    const struct stats *stats = view->stats;
    view->entries = calloc(stats->row_count * 3 + 1, sizeof *view->entries);
    view->threads = calloc(stats->unfinished_count + 1, sizeof(struct unfinished_thread *));
    if (!view->entries || !view->threads)
        return false;

    for (size_t i = 0; i < stats->row_count; i++) {
        const struct stats_row *row = stats->rows[i];
        if (row->spans.count)
            add_entry(view, row, ENTRY_SPANS);
        if (row->counter)
            add_entry(view, row, ENTRY_COUNTER);
        if (row->marker_count)
            add_entry(view, row, ENTRY_MARKERS);
    }
    stats_view_sort(view, compare_entries);

    for (size_t i = 0; i < stats->unfinished_count; i++) {
        if (stats->unfinished[i].span_count)
            view->threads[view->thread_count++] = &stats->unfinished[i];
        view->unfinished_count += stats->unfinished[i].span_count;
    }
    qsort(view->threads, view->thread_count, sizeof(struct unfinished_thread *), compare_threads);
    return true;
}

void stats_view_keep_top(struct stats_view *view)
{
    size_t kept = 0, seen[ENTRY_MARKERS + 1] = {0};
    for (size_t i = 0; i < view->entry_count; i++)
        if (seen[view->entries[i].kind]++ < view->top)
            view->entries[kept++] = view->entries[i];
    view->entry_count = kept;
    view->row_count = MIN(view->row_count, view->top);
}

void stats_view_free(struct stats_view *view)
{
    free(view->entries);
    free(view->threads);
    free(view->rows);
}
