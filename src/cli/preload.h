/* The libraries that `opscope run` has the loader put into the job's processes. */
#pragma once

#include "base/error.h"
#include "base/file.h"

#define GGML_PRELOAD "libopscope_ggml.so"
#define GGML_TRACER "libopscope_ggml_tracer.so" /* which that one loads */
#define MALLOC_PRELOAD "libopscope_malloc.so"
#define MPI_PRELOAD "libopscope_mpi.so"

enum preload_choice { PRELOAD_IF_LIKELY, PRELOAD_ALWAYS, PRELOAD_NEVER };

struct preloads {
    enum preload_choice mpi_choice;
    bool has_mpi;
    bool has_ggml;
    bool has_malloc;
    char folder[PATH_MAX]; /* by a name that LD_PRELOAD can hold */
};

/* Fails only for one that was asked for. Without another it carries on. `program` is the path of
 * the command. */
bool preloads_locate(struct preloads *preloads, const char *program, struct error *error);

/* Puts them in the environment, around the user's own. False if there is no memory. */
bool preloads_export(const struct preloads *preloads);
