/* Reads the streams of indexed .ops files. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/stream.h"
#include "format/excerpt.h"
#include "format/ops/ops_index.h"

/* Sorts the index and sends each stream to `sink`. What is damaged or missing costs a warning and
 * marks its stream. A sink that takes summaries gets one in place of the blocks that it covers. */
bool ops_read(struct ops_index *index, struct sink *sink, struct error *error);

bool ops_read_excerpt(struct ops_index *index, struct excerpt excerpt, struct sink *sink,
                      struct error *error);

struct ops_stream_facts {
    uint64_t id;
    struct process process;
    struct correction clock;
    uint64_t next_clock_sequence;
    bool is_only_reduced; /* its events are not here */
};

typedef bool ops_stream_taker(void *context, const struct ops_stream_facts *facts);

/* Sorts the index, and decodes no events. It stops, and fails, if `take` does. */
bool ops_list_streams(struct ops_index *index, ops_stream_taker *take, void *context);

/* ---- The same, a stream at a time ---- */

/* One stream's blocks in the sorted index. */
struct ops_stream {
    size_t at;
    size_t end;
    bool is_trimmed; /* keep_last has deleted its start */
};

/* Sorts the index, and fails if its blocks need a library that is missing. */
bool ops_read_prepare(struct ops_index *index, struct error *error);

/* Moves on from `stream`, which is all zero before the first. It reads nothing. */
bool ops_stream_next(const struct ops_index *index, struct ops_stream *stream);

/* As its last block has it. It warns of nothing. */
struct rank ops_stream_rank(struct ops_index *index, struct ops_stream stream);

bool ops_stream_read(struct ops_index *index, struct ops_stream stream, struct name_table *names,
                     struct sink *sink, struct error *error);

/* Whether the files are not whole, with no stream to carry the news. */
bool ops_has_unplaced_damage(const struct ops_index *index);
