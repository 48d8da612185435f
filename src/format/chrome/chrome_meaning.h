/* What each kind of Chrome event means to us. */
#pragma once

#include "format/chrome/chrome_trace.h"
#include "format/chrome/parsed_event.h"

/* Set `trace`, and zero the rest. */
struct chrome_meaning {
    struct chrome_trace *trace;
    struct parsed_event event;

    bool has_scanned_args;
    struct parsed_members args;
    struct parsed_members other;
    struct buffer encoded;
    struct buffer spelling;

    /* The last event's. */
    int64_t pid;
    int64_t tid;
    uint32_t thread_plus_one;

    /* The last of PyTorch's memory events'. */
    uint32_t counter_plus_one;
    int64_t counter_gpu;
};

/* Adds `event` to the trace, or counts why not. */
void chrome_meaning_add(struct chrome_meaning *meaning);
void chrome_meaning_free(struct chrome_meaning *meaning);

/* ---- For its parts ---- */

/* Arguments are most of a file and seldom needed, so they are scanned only on request. */
struct parsed_members *chrome_meaning_args(struct chrome_meaning *meaning);

/* Adds an argument to `encoded`. */
void chrome_meaning_put_arg(struct chrome_meaning *meaning, struct text key, struct arg value);

/* Spools `encoded` and the arguments that are not taken. Returns where, or 0 if there are none. */
uint64_t chrome_meaning_store_args(struct chrome_meaning *meaning);

void chrome_meaning_add_metadata(struct chrome_meaning *meaning);
