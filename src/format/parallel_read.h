/* Reads traces in pieces on several threads, for an analysis whose results can be joined. A piece
 * is a JSON file, or a stream of the .ops files, wherever its blocks lie. Pieces are joined, and
 * their warnings given, in the same order however many threads there are. */
#pragma once

#include "base/error.h"
#include "event/sink.h"
#include "format/trace_folder.h"

/* One piece's share of an analysis. The analysis puts it at the start of a struct of its own. */
struct trace_piece {
    struct sink *sink;

    /* May be NULL. It gets each stream too, and has ended it by the time that `sink` does. Unlike
     * a fork's branch, each is offered the summaries that it takes. */
    struct sink *prior_sink;
};

struct divided_analysis {
    /* On any thread. `path` is NULL for streams of .ops files. NULL if there is no memory. */
    struct trace_piece *(*open)(const char *path);

    /* On the same thread, after the piece's last stream. May be NULL. */
    bool (*finish)(struct trace_piece *piece, struct error *error);

    /* On the caller's thread, in order. */
    bool (*join)(void *whole, struct trace_piece *piece, struct error *error);
    void (*destroy)(struct trace_piece *piece);

    bool keeps_ranks_whole; /* a rank's streams in .ops files are one piece */

    /* A file that cannot be read costs a warning and counts as damage, unless none can be. */
    bool leaves_out_unreadable;
};

/* `files` is from trace_paths_expand(). It stays within 256 descriptors and 1 GiB. */
bool parallel_read(const struct path_list *files, const struct divided_analysis *analysis,
                   void *whole, struct error *error);
