/* What every format's writer offers, and the list of formats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "event/sink.h"
#include "format/output.h"

/* Events that a failed write cost, and that no gap in the file reports yet. */
struct write_loss {
    uint64_t events;
    int64_t from_ns;
    int64_t to_ns;
};

/* With the output's size, all that a writer needs to carry on after its process has died.
 * Checkpoints hold it as it is, so it has no pointers. */
struct writer_state {
    uint64_t stream_id;
    uint64_t next_number; /* the format's own: a block's sequence number, a lane's tid */
    uint64_t segment;
    int64_t origin_ns; /* no event is earlier */
    struct write_loss loss;
    uint64_t ever_lost;
    uint64_t written; /* events, by event_worth() */
    uint8_t has_events;
};

struct writer {
    struct sink sink; /* its `end` makes the stream's unfinished spans final */
    const struct format *format;
    struct output *output;
    const char *journal; /* where the rest is while the file is being recorded, or "" */
    struct writer_state state;
    bool names_journal; /* only while the journal may hold more for this file */
    bool is_dirty;      /* it has had events since the last commit */
};

struct format {
    const char *extension;

    /* Allocates a zeroed writer and sets its sink. */
    struct writer *(*create)(void);

    /* Joins a stream that is under way, or resumes one. Writes the head of an empty file. */
    void (*attach)(struct writer *writer, const struct stream *stream);

    /* Writes what is waiting, leaving a valid file. `is_whole` says that this is a place to stop,
     * so a file that ends here is not missing anything. */
    void (*commit)(struct writer *writer, const struct stream *stream, bool is_whole);

    /* May be NULL. Stores statistics that cover all that has been committed. */
    bool (*summarize)(struct writer *writer, const struct stream *stream,
                      const struct buffer *encoded);

    /* Rewrites the head in place, after a change to `names_journal`. */
    void (*update_head)(struct writer *writer);

    /* Ends the file, which then names no journal. */
    void (*finish)(struct writer *writer);

    void (*destroy)(struct writer *writer);

    /* Finds the journal that the first bytes of a file name. */
    bool (*find_journal)(struct text head, char journal[PATH_MAX]);
};

extern const struct format chrome_format;
extern const struct format ops_format;
extern const struct format perfetto_format;

/* Checkpoints hold a format as its place in this list. */
enum { FORMAT_COUNT = 3 };
extern const struct format *const formats[FORMAT_COUNT];

/* By extension. Any that is not known means Chrome JSON, as it does in MXNet. */
const struct format *format_for_path(const char *path, bool *is_gzip, struct error *error);

/* The output and the journal's name must outlive the writer. NULL if there is no memory. */
struct writer *writer_create(const struct format *format, struct output *output,
                             const char *journal, struct writer_state state);

void writer_count_loss(struct writer_state *state, uint64_t events, int64_t from_ns, int64_t to_ns);
