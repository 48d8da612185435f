/* Where one `opscope run` stands among those of a job: it may be alone, one of its ranks, or the
 * parent of one node's ranks. All of them may have been given one name on a shared file system. */
#pragma once

#include <stdbool.h>

#include "base/file.h"
#include "event/stream.h"

enum run_role { RUN_ALONE, RUN_AS_RANK, RUN_AS_NODE };

struct run_place {
    enum run_role role;
    struct rank rank;      /* as a rank */
    int64_t node;          /* as a node, its number, or -1 if the job is to choose that */
    char family[PATH_MAX]; /* the name that stands for all their files; "" if there is none */

    /* A file from before this is another job's. A later one is an earlier attempt of this job. */
    int64_t job_start_ns;
    bool is_first_on_host; /* as a rank */
};

/* By the environment, and by the options of the launcher that `command` may be. */
void run_place_find(struct run_place *place, char *const *command);

/* Adds the rank or the node to `path`, unless its `pattern` has told them apart already. The first
 * of the job, and on a host's own disk the first of that host, also moves an earlier job's files
 * aside, so that the family is of this job alone. */
bool run_place_take_name(struct run_place *place, const char *pattern, char path[PATH_MAX]);

/* Moves an earlier job's file from this name, or waits briefly for whoever is doing so. */
void run_place_vacate(const struct run_place *place, const char *path);

/* Which ranks a trace holds. */
struct rank_census {
    bool has_rank_0;
    bool has_other_ranks;
};

struct rank_census run_place_count_ranks(const char *path);

/* One of a job's prints the summary. */
bool run_place_is_speaker(const struct run_place *place, struct rank_census census);
