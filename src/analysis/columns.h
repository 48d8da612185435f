/* A trace's spans and counters as Arrow columns, and its statistics, in a file for opscope.read().
 * docs/python.md describes the columns. */
#pragma once

#include "base/error.h"
#include "event/sink.h"

/* Writes into an empty file. Without `has_rows` the tables stay empty, and so the sink can take
 * stored summaries. NULL if there is no memory. */
struct columns *columns_create(int fd, bool has_rows);
void columns_destroy(struct columns *columns);

struct sink *columns_sink(struct columns *columns);

/* Completes the file. */
bool columns_finish(struct columns *columns, struct error *error);
