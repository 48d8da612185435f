#include "cli/divided.h"

#include <stdlib.h>

#include "analysis/rank_stats.h"
#include "analysis/ranks/encoding.h"
#include "analysis/ranks/gather.h"

/* NULL if there is no sink or no memory. */
static struct trace_piece *piece_with(struct sink *sink)
{
    struct trace_piece *piece = sink ? calloc(1, sizeof *piece) : NULL;
    if (piece)
        piece->sink = sink;
    return piece;
}

/* ---- Statistics by name ---- */

static struct trace_piece *open_stats(const char *path)
{
    (void)path;
    struct stats *stats = stats_create();
    struct trace_piece *piece = piece_with(stats ? stats_sink(stats) : NULL);
    if (!piece)
        stats_destroy(stats);
    return piece;
}

/* Statistics that lack memory say so themselves. */
static bool join_stats(void *whole, struct trace_piece *piece, struct error *error)
{
    (void)error;
    stats_merge(whole, CONTAINER_OF(piece->sink, struct stats, sink));
    return true;
}

static void destroy_stats(struct trace_piece *piece)
{
    stats_destroy(CONTAINER_OF(piece->sink, struct stats, sink));
    free(piece);
}

const struct divided_analysis divided_stats = {
    .open = open_stats, .join = join_stats, .destroy = destroy_stats};

/* ---- Statistics by rank ---- */

static struct trace_piece *open_rank_stats(const char *path)
{
    (void)path;
    struct rank_stats *stats = rank_stats_create();
    struct trace_piece *piece = piece_with(stats ? &stats->sink : NULL);
    if (!piece)
        rank_stats_destroy(stats);
    return piece;
}

static bool join_rank_stats(void *whole, struct trace_piece *piece, struct error *error)
{
    (void)error;
    rank_stats_merge(whole, CONTAINER_OF(piece->sink, struct rank_stats, sink));
    return true;
}

static void destroy_rank_stats(struct trace_piece *piece)
{
    rank_stats_destroy(CONTAINER_OF(piece->sink, struct rank_stats, sink));
    free(piece);
}

const struct divided_analysis divided_rank_stats = {
    .open = open_rank_stats, .join = join_rank_stats, .destroy = destroy_rank_stats};

/* ---- Collectives ---- */

struct ranks_piece {
    struct trace_piece piece;
    struct rank_set set;
    struct gatherer *gatherer;
    struct buffer encoded;
};

static void destroy_ranks(struct trace_piece *piece)
{
    struct ranks_piece *own = CONTAINER_OF(piece, struct ranks_piece, piece);
    gatherer_destroy(own->gatherer);
    rank_set_free(&own->set);
    buffer_free(&own->encoded);
    free(own);
}

static struct trace_piece *open_ranks(const char *path)
{
    (void)path;
    struct ranks_piece *own = calloc(1, sizeof *own);
    if (!own)
        return NULL;
    rank_set_init(&own->set);
    if (!(own->gatherer = gatherer_create(&own->set, GATHER_ALL))) {
        destroy_ranks(&own->piece);
        return NULL;
    }
    own->piece.sink = gatherer_sink(own->gatherer);
    return &own->piece;
}

/* It goes the way of a reduced file, so that the two cannot differ. */
static bool finish_ranks(struct trace_piece *piece, struct error *error)
{
    struct ranks_piece *own = CONTAINER_OF(piece, struct ranks_piece, piece);
    if (!gatherer_finish(own->gatherer, error))
        return false;
    rank_set_drain(&own->set, &own->encoded);
    return !own->encoded.failed || error_no_memory(error);
}

static bool join_ranks(void *whole, struct trace_piece *piece, struct error *error)
{
    const struct buffer *encoded = &CONTAINER_OF(piece, struct ranks_piece, piece)->encoded;
    return !encoded->size || rank_set_merge(whole, cursor_over(encoded->data, encoded->size)) ||
           error_no_memory(error);
}

/* A job that died leaves files that are empty or absent, and is when the answer is most wanted. */
const struct divided_analysis divided_ranks = {.open = open_ranks,
                                               .finish = finish_ranks,
                                               .join = join_ranks,
                                               .destroy = destroy_ranks,
                                               .keeps_ranks_whole = true,
                                               .leaves_out_unreadable = true};
