/* The text of single events in Chrome's JSON. Each starts with the ",\n" that comes before it. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "event/stream.h"

/* Where and when events are: the text from "pid" to "ts", made once for a batch. */
struct chrome_place {
    char text[64];
    size_t size;
    int64_t pid;
    int64_t tid;
    int64_t origin_ns;
};

/* A name's part of a span's text, escaped once. */
struct chrome_name {
    char *opening; /* up to "pid" */
    size_t opening_size;
    char *ending; /* after "dur", for a span with no arguments of its own */
    size_t ending_size;
};

struct chrome_place chrome_place(int64_t pid, int64_t tid, int64_t origin_ns);

bool chrome_name_init(struct chrome_name *cached, const struct name *name);
void chrome_name_free(struct chrome_name *cached);

void chrome_put_span(struct buffer *out, const struct chrome_place *place,
                     const struct chrome_name *cached, const struct name_table *names,
                     const struct event *event);
void chrome_put_unfinished(struct buffer *out, const struct chrome_place *place,
                           const struct stream *stream, int64_t tid, const struct open_span *span,
                           int64_t until_ns);
void chrome_put_counter(struct buffer *out, const struct chrome_place *place,
                        const struct name_table *names, const struct event *event);
void chrome_put_flow(struct buffer *out, const struct chrome_place *place, const struct name *name,
                     const struct event *event);

/* Goes before a point that follows a child of its span, and does something only for a job's. */
void chrome_put_wake(struct buffer *out, const struct chrome_place *place, const struct name *flow,
                     int64_t time_ns);

void chrome_put_instant(struct buffer *out, const struct chrome_place *place,
                        const struct name_table *names, const struct event *event);
void chrome_put_gap(struct buffer *out, const struct chrome_place *place, int64_t from_ns,
                    int64_t to_ns, uint64_t dropped);
void chrome_put_process_name(struct buffer *out, const struct process *process, int64_t pid,
                             const char *name);
void chrome_put_thread_name(struct buffer *out, int64_t pid, int64_t tid, const char *name);
