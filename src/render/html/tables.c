/* The sections that are tables: spans, layers and counters. */
#include <stdlib.h>

#include "render/html/writer.h"

/* A row that may be shown. Those that lead by either measure are. */
struct candidate {
    const void *source;
    int64_t measures[2];
    size_t place;
    size_t rank; /* its better one */
};

struct table {
    const char *noun;
    const char *columns; /* JSON: after the name's, a title and a unit for each */
    size_t max_rows;
    size_t names_max_bytes; /* it stops when the page's names take this much */
    const char *kept;       /* which rows those are */
    const char *command;    /* which prints all */

    /* Its source is NULL if it has nothing to show. */
    struct candidate (*candidate_at)(const struct page_content *content, size_t place);
    void (*put_cells)(struct page_writer *page, const void *source);
};

static int compare_measures(const void *left, const void *right, void *which)
{
    const struct candidate *a = left, *b = right;
    size_t measure = *(const size_t *)which;
    int order = COMPARE(b->measures[measure], a->measures[measure]);
    return order ? order : COMPARE(a->place, b->place);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->place, b->place);
}

static void order_by_better_rank(struct candidate *candidates, size_t count)
{
    for (size_t measure = 0; measure < COUNT_OF(candidates->measures); measure++) {
        qsort_r(candidates, count, sizeof *candidates, compare_measures, &measure);
        for (size_t i = 0; i < count; i++)
            candidates[i].rank = measure ? MIN(candidates[i].rank, i) : i;
    }
    qsort(candidates, count, sizeof *candidates, compare_ranks);
}

static void put_table(struct page_writer *page, const struct table *table, size_t place_count)
{
    struct candidate *candidates = calloc(place_count, sizeof *candidates);
    page->data.failed |= !candidates;
    if (!candidates)
        return;
    size_t count = 0, shown = 0;
    for (size_t place = 0; place < place_count; place++) {
        candidates[count] = table->candidate_at(page->content, place);
        candidates[count].place = place;
        count += candidates[count].source != NULL;
    }
    order_by_better_rank(candidates, count);

    buffer_printf(&page->data, "\"columns\":%s", table->columns);
    data_text(page, "noun", table->noun);
    data_open(page, "rows", '[');
    for (; shown < MIN(count, table->max_rows) && page->names.size < table->names_max_bytes;
         shown++) {
        data_open(page, NULL, '[');
        table->put_cells(page, candidates[shown].source);
        data_close(page, ']');
    }
    data_close(page, ']');
    if (shown < count)
        page_note(page, "This page holds %s of %s, %s. <code>%s</code> prints them all.",
                  format_count((int64_t)shown).text, html_counted((int64_t)count, table->noun).text,
                  table->kept, table->command);
    free(candidates);
}

static void put_integers(struct page_writer *page, const int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        data_integer(page, NULL, values[i]);
}

/* ---- Spans ---- */

static struct candidate spans_at(const struct page_content *content, size_t place)
{
    const struct stats_row *row = content->stats->rows[place];
    if (!row->spans.count)
        return (struct candidate){0};
    if (kind_is_period(span_kind_of(row))) /* torch.profiler has a name for each step */
        return (struct candidate){.source = row};
    return (struct candidate){row, .measures = {row->spans.self_ns, row->spans.total_ns}};
}

static void put_span_cells(struct page_writer *page, const void *source)
{
    const struct stats_row *row = source;
    const struct span_stats *spans = &row->spans;
    const int64_t values[] = {spans->self_ns,
                              spans->total_ns,
                              spans->count,
                              span_stats_mean_ns(spans),
                              span_stats_percentile_ns(spans, 50),
                              span_stats_percentile_ns(spans, 99),
                              spans->max_ns};
    data_name(page, row);
    put_integers(page, values, COUNT_OF(values));
}

static bool has_spans(const struct page_writer *page)
{
    return page->time_use.span_count > 0;
}

static void put_spans(struct page_writer *page)
{
    static const struct table table = {
        .noun = "name",
        .columns = "[[\"Self\",\"ns\"],[\"Total\",\"ns\"],[\"Count\",\"number\"],[\"Mean\",\"ns\"],"
                   "[\"p50\",\"ns\"],[\"p99\",\"ns\"],[\"Max\",\"ns\"]]",
        .max_rows = PAGE_MAX_SPAN_ROWS,
        .names_max_bytes = NAMES_MAX_BYTES / 2,
        .kept = "those with the most self or total time",
        .command = "opscope stats",
        .candidate_at = spans_at,
        .put_cells = put_span_cells};
    put_table(page, &table, page->content->stats->row_count);
}

