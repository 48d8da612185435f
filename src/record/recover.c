#include "record/recover.h"

#include "record/checkpoint.h"
#include "record/file_pattern.h"

enum journal_access recovery_open(struct recovery *recovery, const char *path, struct error *error)
{
    memset(recovery, 0, sizeof *recovery);
    enum journal_access access = journal_open(&recovery->journal, path, error);
    if (access == JOURNAL_LIVE)
        journal_close(&recovery->journal);
    if (access != JOURNAL_ORPHANED)
        return access;
    zstd_load();
    recovery->drain = drain_create(&recovery->journal, false);
    if (!recovery->drain) {
        error_no_memory(error);
        recovery_close(recovery);
        return JOURNAL_UNUSABLE;
    }
    recovery->is_hopeless = !checkpoint_load(recovery->drain, recovery->positions, error);
    if (recovery->is_hopeless) /* the header still says whose it was */
        for (int owner = 0; owner < OWNERS; owner++) {
            struct capture_plan *plan = &recovery->drain->captures[owner].plan;
            *plan = recovery->journal.header->plans[owner];
            plan->path[PATH_MAX - 1] = '\0';
            recovery->positions[owner].has_file = false;
        }
    return JOURNAL_ORPHANED;
}

bool recovery_trace_path(const struct recovery *recovery, enum owner owner, char path[PATH_MAX])
{
    const struct capture *capture = &recovery->drain->captures[owner];
    const struct capture_position *position = &recovery->positions[owner];
    const struct process *process = &capture->stream->process;
    if (capture->output.path[0]) /* known for sure only once it has run */
        return path_format(path, "%s",
                           capture->whole_path[0] ? capture->whole_path : capture->output.path);
    if (position->has_file)
        return path_format(path, "%s",
                           position->whole_path[0] ? position->whole_path : position->path);
    if (!capture_wants_file(capture))
        return false;
    if (owner == OWNER_RUN)
        return path_format(path, "%s", capture->plan.path);
    struct pattern_values values = {process->pid, process->host, capture->plan.rank};
    return pattern_expand(path, capture->plan.path, &values);
}

bool recovery_run(struct recovery *recovery, struct error *error)
{
    struct drain *drain = recovery->drain;
    if (!recovery->is_hopeless && !recovery->journal.header->is_closed) {
        for (int owner = 0; owner < OWNERS; owner++) {
            drain->captures[owner].has_warned = true; /* a failure is the caller's to report */
            if (!capture_resume(&drain->captures[owner], &recovery->positions[owner], error))
                return false;
        }
        drain_finish(drain);
        for (int owner = 0; owner < OWNERS; owner++)
            if (capture_take_failure(&drain->captures[owner], error))
                return false;
    }
    journal_remove(&recovery->journal);
    return true;
}

void recovery_close(struct recovery *recovery)
{
    drain_destroy(recovery->drain);
    recovery->drain = NULL;
    journal_close(&recovery->journal);
}
