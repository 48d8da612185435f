#include "analysis/findings.h"

enum { IDLE_DIVISOR = 10 };

static void consider(struct leaders *leaders, const struct stats_row *row)
{
    leaders->name_count++;
    saturating_add(&leaders->self_ns, row->spans.self_ns);
    for (size_t i = 0; row && i < LEADER_COUNT; i++) {
        const struct stats_row *held = leaders->rows[i];
        if (row->spans.self_ns > (held ? held->spans.self_ns : 0)) {
            leaders->rows[i] = row;
            row = held;
        }
    }
}

/* MXNet returns at once from an operator, and blocks in these while its engine runs it. */
static bool waits_for_engine(const struct stats_row *row, enum span_kind kind)
{
    static const char *const names[] = {"MXNDArrayWaitAll", "MXNDArrayWaitToRead",
                                        "MXNDArrayWaitToWrite", "MXNDArraySyncCopyToCPU",
                                        "WaitForVar"};
    for (size_t i = 0; (kind == KIND_RUNTIME || kind == KIND_OPERATOR) && i < COUNT_OF(names); i++)
        if (strcmp(row->name, names[i]) == 0)
            return true;
    return false;
}

/* Some names, such as a copy's, block in only a few of their calls. */
static bool waits_for_jobs(const struct stats_row *row, const struct why_report *why)
{
    for (size_t i = 0; why && i < why->wait_count; i++) {
        const struct why_wait *wait = &why->waits[i];
        if (strcmp(wait->name, row->name) == 0 && strcmp(wait->category, row->category) == 0)
            return why->is_bounded || wait->total_ns > row->spans.self_ns / 2;
    }
    return false;
}

struct time_use find_time_use(const struct stats *stats, const struct why_report *why)
{
    struct time_use use = {0};
    for (size_t i = 0; i < stats->row_count; i++) {
        const struct stats_row *row = stats->rows[i];
        if (!row->spans.count)
            continue;
        saturating_add(&use.span_count, row->spans.count);
        enum span_kind kind = span_kind_of(row);
        if (waits_for_engine(row, kind) || waits_for_jobs(row, why)) {
            consider(&use.waits, row);
            continue;
        }
        if (kind == KIND_OPERATOR || kind == KIND_RUNTIME || kind == KIND_OTHER)
            consider(&use.host, row);
        else if (kind == KIND_LAYER || kind == KIND_ANNOTATION)
            consider(&use.labels, row);
        else if (kind_is_device_work(kind))
            consider(&use.device, row);
        if (kind == KIND_OPERATOR)
            consider(&use.operators, row);
        if (kind == KIND_DEVICE_COPY)
            saturating_add(&use.copy_ns, row->spans.self_ns);
    }
    return use;
}

struct slow_layer find_slow_layer(const struct layer_tree *tree)
{
    struct slow_layer slow = {0};
    for (size_t i = 0; i < tree->count; i++) {
        int64_t own_ns = layer_time_ns(tree->layers[i]->figures[IN_WHOLE_TRACE].own);
        saturating_add(&slow.all_ns, own_ns);
        if (own_ns > slow.own_ns) {
            slow.layer = tree->layers[i];
            slow.own_ns = own_ns;
        }
    }
    return slow;
}

static void add_track(struct track_use *use, const struct overview_track *track)
{
    use->count++;
    saturating_add(&use->busy_ns, track->busy_ns);
    if (!use->busiest || track->busy_ns > use->busiest->busy_ns)
        use->busiest = track;
}

struct track_use find_device_use(const struct overview *overview)
{
    struct track_use all = {0}, use = {0};
    for (size_t i = 0; i < overview->track_count; i++)
        if (overview->tracks[i]->is_device && overview->tracks[i]->busy_ns)
            add_track(&all, overview->tracks[i]);
    int64_t from_ns = INT64_MAX, to_ns = 0;
    for (size_t i = 0; all.busiest && i < overview->track_count; i++) {
        const struct overview_track *track = overview->tracks[i];
        if (track->is_device && track->busy_ns && track->process == all.busiest->process) {
            add_track(&use, track);
            from_ns = MIN(from_ns, track->activity.from_ns);
            to_ns = MAX(to_ns, track->activity.to_ns);
            use.interval_ns = to_ns - from_ns;
        }
    }
    return use;
}

struct track_use find_thread_use(const struct overview *overview)
{
    struct track_use use = {.interval_ns = MAX(overview->to_ns - overview->from_ns, 0)};
    for (size_t i = 0; i < overview->track_count; i++) {
        const struct overview_track *track = overview->tracks[i];
        if (!track->is_device && track->busy_ns) {
            add_track(&use, track);
            use.idle_count += track->busy_ns < use.interval_ns / IDLE_DIVISOR;
        }
    }
    return use;
}

enum memory_grouping find_telling_grouping(const struct memory_device *device)
{
    static const enum memory_grouping by_preference[] = {BY_LAYER, BY_OPERATOR, BY_SCOPE};
    for (size_t i = 0; i < COUNT_OF(by_preference); i++) {
        const struct memory_holders *holders = &device->holders[AT_PEAK][by_preference[i]];
        if (holders->count && holders->items[0].is_named)
            return by_preference[i];
    }
    return MEMORY_GROUPINGS;
}

struct unfinished_work find_unfinished_work(const struct stats *stats)
{
    struct unfinished_work work = {0};
    for (size_t i = 0; i < stats->unfinished_count; i++) {
        const struct unfinished_thread *thread = &stats->unfinished[i];
        if (!thread->span_count)
            continue;
        const struct unfinished_span *innermost = &thread->spans[thread->span_count - 1];
        work.span_count += (int64_t)thread->span_count;
        work.thread_count++;
        if (!work.longest || innermost->open_ns > work.longest->open_ns)
            work.longest = innermost;
    }
    return work;
}
