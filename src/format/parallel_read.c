/* First the files, of which JSON is read and .ops only indexed; then the streams in that index. */
#include "format/parallel_read.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "event/fork.h"
#include "event/stream.h"
#include "format/ops/ops_reader.h"
#include "format/trace_read.h"

/* A thread that reads JSON sorts some 64 MiB in memory, and malloc reserves as much again. */
enum { MOST_THREADS = 8, ADDRESSES_A_THREAD = 256 * MIB, DESCRIPTORS_A_THREAD = 32 };

struct planned_stream {
    struct ops_stream stream;
    size_t leader; /* where the first stream of its piece starts */
};

struct plan {
    const struct path_list *files;
    const struct divided_analysis *analysis;
    void *whole;
    struct error *error;
    size_t left_out;

    struct trace_reading reading;
    struct planned_stream *streams; /* by piece */
    size_t stream_count;
    size_t *piece_starts; /* in those, and then their end */
    size_t piece_count;
    size_t first_trimmed; /* the stream that is to tell of keep_last's deletions */
};

struct outcome {
    struct trace_piece *piece;
    struct trace_reading reading; /* of a file */
    bool ok;
    struct error error;
};

static unsigned within_limit(unsigned threads, int resource, rlim_t each)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return threads;
    return (unsigned)MIN(threads, limit.rlim_cur / each);
}

static unsigned count_threads(void)
{
    cpu_set_t cores;
    /* It fails where there are more cores than the set has room for. */
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MOST_THREADS;
    unsigned threads =
        within_limit((unsigned)MIN(count, MOST_THREADS), RLIMIT_NOFILE, DESCRIPTORS_A_THREAD);
    return within_limit(within_limit(threads, RLIMIT_AS, ADDRESSES_A_THREAD), RLIMIT_DATA,
                        ADDRESSES_A_THREAD);
}

/* ---- Pieces ---- */

static struct outcome *open_piece(const struct plan *plan, const char *path)
{
    struct outcome *outcome = calloc(1, sizeof *outcome);
    if (outcome && (outcome->piece = plan->analysis->open(path)))
        return outcome;
    free(outcome);
    return NULL;
}

static struct sink *both_sinks(const struct trace_piece *piece, struct fork *fork)
{
    if (!piece->prior_sink)
        return piece->sink;
    fork_init(fork, piece->prior_sink, piece->sink);
    return &fork->sink;
}

static struct outcome *finish_piece(const struct plan *plan, struct outcome *outcome, bool ok)
{
    outcome->ok =
        ok && (!plan->analysis->finish || plan->analysis->finish(outcome->piece, &outcome->error));
    return outcome;
}

static void discard(void *context, void *result)
{
    struct outcome *outcome = result;
    if (!outcome)
        return;
    ((const struct plan *)context)->analysis->destroy(outcome->piece);
    trace_reading_free(&outcome->reading);
    free(outcome);
}

static bool collect(void *context, size_t item, void *result)
{
    (void)item;
    struct plan *plan = context;
    struct outcome *outcome = result;
    if (!outcome)
        return error_no_memory(plan->error);
    bool ok =
        (outcome->ok || error_set(plan->error, "%s", outcome->error.text)) &&
        (trace_reading_absorb(&plan->reading, &outcome->reading) || error_no_memory(plan->error)) &&
        plan->analysis->join(plan->whole, outcome->piece, plan->error);
    discard(plan, outcome);
    return ok;
}

/* An empty stream says that something is lost. */
static bool join_damage(struct plan *plan)
{
    struct fork fork;
    struct outcome *outcome = open_piece(plan, NULL);
    if (outcome)
        finish_piece(plan, outcome,
                     stream_send_empty(both_sinks(outcome->piece, &fork), 0, true) ||
                         error_no_memory(&outcome->error));
    return collect(plan, 0, outcome);
}

/* ---- Files ---- */

static void *read_file(void *context, size_t item)
{
    const struct plan *plan = context;
    const char *path = plan->files->paths[item];
    struct outcome *outcome = open_piece(plan, path);
    if (!outcome)
        return NULL;
    struct fork fork;
    return finish_piece(plan, outcome,
                        trace_reading_add(&outcome->reading, path,
                                          both_sinks(outcome->piece, &fork), &outcome->error));
}

