/* A filter between a source and a sink that passes on some tracks, names and lengths of span.
 *
 * A span that passes has the self time that it had. A point of an arrow goes with the span that it
 * is in, and gaps always pass. */
#pragma once

#include <stdbool.h>

#include "event/relay.h"
#include "event/span_stacks.h"

/* Either function may be NULL, to keep all. Each is asked once a stream about each thing. */
struct sieve_rules {
    bool (*keeps_track)(void *context, size_t stream_number, const struct stream *stream,
                        const struct track *track);
    bool (*keeps_name)(void *context, const struct name *name);
    void *context;
    int64_t min_duration_ns;
};

struct sieve {
    struct sink sink; /* for the source */
    struct relay relay;
    struct sieve_rules rules;

    size_t stream_number;
    struct span_stacks open;
    struct sieve_track *tracks; /* by slot */
    size_t track_capacity;
    uint8_t *name_verdicts;
    size_t name_capacity;
};

void sieve_init(struct sieve *sieve, struct sieve_rules rules, struct sink *next);
void sieve_free(struct sieve *sieve);
