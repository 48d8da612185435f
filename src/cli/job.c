#include "cli/job.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/os.h"
#include "base/procfs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "record/journal.h"
#include "record/run_environment.h"

enum { ANSWER_PATIENCE_SECONDS = 5, TURN_POLL_MS = 5, START_UP_SECONDS = 3, START_POLL_MS = 20 };

static bool add_process(struct job *job, int64_t pid, const char *journal)
{
    char *copy = strdup(journal);
    if (!copy || !ARRAY_RESERVE(job->processes, job->capacity, job->count + 1)) {
        free(copy);
        return false;
    }
    job->processes[job->count++] = (struct job_process){pid, copy};
    return true;
}

static bool is_under(int64_t pid, const char *run_path)
{
    char path[PATH_MAX];
    return procfs_getenv(pid, RUN_VARIABLE, path, sizeof path) && strcmp(path, run_path) == 0;
}

/* The command of a run is the process that has its variable, and whose parent has not. */
static void note_if_command(struct job *job, int64_t pid, int64_t root)
{
    char path[PATH_MAX];
    int64_t parent = procfs_parent(pid);
    if ((pid == root || parent == root) && !job->run_path[0] &&
        procfs_getenv(pid, RUN_VARIABLE, path, sizeof path) && !is_under(parent, path))
        memcpy(job->run_path, path, sizeof path);
}

static bool check_owner(int64_t pid, struct error *error)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%" PRId64, pid);
    if (pid <= 0 || stat(path, &status) != 0)
        return error_set(error, "there is no process %" PRId64, pid);
    return status.st_uid == geteuid() ||
           error_set(error,
                     "process %" PRId64 " is another user's: only its own user may watch "
                     "or control it",
                     pid);
}

static int64_t pid_of_journal(const char *path)
{
    const char *uid = strchr(path_base_name(path), '-');
    const char *pid = uid ? strchr(uid + 1, '-') : NULL;
    return pid ? strtoll(pid + 1, NULL, 10) : 0;
}

/* A run's process may have been daemonised, or have outlived its parent. */
static void add_if_of_run(const char *path, void *context)
{
    struct job *job = context;
    for (size_t i = 0; i < job->count; i++)
        if (strcmp(path_base_name(job->processes[i].journal), path_base_name(path)) == 0)
            return;
    if (journal_is_of_run(path, job->run_path) && file_is_locked(path))
        add_process(job, pid_of_journal(path), path);
}

static bool find_now(struct job *job, int64_t pid, struct error *error)
{
    memset(job, 0, sizeof *job);
    DIR *all = check_owner(pid, error) ? opendir("/proc") : NULL;
    if (!all)
        return false;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(all));) {
        char journal[PATH_MAX];
        uint64_t member;
        if (!parse_count(entry->d_name, &member) || !procfs_descends_from((int64_t)member, pid))
            continue;
        note_if_command(job, (int64_t)member, pid);
        if (procfs_find_mapped((int64_t)member, JOURNAL_SUFFIX "\n", journal))
            ok = add_process(job, (int64_t)member, journal) || error_no_memory(error);
    }
    closedir(all);
    char link[PATH_MAX];
    if (job->run_path[0] && parts_file_path(link, job->run_path, PARTS_JOURNALS))
        journal_for_each(link, add_if_of_run, job);
    if (ok && !job->count && !job->run_path[0])
        ok = error_set(error,
                       "neither process %" PRId64 " nor any child of it is recording: start "
                       "it with `opscope run`, or `opscope run --paused`",
                       pid);
    if (!ok)
        job_free(job);
    return ok;
}

/* In `opscope run ... & opscope ctl $! ...`, the second may get there first. */
bool job_find(struct job *job, int64_t pid, struct error *error)
{
    int64_t until_ns = MIN(procfs_start_ns(pid), wall_ns()) + START_UP_SECONDS * NS_PER_S;
    while (!find_now(job, pid, error)) {
        if (wall_ns() > until_ns || !check_owner(pid, NULL))
            return false;
        sleep_ns(START_POLL_MS * NS_PER_MS);
    }
    return true;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->count; i++)
        free(job->processes[i].journal);
    free(job->processes);
    job->processes = NULL;
    job->count = job->capacity = 0;
}

static void collect_live(const char *path, void *job)
{
    if (file_is_locked(path))
        add_process(job, pid_of_journal(path), path);
}

/* The launcher, or else the eldest of its family that records. */
static int64_t head_of_job(const struct job *all, int64_t pid)
{
    char run_path[PATH_MAX];
    if (procfs_getenv(pid, RUN_VARIABLE, run_path, sizeof run_path)) {
        while (is_under(procfs_parent(pid), run_path))
            pid = procfs_parent(pid);
        return pid;
    }
    for (size_t i = 0; i < all->count; i++)
        if (procfs_descends_from(pid, all->processes[i].pid))
            pid = all->processes[i].pid;
    return pid;
}

