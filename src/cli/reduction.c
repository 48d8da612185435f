#include "cli/reduction.h"

#include <stdlib.h>

#include "analysis/ranks/encoding.h"
#include "analysis/ranks/gather.h"
#include "analysis/stats.h"
#include "format/ops/ops_reduction.h"
#include "format/parallel_read.h"

/* Statistics and collectives have a sink each, so that they get what their own verbs would: with
 * keep_last, one has the whole run's summary and the other the events that are left. */
struct reducer {
    struct trace_piece piece;
    struct sink stats_sink;
    struct sink ranks_sink;
    struct stats *stats; /* of the stream in hand */
    struct rank_set set;
    struct gatherer *gatherer;
    uint64_t origin;

    struct ops_reduction last; /* stays open for a process of several streams */
    struct zstd_compressor *compressor;
    struct buffer blocks;
    size_t process_count;
};

struct destination {
    struct output *output;
    size_t process_count;
};

static void close_last(struct reducer *reducer)
{
    if (!reducer->last.payload.size && !reducer->last.payload.failed)
        return;
    if (!reducer->compressor)
        reducer->compressor = zstd_compressor_create();
    ops_reduction_finish(&reducer->last, reducer->compressor, &reducer->blocks);
}

/* ---- Statistics ---- */

static struct sink *stats_behind(struct sink *sink)
{
    return stats_sink(CONTAINER_OF(sink, struct reducer, stats_sink)->stats);
}

static void write_to_stats(struct sink *sink, const struct stream *stream,
                           const struct track *track, const struct event *events, size_t count)
{
    stats_behind(sink)->write(stats_behind(sink), stream, track, events, count);
}

static bool take_summary(struct sink *sink, struct cursor encoded)
{
    return stats_behind(sink)->summary(stats_behind(sink), encoded);
}

static void end_stats(struct sink *sink, const struct stream *stream)
{
    struct reducer *reducer = CONTAINER_OF(sink, struct reducer, stats_sink);
    struct buffer encoded = {0};
    close_last(reducer);
    stats_encode(reducer->stats, &encoded);
    ops_reduction_start(&reducer->last, stream, &encoded, reducer->origin++);
    buffer_free(&encoded);
    reducer->process_count += stream->from_ns <= stream->to_ns;

    struct stats *fresh = stats_create();
    reducer->blocks.failed |= !fresh;
    if (fresh) {
        stats_destroy(reducer->stats);
        reducer->stats = fresh;
    }
}

/* ---- Collectives ---- */

static struct sink *gatherer_behind(struct sink *sink)
{
    return gatherer_sink(CONTAINER_OF(sink, struct reducer, ranks_sink)->gatherer);
}

static void write_to_gatherer(struct sink *sink, const struct stream *stream,
                              const struct track *track, const struct event *events, size_t count)
{
    gatherer_behind(sink)->write(gatherer_behind(sink), stream, track, events, count);
}

static bool take_ranks(struct sink *sink, struct cursor encoded)
{
    return gatherer_behind(sink)->ranks(gatherer_behind(sink), encoded);
}

static void add_gathered(struct reducer *reducer)
{
    struct buffer encoded = {0};
    rank_set_drain(&reducer->set, &encoded);
    if (encoded.size || encoded.failed)
        ops_reduction_add_ranks(&reducer->last, &encoded);
    buffer_free(&encoded);
}

static void end_ranks(struct sink *sink, const struct stream *stream)
{
    gatherer_behind(sink)->end(gatherer_behind(sink), stream);
    add_gathered(CONTAINER_OF(sink, struct reducer, ranks_sink));
}

/* ---- Pieces ---- */

static void destroy(struct trace_piece *piece)
{
    struct reducer *reducer = CONTAINER_OF(piece, struct reducer, piece);
    stats_destroy(reducer->stats);
    gatherer_destroy(reducer->gatherer);
    rank_set_free(&reducer->set);
    zstd_compressor_destroy(reducer->compressor);
    buffer_free(&reducer->last.payload);
    buffer_free(&reducer->blocks);
    free(reducer);
}

static struct trace_piece *open_piece(const char *path)
{
    char real[PATH_MAX];
    struct reducer *reducer = malloc(sizeof *reducer);
    if (!reducer)
        return NULL;
    *reducer = (struct reducer){
        .piece = {.sink = &reducer->ranks_sink, .prior_sink = &reducer->stats_sink},
        .stats_sink = {.write = write_to_stats,
                       .end = end_stats,
                       .summary = take_summary,
                       .ignores_args = true},
        .ranks_sink = {.write = write_to_gatherer, .end = end_ranks, .ranks = take_ranks},
        .stats = stats_create(),
        .origin = hash_text(0, text_of(path && realpath(path, real) ? real : path))};
    rank_set_init(&reducer->set);
    reducer->gatherer = gatherer_create(&reducer->set, GATHER_ALL);
    if (reducer->stats && reducer->gatherer)
        return &reducer->piece;
    destroy(&reducer->piece);
    return NULL;
}

static bool finish(struct trace_piece *piece, struct error *error)
{
    struct reducer *reducer = CONTAINER_OF(piece, struct reducer, piece);
    if (!gatherer_finish(reducer->gatherer, error))
        return false;
    add_gathered(reducer);
    close_last(reducer);
    return !reducer->blocks.failed ||
           error_set(error, "out of memory, or one process has over 256 MiB of collectives");
}

static bool join(void *whole, struct trace_piece *piece, struct error *error)
{
    struct destination *to = whole;
    const struct reducer *reducer = CONTAINER_OF(piece, struct reducer, piece);
    to->process_count += reducer->process_count;
    return !reducer->blocks.size ||
           output_append(to->output, reducer->blocks.data, reducer->blocks.size, 0) ||
           error_set(error, "%s", to->output->error.text);
}

bool reduce_traces(const struct path_list *files, struct output *output, size_t *process_count,
                   struct error *error)
{
    static const struct divided_analysis reduction = {.open = open_piece,
                                                      .finish = finish,
                                                      .join = join,
                                                      .destroy = destroy,
                                                      .keeps_ranks_whole = true,
                                                      .leaves_out_unreadable = true};
    struct destination to = {.output = output};
    zstd_load();
    bool ok = parallel_read(files, &reduction, &to, error);
    *process_count = to.process_count;
    return ok;
}
