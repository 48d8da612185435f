/* The one table of settings, as C, Python, the command line and the environment all spell them. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "format/parts.h"

enum { ON_FULL_WAIT, ON_FULL_DROP };
enum { CLOCK_CHOICE_AUTO, CLOCK_CHOICE_MONOTONIC };

/* Skip so many steps, record so many, and do that so many times. */
struct schedule {
    uint64_t skip_steps;
    uint64_t record_steps; /* 0 for all the rest */
    uint64_t repeat_steps; /* 0 for ever */
};

struct settings {
    bool profile_all;
    bool profile_symbolic;
    bool profile_imperative;
    bool profile_memory;
    bool profile_api;
    bool continuous_dump;
    bool aggregate_stats;
    bool autostart;
    bool record_shapes;
    bool profile_layers;
    unsigned profile_process;
    int64_t dump_period_ns;
    struct keep_last keep_last;
    struct schedule schedule;
    char filename[PATH_MAX];
    char gpu_memory_profile_filename_prefix[PATH_MAX];

    /* Of the process, which has one journal however many captures. */
    unsigned on_full;
    unsigned clock;
    int64_t full_timeout_ns;
    uint64_t buffer_size;
    uint64_t max_names;
    char journal_dir[PATH_MAX];
};

void settings_set_defaults(struct settings *settings);

/* Applies MXNET_PROFILER_* and then OPSCOPE_<KEY>. A bad value costs a warning. */
void settings_read_environment(struct settings *settings);

/* Leaves the settings as they were if it fails. */
bool settings_set(struct settings *settings, const char *key, const char *value,
                  struct error *error);

/* The same for "key=value". */
bool settings_assign(struct settings *settings, const char *assignment, struct error *error);

bool settings_get(const struct settings *settings, const char *key, struct buffer *value,
                  struct error *error);

/* The rules between keys, which hold once a whole change has been made. */
bool settings_check(const struct settings *settings, struct error *error);

/* The further rules for the capture of `opscope run -o trace_path`. */
bool settings_check_for_run(const struct settings *settings, bool is_filename_given,
                            const char *trace_path, struct error *error);

void settings_copy_mxnet_keys(struct settings *to, const struct settings *from);
void settings_copy_process_keys(struct settings *to, const struct settings *from);

/* The table's own spelling of a key or an alias. NULL if it is neither. */
const char *settings_canonical_key(const char *key);

bool settings_is_process_key(const char *key);

/* The values of a key that has only a few, by index. NULL past the last. */
const char *settings_choice(const char *key, size_t index);

/* A line for each key: its default and its meaning. */
void settings_describe(struct buffer *out);