bool job_guess(int64_t *pid, struct error *error)
{
    struct job all = {0}, heads = {0};
    struct buffer list = {0};
    journal_for_each(NULL, collect_live, &all);
    for (size_t i = 0; i < all.count; i++) {
        int64_t head = head_of_job(&all, all.processes[i].pid);
        bool is_new = true;
        for (size_t j = 0; j < heads.count; j++)
            is_new &= heads.processes[j].pid != head;
        if (!is_new || !add_process(&heads, head, ""))
            continue;
        char path[64], name[32] = "";
        snprintf(path, sizeof path, "/proc/%" PRId64 "/comm", head);
        file_read_line(path, name, sizeof name);
        buffer_printf(&list, "%s%" PRId64 " (%s)", list.size ? ", " : "", head, name);
        *pid = head;
    }
    bool ok = heads.count == 1 ||
              (heads.count ? error_set(error, "several jobs are recording, so give a PID: %s",
                                       buffer_text(&list))
                           : error_set(error, "none of this user's processes is recording"));
    buffer_free(&list);
    job_free(&all);
    job_free(&heads);
    return ok;
}

/* A lock on one byte, which is apart from the whole-file lock that shows the process is alive. */
static bool take_turn(const struct journal *journal, int64_t deadline_ns)
{
    struct flock turn = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    while (fcntl(journal->file.fd, F_OFD_SETLK, &turn) != 0) {
        if ((errno != EAGAIN && errno != EACCES) || monotonic_ns() > deadline_ns)
            return false;
        sleep_ns(TURN_POLL_MS * NS_PER_MS);
    }
    return true;
}

static enum answer await_answer(const struct journal *journal, int64_t deadline_ns)
{
    struct mailbox *mailbox = &journal->header->mailbox;
    for (uint32_t answered; (answered = mailbox->answered) != mailbox->asked;) {
        if (journal->header->is_closed || !file_is_locked(journal->path))
            return GONE;
        if (monotonic_ns() > deadline_ns)
            return REFUSED;
        futex_wait_slice(&mailbox->answered, answered, NS_PER_S);
    }
    return ANSWERED;
}

static enum answer exchange(const struct journal *journal, int64_t pid, const char *request,
                            struct buffer *reply, struct error *error)
{
    struct mailbox *mailbox = &journal->header->mailbox;
    int64_t deadline_ns = monotonic_ns() + ANSWER_PATIENCE_SECONDS * NS_PER_S;
    enum answer answer =
        take_turn(journal, deadline_ns) ? await_answer(journal, deadline_ns) : REFUSED;
    if (answer == ANSWERED) {
        text_copy(mailbox->request, sizeof mailbox->request, text_of(request));
        mailbox->asked++;
        futex_signal(&journal->header->wake_drain);
        answer = await_answer(journal, deadline_ns);
    }
    if (answer != ANSWERED) {
        error_set(error,
                  "process %" PRId64 " has not answered: it is stopped, or its trace's "
                  "disk has stalled",
                  pid);
        return answer;
    }
    uint32_t size = MIN(mailbox->reply_size, JOURNAL_REPLY_BYTES);
    const char *text = journal_at(journal, JOURNAL_REPLY_AT);
    if (!journal_is_readable(journal, JOURNAL_REPLY_AT, size))
        size = 0;
    if (mailbox->reply_is_error) {
        error_set(error, "process %" PRId64 ": %.*s", pid, (int)size, text);
        return REFUSED;
    }
    if (reply)
        buffer_append(reply, text, size);
    return ANSWERED;
}

enum answer job_ask(const struct job_process *process, const char *request, struct buffer *reply,
                    struct error *error)
{
    struct journal journal;
    enum journal_access access = journal_open(&journal, process->journal, error);
    enum answer answer = access == JOURNAL_LIVE
                             ? exchange(&journal, process->pid, request, reply, error)
                         : access == JOURNAL_UNUSABLE && path_exists(process->journal) ? REFUSED
                                                                                       : GONE;
    journal_close(&journal);
    return answer;
}

void job_flush_run(const char *trace_path, const char *journal_dir)
{
    struct job all = {0};
    struct error error;
    journal_for_each(journal_dir, collect_live, &all);
    for (size_t i = 0; i < all.count; i++)
        if (journal_is_of_run(all.processes[i].journal, trace_path))
            job_ask(&all.processes[i], "dump", NULL, &error);
    job_free(&all);
}
