#include "analysis/rank_stats.h"

#include <stdlib.h>

#include "base/array.h"

static void free_group(struct rank_group *group)
{
    free(group->host);
    buffer_free(&group->encoded);
}

static void add_group(struct rank_stats *stats, struct rank_group group)
{
    if (group.host && !group.encoded.failed &&
        ARRAY_RESERVE(stats->groups, stats->group_capacity, stats->group_count + 1)) {
        stats->groups[stats->group_count++] = group;
    } else {
        stats->all->out_of_memory = true;
        free_group(&group);
    }
}

/* ---- The sink ---- */

/* NULL if there is no memory. */
static struct sink *sink_of_stream(struct sink *sink)
{
    struct rank_stats *stats = CONTAINER_OF(sink, struct rank_stats, sink);
    if (!stats->stream && !(stats->stream = stats_create()))
        stats->all->out_of_memory = true;
    return stats->stream ? stats_sink(stats->stream) : NULL;
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct sink *own = sink_of_stream(sink);
    if (own)
        own->write(own, stream, track, events, count);
}

static bool take_summary(struct sink *sink, struct cursor encoded)
{
    struct sink *own = sink_of_stream(sink);
    return own && own->summary(own, encoded);
}

static bool has_spans(const struct stats *stats)
{
    for (size_t i = 0; i < stats->row_count; i++)
        if (stats->rows[i]->spans.count)
            return true;
    return false;
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct rank_stats *stats = CONTAINER_OF(sink, struct rank_stats, sink);
    struct sink *own = sink_of_stream(sink);
    if (!own)
        return;
    own->end(own, stream);
    stats_merge(stats->all, stats->stream);
    if (has_spans(stats->stream)) {
        struct rank_group group = {stream->process.rank, .host = strdup(stream->process.host)};
        stats_encode(stats->stream, &group.encoded);
        add_group(stats, group);
    }
    stats_destroy(stats->stream);
    stats->stream = NULL;
}

/* ---- The whole ---- */

struct rank_stats *rank_stats_create(void)
{
    struct rank_stats *stats = calloc(1, sizeof *stats);
    if (!stats || !(stats->all = stats_create())) {
        free(stats);
        return NULL;
    }
    stats->sink = (struct sink){
        .write = write_events, .end = end_stream, .summary = take_summary, .ignores_args = true};
    return stats;
}

void rank_stats_destroy(struct rank_stats *stats)
{
    if (!stats)
        return;
    for (size_t i = 0; i < stats->group_count; i++)
        free_group(&stats->groups[i]);
    stats_destroy(stats->all);
    stats_destroy(stats->stream);
    free(stats->groups);
    free(stats->rows);
    free(stats);
}

void rank_stats_merge(struct rank_stats *into, struct rank_stats *from)
{
    stats_merge(into->all, from->all);
    for (size_t i = 0; i < from->group_count; i++)
        add_group(into, from->groups[i]);
    from->group_count = 0;
}

static int compare_ranks(struct rank a, struct rank b)
{
    return a.is_known != b.is_known ? COMPARE(b.is_known, a.is_known) : COMPARE(a.number, b.number);
}

static int compare_groups(const void *left, const void *right)
{
    const struct rank_group *a = left, *b = right;
    int order = compare_ranks(a->rank, b->rank);
    order = order ? order : COMPARE(!*a->host, !*b->host);
    return order ? order : strcmp(a->host, b->host);
}

/* Summaries merge by being put end to end. */
static void join_groups(struct rank_stats *stats)
{
    size_t kept = 1;
    qsort(stats->groups, stats->group_count, sizeof *stats->groups, compare_groups);
    for (size_t i = 1; i < stats->group_count; i++) {
        struct rank_group *last = &stats->groups[kept - 1], *group = &stats->groups[i];
        if (compare_ranks(last->rank, group->rank) != 0) {
            stats->groups[kept++] = *group;
        } else {
            buffer_append(&last->encoded, group->encoded.data, group->encoded.size);
            free_group(group);
        }
    }
    stats->group_count = kept;
}

static bool add_row(struct rank_stats *stats, struct rank_group *group, const struct stats_row *own)
{
    const struct span_stats *spans = &own->spans;
    const struct stats_row *of_all = stats_row_for(stats->all, own->category, own->name);
    if (!of_all || !ARRAY_RESERVE(stats->rows, stats->row_capacity, stats->row_count + 1))
        return false;
    stats->rows[stats->row_count++] =
        (struct rank_stats_row){.group = group,
                                .of_all = of_all,
                                .count = spans->count,
                                .total_ns = spans->total_ns,
                                .self_ns = spans->self_ns,
                                .mean_ns = span_stats_mean_ns(spans),
                                .min_ns = spans->min_ns,
                                .max_ns = spans->max_ns,
                                .p50_ns = span_stats_percentile_ns(spans, 50),
                                .p99_ns = span_stats_percentile_ns(spans, 99)};
    saturating_add(&group->self_ns, spans->self_ns);
    return true;
}

static bool add_rows(struct rank_stats *stats, struct rank_group *group)
{
    struct stats *own = stats_create();
    bool ok = own && !group->encoded.failed &&
              stats_decode(own, cursor_over(group->encoded.data, group->encoded.size));
    for (size_t i = 0; ok && i < own->row_count; i++)
        ok = !own->rows[i]->spans.count || add_row(stats, group, own->rows[i]);
    ok = ok && !own->out_of_memory;
    stats_destroy(own);
    buffer_free(&group->encoded);
    return ok;
}

void rank_stats_finish(struct rank_stats *stats)
{
    if (stats->group_count)
        join_groups(stats);
    for (size_t i = 0; i < stats->group_count; i++)
        stats->all->out_of_memory |= !add_rows(stats, &stats->groups[i]);
}
