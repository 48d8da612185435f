/* Puts the events of MXNet's or ONNX Runtime's file in our terms, on our clock, as one stream. */
#pragma once

#include <stdbool.h>

#include "event/relay.h"

enum { RUNTIME_FACT_BYTES = 256 };

/* What the file does not say. */
struct runtime_facts {
    char runtime[RUNTIME_FACT_BYTES]; /* "mxnet" or "onnxruntime" */
    char host[RUNTIME_FACT_BYTES];
    char name[RUNTIME_FACT_BYTES];
    int64_t pid;
    struct rank rank;
    int64_t base_ns;  /* the file's time 0. Both runtimes read the wall clock, where ours starts */
    int64_t since_ns; /* earlier events are a parent's, from before a fork */
    bool wants_shapes;
    bool wants_api;
};

struct runtime_filter {
    struct sink sink; /* for the file's reader */
    const struct runtime_facts *facts;
    bool is_mxnet;
    uint64_t span_count;
    struct relay relay;
    struct name_table names;
    struct buffer shapes;
    struct buffer dtypes;
};

/* False without memory. */
bool runtime_filter_init(struct runtime_filter *filter, const struct runtime_facts *facts,
                         struct sink *next);

/* Ends the stream, unless it is empty and whole, and frees the filter. False without memory. */
bool runtime_filter_finish(struct runtime_filter *filter, bool is_damaged);
