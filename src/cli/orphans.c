#include "cli/orphans.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "cli/verb.h"
#include "format/trace_file.h"
#include "record/recover.h"

struct visit {
    struct sweep *sweep;
    struct held_file *seen;
    size_t seen_count;
    size_t seen_capacity;
};

static bool is_first_visit(struct visit *visit, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return false;
    for (size_t i = 0; i < visit->seen_count; i++)
        if (visit->seen[i].device == status.st_dev && visit->seen[i].inode == status.st_ino)
            return false;
    if (ARRAY_RESERVE(visit->seen, visit->seen_capacity, visit->seen_count + 1))
        visit->seen[visit->seen_count++] = (struct held_file){-1, status.st_dev, status.st_ino};
    return true;
}

static bool is_same_path(const char *a, const char *b)
{
    char folder[PATH_MAX], real_a[PATH_MAX], real_b[PATH_MAX];
    if (strcmp(path_base_name(a), path_base_name(b)) != 0)
        return false;
    path_folder(folder, a);
    bool has_a = realpath(folder, real_a);
    path_folder(folder, b);
    return has_a && realpath(folder, real_b) ? strcmp(real_a, real_b) == 0 : strcmp(a, b) == 0;
}

static bool writes_to(const struct recovery *recovery, const char *trace_path)
{
    char path[PATH_MAX];
    for (int owner = 0; owner < OWNERS; owner++)
        if (recovery_trace_path(recovery, owner, path) && is_same_path(path, trace_path))
            return true;
    return false;
}

/* Someone has deleted the results, so they do not want the rest put back. */
static bool has_lost_its_folders(const struct recovery *recovery)
{
    char path[PATH_MAX], folder[PATH_MAX];
    for (int owner = 0; owner < OWNERS; owner++) {
        if (!recovery_trace_path(recovery, owner, path))
            continue;
        path_folder(folder, path);
        if (path_exists(folder))
            return false;
    }
    return true;
}

static void tell_of_recovery(struct sweep *sweep, const struct recovery *recovery)
{
    const struct process *process = &recovery->drain->captures[OWNER_PROGRAM].stream->process;
    char path[PATH_MAX];
    for (int owner = 0; owner < OWNERS; owner++) {
        if (!recovery_trace_path(recovery, owner, path))
            continue;
        if (!sweep->is_quiet)
            say("recovered process %" PRId64 " into '%s'", process->pid, path);
        if (sweep->note_trace)
            sweep->note_trace(sweep, path);
    }
}

static void recover(struct sweep *sweep, struct recovery *recovery, const struct error *damage)
{
    struct error error;
    const char *path = recovery->journal.path;
    if (!sweep->trace_path && has_lost_its_folders(recovery)) {
        say("removed the journal '%s', whose trace's folder is gone", path);
        journal_remove(&recovery->journal);
        sweep->recovered++;
    } else if (!recovery_run(recovery, &error)) {
        if (!sweep->hides_failures)
            say("%s. The journal '%s' is kept for another `opscope recover`", error.text, path);
        sweep->failed++;
    } else if (recovery->is_hopeless) {
        say("%s, and has been removed: its trace ends at the last flush", damage->text);
        sweep->failed++;
    } else {
        tell_of_recovery(sweep, recovery);
        sweep->recovered++;
    }
}

/* `named_by` is the trace's own file that points here, or NULL. */
static void visit_journal(struct visit *visit, const char *path, const char *named_by)
{
    struct sweep *sweep = visit->sweep;
    if (!is_first_visit(visit, path) || journal_remove_if_stillborn(path))
        return;
    bool belongs = named_by || !sweep->trace_path || journal_is_of_run(path, sweep->trace_path);
    if (!belongs && sweep->is_quiet)
        return; /* a launcher keeps off other jobs' journals */
    struct recovery *recovery = malloc(sizeof *recovery);
    struct error error;
    if (!recovery)
        return;
    enum journal_access access = recovery_open(recovery, path, &error);
    if (access == JOURNAL_ORPHANED) {
        if (named_by)
            recovery_follow(recovery, sweep->trace_path, named_by);
        if (belongs || recovery->journal.header->is_closed ||
            writes_to(recovery, sweep->trace_path))
            recover(sweep, recovery, &error);
        recovery_close(recovery);
    } else if (belongs && (access == JOURNAL_LIVE || file_is_locked(path))) {
        sweep->alive++;
    } else if (belongs && path_exists(path)) {
        if (!sweep->hides_failures)
            say("%s", error.text);
        sweep->failed++;
    }
    free(recovery);
}

static void visit_found(const char *path, void *visit)
{
    visit_journal(visit, path, NULL);
}

static void visit_named_by(struct visit *visit, const char *trace_path)
{
    char journal[PATH_MAX];
    file_use(trace_path, journal);
    if (!text_has_suffix(journal, JOURNAL_SUFFIX))
        return;
    /* It may have been carried out of a container, with the trace. */
    char moved[PATH_MAX];
    const char *folder = visit->sweep->journal_dir;
    bool has_moved = folder && !path_exists(journal) &&
                     path_format(moved, "%s/%s", folder, path_base_name(journal));
    visit_journal(visit, has_moved ? moved : journal, trace_path);
}

void sweep_orphans(struct sweep *sweep)
{
    struct visit visit = {.sweep = sweep};
    struct part_list parts;
    sweep->recovered = sweep->alive = sweep->failed = 0;
    if (sweep->trace_path) {
        visit_named_by(&visit, sweep->trace_path);
        if (parts_list(sweep->trace_path, &parts, NULL))
            for (size_t i = 0; i < parts.count; i++)
                visit_named_by(&visit, parts.items[i].path);
        part_list_free(&parts);
    }
    char link[PATH_MAX];
    if (sweep->trace_path && parts_file_path(link, sweep->trace_path, PARTS_JOURNALS) &&
        path_exists(link))
        journal_for_each(link, visit_found, &visit);
    journal_for_each(sweep->journal_dir, visit_found, &visit);
    free(visit.seen);
}