const struct page_section spans_section = {
    .id = "spans",
    .title = "Spans",
    .view = "table",
    .caption = "Self time is a span\u2019s time less that of the spans nested in it. Steps, and "
               "spans that sum up others, are listed last.",
    .hint = "No span finished. <code>opscope doctor</code> says what can be recorded here.",
    .has_data = has_spans,
    .put = put_spans};

/* ---- Layers ---- */

static struct candidate layer_at(const struct page_content *content, size_t place)
{
    const struct layer *layer = content->layers->layers[place];
    const struct layer_figures *figures = &layer->figures[IN_WHOLE_TRACE];
    return (struct candidate){
        layer, .measures = {layer_time_ns(figures->own), layer_time_ns(figures->total)}};
}

static void put_layer_cells(struct page_writer *page, const void *source)
{
    const struct layer *layer = source;
    const struct layer_figures *figures = &layer->figures[IN_WHOLE_TRACE];
    const int64_t values[] = {layer_time_ns(figures->own),
                              layer_time_ns(figures->total),
                              figures->calls,
                              figures->total[LAYER_FORWARD_NS],
                              figures->total[LAYER_BACKWARD_NS],
                              figures->total[LAYER_ALLOCATED_BYTES]};
    data_name(page, layer->row);
    put_integers(page, values, COUNT_OF(values));
}

static bool has_layers(const struct page_writer *page)
{
    return page->content->layers->count > 0;
}

static void put_layers(struct page_writer *page)
{
    static const struct table table = {
        .noun = "layer",
        .columns = "[[\"Self\",\"ns\"],[\"Total\",\"ns\"],[\"Calls\",\"number\"],"
                   "[\"Forward\",\"ns\"],[\"Backward\",\"ns\"],[\"Allocated\",\"bytes\"]]",
        .max_rows = PAGE_MAX_LAYER_ROWS,
        .names_max_bytes = NAMES_MAX_BYTES - NAMES_MAX_BYTES / 3,
        .kept = "those with the most self or total time",
        .command = "opscope stats --by layer",
        .candidate_at = layer_at,
        .put_cells = put_layer_cells};
    put_table(page, &table, page->content->layers->count);
}

const struct page_section layers_section = {
    .id = "layers",
    .title = "Layers",
    .view = "table",
    .caption =
        "Sums over the whole trace. A layer\u2019s self time takes in its operators, but not "
        "the layers within it.",
    .hint = "Record with <code>opscope run --set profile_layers=true</code>.",
    .has_data = has_layers,
    .put = put_layers};

/* ---- Counters ---- */

static struct candidate counter_at(const struct page_content *content, size_t place)
{
    const struct stats_row *row = content->stats->rows[place];
    if (!row->counter || strcmp(row->category, CATEGORY_MEMORY) == 0)
        return (struct candidate){0};
    return (struct candidate){row, .measures = {row->counter->count, row->counter->count}};
}

static void put_counter_cells(struct page_writer *page, const void *source)
{
    const struct stats_row *row = source;
    data_name(page, row);
    data_integer(page, NULL, row->counter->count);
    data_number(page, row->counter->last);
    data_number(page, row->counter->min);
    data_number(page, counter_stats_mean(row->counter));
    data_number(page, row->counter->max);
}

static bool has_counters(const struct page_writer *page)
{
    for (size_t i = 0; i < page->content->stats->row_count; i++)
        if (counter_at(page->content, i).source)
            return true;
    return false;
}

static void put_counters(struct page_writer *page)
{
    static const struct table table = {
        .noun = "counter",
        .columns = "[[\"Samples\",\"number\"],[\"Last\",\"number\"],[\"Min\",\"number\"],"
                   "[\"Mean\",\"number\"],[\"Max\",\"number\"]]",
        .max_rows = PAGE_MAX_COUNTER_ROWS,
        .names_max_bytes = NAMES_MAX_BYTES - sizeof(struct markup),
        .kept = "those with the most samples",
        .command = "opscope stats",
        .candidate_at = counter_at,
        .put_cells = put_counter_cells};
    put_table(page, &table, page->content->stats->row_count);
}

const struct page_section counters_section = {.id = "counters",
                                              .title = "Counters",
                                              .view = "table",
                                              .caption = "Every counter but those of memory.",
                                              .has_data = has_counters,
                                              .put = put_counters};
