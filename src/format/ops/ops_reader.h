/* Reads the streams of indexed .ops files. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "event/sink.h"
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
};

typedef bool ops_stream_taker(void *context, const struct ops_stream_facts *facts);

/* Sorts the index, and decodes no events. It stops, and fails, if `take` does. */
bool ops_list_streams(struct ops_index *index, ops_stream_taker *take, void *context);