static bool collect_file(void *context, size_t item, void *result)
{
    struct plan *plan = context;
    const struct outcome *outcome = result;
    if (!outcome || outcome->ok || !plan->analysis->leaves_out_unreadable ||
        ++plan->left_out == plan->files->count)
        return collect(plan, item, result);
    warn("left out: %s", outcome->error.text);
    discard(plan, result);
    return join_damage(plan);
}

/* ---- Streams ---- */

static int compare_streams(const void *left, const void *right)
{
    const struct planned_stream *a = left, *b = right;
    int order = COMPARE(a->leader, b->leader);
    return order ? order : COMPARE(a->stream.at, b->stream.at);
}

static void group_by_rank(struct plan *plan)
{
    struct planned_stream *streams = plan->streams;
    for (size_t i = 0; i < plan->stream_count; i++) {
        struct rank rank = ops_stream_rank(&plan->reading.index, streams[i].stream);
        streams[i].leader = rank.is_known ? rank.number : (size_t)INT32_MAX + 1 + i;
    }
    qsort(streams, plan->stream_count, sizeof *streams, compare_streams);
    for (size_t i = 0, first = 0, key = 0; i < plan->stream_count; i++) {
        first = i && streams[i].leader == key ? first : i;
        key = streams[i].leader;
        streams[i].leader = streams[first].stream.at;
    }
    qsort(streams, plan->stream_count, sizeof *streams, compare_streams);
}

static bool plan_streams(struct plan *plan)
{
    struct ops_stream stream = {0};
    size_t capacity = 0;
    while (ops_stream_next(&plan->reading.index, &stream)) {
        if (!ARRAY_RESERVE(plan->streams, capacity, plan->stream_count + 1))
            return false;
        plan->streams[plan->stream_count++] = (struct planned_stream){stream, stream.at};
    }
    if (plan->analysis->keeps_ranks_whole && plan->stream_count > 1)
        group_by_rank(plan);
    if (!(plan->piece_starts = calloc(plan->stream_count + 1, sizeof *plan->piece_starts)))
        return false;
    for (size_t i = 0; i < plan->stream_count; i++) {
        plan->piece_count += plan->streams[i].leader == plan->streams[i].stream.at;
        plan->piece_starts[plan->piece_count] = i + 1;
    }
    while (plan->first_trimmed < plan->stream_count &&
           !plan->streams[plan->first_trimmed].stream.is_trimmed)
        plan->first_trimmed++;
    return true;
}

static void *read_streams(void *context, size_t item)
{
    const struct plan *plan = context;
    struct outcome *outcome = open_piece(plan, NULL);
    if (!outcome)
        return NULL;
    const struct trace_piece *piece = outcome->piece;
    struct ops_index view = ops_index_view(&plan->reading.index);
    struct name_table names;
    name_table_init(&names);
    bool ok = true;
    for (size_t i = plan->piece_starts[item]; ok && i < plan->piece_starts[item + 1]; i++) {
        struct ops_stream stream = plan->streams[i].stream;
        view.is_quiet = true;
        ok = !piece->prior_sink ||
             ops_stream_read(&view, stream, &names, piece->prior_sink, &outcome->error);
        view.is_quiet = false;
        view.has_told_of_deletion = i != plan->first_trimmed;
        ok = ok && ops_stream_read(&view, stream, &names, piece->sink, &outcome->error);
    }
    name_table_free(&names);
    ops_index_close(&view);
    return finish_piece(plan, outcome, ok);
}

bool parallel_read(const struct path_list *files, const struct divided_analysis *analysis,
                   void *whole, struct error *error)
{
    struct plan plan = {.files = files, .analysis = analysis, .whole = whole, .error = error};
    struct ops_index *index = &plan.reading.index;
    unsigned threads = count_threads();
    struct parallel_work work = {files->count, &plan, read_file, collect_file, discard};
    /* A thread that waited on a pipe would keep another file's fault from ending the command. */
    bool ok = parallel_run(&work, trace_has_pipe(files) ? 1 : threads) &&
              ops_read_prepare(index, error) && (plan_streams(&plan) || error_no_memory(error));
    work = (struct parallel_work){plan.piece_count, &plan, read_streams, collect, discard};
    ok = ok && parallel_run(&work, threads) &&
         (!ops_has_unplaced_damage(index) || join_damage(&plan));
    progress_clear();
    trace_reading_free(&plan.reading);
    free(plan.streams);
    free(plan.piece_starts);
    return ok;
}
