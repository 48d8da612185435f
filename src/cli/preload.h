/* The libraries that `opscope run` has the loader put into the job's processes. */
#pragma once

#include "base/error.h"
#include "base/file.h"

#define GGML_PRELOAD "libopscope_ggml.so"
#define GGML_TRACER "libopscope_ggml_tracer.so" /* which that one loads */
#define MALLOC_PRELOAD "libopscope_malloc.so"

struct preloads {
    bool has_ggml;
    bool has_malloc;
    char folder[PATH_MAX]; /* by a name that LD_PRELOAD can hold */
};

/* Fails only for malloc's, which was asked for. Without ggml's it says so, and carries on. */
bool preloads_locate(struct preloads *preloads, struct error *error);

/* Puts them in the environment, around the user's own. False if there is no memory. */
bool preloads_export(const struct preloads *preloads);
