#include "record/recover.h"

#include "base/clock.h"
#include "record/checkpoint.h"
#include "record/file_pattern.h"

enum { FILE_TIME_STEP_NS = 10 * NS_PER_MS }; /* the kernel stamps files with a coarse clock */

enum journal_access recovery_open(struct recovery *recovery, const char *path, struct error *error)
{
    memset(recovery, 0, sizeof *recovery);
    enum journal_access access = journal_open(&recovery->journal, path, error);
    if (access == JOURNAL_LIVE)
        journal_close(&recovery->journal);
    if (access != JOURNAL_ORPHANED)
        return access;
    zstd_load();
    zlib_load();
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
    struct pattern_values values = {process->pid, process->host, process->rank.number};
    return pattern_expand(path, capture->plan.path, &values);
}

static void replace_start(char path[PATH_MAX], const char *old, const char *new)
{
    char replaced[PATH_MAX];
    size_t length = strlen(old);
    if (strncmp(path, old, length) == 0 && path_format(replaced, "%s%s", new, path + length))
        memcpy(path, replaced, PATH_MAX);
}

static void move_capture(struct recovery *recovery, enum owner owner, const char *old,
                         const char *new)
{
    struct capture_position *position = &recovery->positions[owner];
    if (position->has_file && path_exists(position->path))
        return;
    replace_start(position->path, old, new);
    replace_start(position->whole_path, old, new);
    if (owner == OWNER_RUN)
        replace_start(recovery->drain->captures[owner].plan.path, old, new);
}

void recovery_follow(struct recovery *recovery, const char *trace_path, const char *file)
{
    bool is_part = strcmp(file, trace_path) != 0;
    for (int owner = 0; owner < OWNERS; owner++) {
        const struct capture_position *position = &recovery->positions[owner];
        bool is_it = is_part ? strcmp(path_base_name(file), path_base_name(position->path)) == 0
                             : !position->whole_path[0];
        if (!position->has_file || !is_it || path_exists(position->path))
            continue;
        char old[PATH_MAX], old_folder[PATH_MAX], new_folder[PATH_MAX];
        memcpy(old, is_part ? position->whole_path : position->path, PATH_MAX);
        move_capture(recovery, owner, old, trace_path);
        path_folder(old_folder, old);
        path_folder(new_folder, trace_path);
        if (!path_exists(old_folder))
            move_capture(recovery, OWNERS - 1 - owner, old_folder, new_folder);
    }
}

/* A process that died before it had a file must not push aside a trace made since. */
static void keep_off_later_trace(struct recovery *recovery, enum owner owner)
{
    struct capture *capture = &recovery->drain->captures[owner];
    const struct capture_position *position = &recovery->positions[owner];
    char path[PATH_MAX];
    struct stat status;
    if (!position->has_file && !position->numbers_earlier &&
        recovery_trace_path(recovery, owner, path) && stat(path, &status) == 0 && status.st_size &&
        file_modified_ns(&status) > capture->origin_ns - FILE_TIME_STEP_NS)
        capture->plan.goes_beside = true;
}

bool recovery_run(struct recovery *recovery, struct error *error)
{
    struct drain *drain = recovery->drain;
    if (!recovery->is_hopeless && !recovery->journal.header->is_closed) {
        for (int owner = 0; owner < OWNERS; owner++) {
            drain->captures[owner].has_warned = true; /* a failure is the caller's to report */
            keep_off_later_trace(recovery, owner);
            if (!capture_resume(&drain->captures[owner], &recovery->positions[owner], error))
                return false;
        }
        bool is_told = drain_finish(drain);
        for (int owner = 0; owner < OWNERS; owner++)
            if (capture_take_failure(&drain->captures[owner], error))
                return false;
        if (!is_told)
            return error_set(error, "there is still no room to say how many events were lost");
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
