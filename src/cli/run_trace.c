#include "cli/run_trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/verb.h"
#include "format/convert.h"
#include "format/runtime_parts.h"
#include "format/trace_file.h"
#include "format/writer.h"
#include "record/capture_segments.h"
#include "record/file_pattern.h"
#include "record/journal.h"

enum { MOST_LOST_RACES = 1000 };

static bool choose_path(struct run_trace *trace, const char *name, char path[PATH_MAX],
                        struct error *error)
{
    if (strcmp(name, "/dev/null") == 0) {
        const char *folder = getenv("TMPDIR");
        return (path_format(trace->scratch, "%s/opscope-XXXXXX",
                            folder && folder[0] == '/' ? folder : "/tmp") &&
                mkdtemp(trace->scratch) && path_format(path, "%s/profile.ops", trace->scratch)) ||
               error_set_errno(error, errno, "cannot make a temporary folder");
    }
    char pattern[PATH_MAX];
    struct utsname system = {0};
    uname(&system);
    struct pattern_values values = {getpid(), system.nodename, trace->place.rank.number};
    return (pattern_absolute(pattern, name) && pattern_expand(path, pattern, &values) &&
            run_place_take_name(&trace->place, pattern, path)) ||
           error_set_errno(error, errno, "cannot create '%s'", name);
}

static bool write_id(const struct run_trace *trace, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = fd >= 0 && dprintf(fd, "%s\n", trace->id) > 0;
    return (fd < 0 || close(fd) == 0) && ok;
}

/* Making the folder is atomic even where locks do not reach from one host to another. Whoever loses
 * that race finds the folder on the next try, and takes another name. */
static bool claim_with_folder(struct run_trace *trace, const char *path, struct error *error)
{
    struct claim claim = {path, .pid = getpid(), .is_of_a_job = trace->place.role != RUN_ALONE,
                          .job_start_ns = trace->place.job_start_ns};
    for (int tries = 1; trace_claim(&claim, &trace->placeholder, error); tries++) {
        const char *whole = trace->placeholder.path;
        char folder[PATH_MAX];
        if (trace->placeholder.is_device)
            return error_set(error, "cannot write '%s': a trace needs a regular file", path);
        if (parts_file_path(folder, whole, "") && mkdir(folder, 0777) == 0)
            return true;
        int cause = errno;
        error_set_errno(error, cause, "cannot create '%s" PARTS_SUFFIX "'", whole);
        if (cause != EEXIST || !parts_exist(whole)) {
            run_trace_discard(trace);
            return false;
        }
        output_close(&trace->placeholder);
        if (tries == MOST_LOST_RACES)
            return false;
    }
    return false;
}

static bool fill_parts_folder(struct run_trace *trace, const char *journal_dir, struct error *error)
{
    const char *whole = trace->placeholder.path;
    char folder[PATH_MAX], path[PATH_MAX];
    snprintf(trace->id, sizeof trace->id, "%d-%016" PRIx64, (int)getpid(), os_random_id());
    if (!parts_file_path(folder, whole, "") || !parts_file_path(path, whole, PARTS_RUN) ||
        !write_id(trace, path))
        return error_set_errno(error, errno, "cannot create '%s" PARTS_SUFFIX "'", whole);
    /* Only a hint, so a file system without links may refuse it. */
    if (journal_dir[0] && parts_file_path(path, whole, PARTS_JOURNALS) &&
        symlink(journal_dir, path) != 0)
        say("if this run is killed, `opscope recover` may need --journal-dir");
    trace->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (trace->watcher >= 0 && inotify_add_watch(trace->watcher, folder, IN_CREATE) < 0) {
        close(trace->watcher);
        trace->watcher = -1;
    }
    return true;
}

bool run_trace_claim(struct run_trace *trace, const char *name, const struct settings *settings,
                     const char *journal_dir, struct error *error)
{
    char path[PATH_MAX];
    bool is_gzip;
    if (!choose_path(trace, name, path, error) || !format_for_path(path, &is_gzip, error) ||
        !settings_check_for_run(settings, false, path, error))
        return false;
    if (is_gzip && !zlib_load())
        return error_set(error, "cannot write '%s' without libz.so.1: install zlib", name);
    run_place_vacate(&trace->place, path);
    if (!claim_with_folder(trace, path, error))
        return false;
    if (fill_parts_folder(trace, journal_dir, error))
        return true;
    run_trace_discard(trace);
    return false;
}

static bool is_listed(const struct part_list *parts, const struct part *made)
{
    for (size_t i = 0; i < parts->count; i++)
        if (parts->items[i].stream_id == made->stream_id)
            return true;
    return false;
}

/* A living process puts its own part back. One that had ended cannot. */
static bool has_lost_a_stream(const struct run_trace *trace)
{
    _Alignas(struct inotify_event) char events[4096];
    struct part_list parts;
    bool has_lost = trace->watcher < 0;
    if (!parts_list(trace->placeholder.path, &parts, NULL))
        return true;
    for (ssize_t size; !has_lost && (size = read(trace->watcher, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            struct part made;
            has_lost |=
                event->mask & IN_Q_OVERFLOW ||
                (event->len && part_parse_name(event->name, &made) && !is_listed(&parts, &made));
            at += sizeof *event + event->len;
        }
    }
    part_list_free(&parts);
    return has_lost;
}

static void mark_incomplete(const char *path)
{
    struct output note;
    struct error error;
    if (segment_create(path, os_random_id(), 0, &note, &error)) {
        trace_write_empty(&note, true, &error);
        output_close(&note);
    }
}

bool run_trace_check(struct run_trace *trace, const char *journal_dir)
{
    const char *path = trace->placeholder.path;
    char marker[PATH_MAX];
    if (!parts_exist(path)) {
        say("'%s" PARTS_SUFFIX "' was removed while the command ran, and with it the trace", path);
        run_trace_discard(trace);
        return false;
    }
    if (journal_count_other_users(journal_dir, trace->id)) {
        say("some processes became another user, and the trace may lack their events. To record "
            "them, run opscope as that user");
        mark_incomplete(path);
    }
    if ((parts_file_path(marker, path, PARTS_RUN) && path_exists(marker)) ||
        !has_lost_a_stream(trace))
        return true;
    say("'%s" PARTS_SUFFIX "' was removed while the command ran, with the events of the processes "
        "that had ended",
        path);
    mark_incomplete(path);
    return true;
}

void run_trace_make_way(struct run_trace *trace)
{
    const char *path = trace->placeholder.path;
    char from[PATH_MAX], to[PATH_MAX];
    struct stat status;
    struct output beside;
    struct claim claim = {.path = path, .goes_beside = true, .pid = getpid()};
    if (stat(path, &status) != 0 || !status.st_size || !trace_claim(&claim, &beside, NULL))
        return;
    if (path_format(from, "%s" PARTS_SUFFIX, path) &&
        path_format(to, "%s" PARTS_SUFFIX, beside.path) && rename(from, to) == 0) {
        say("the command wrote '%s' itself, so the trace has another name", path);
        output_close(&trace->placeholder);
        trace->placeholder = beside;
    } else {
        unlink(beside.path);
        output_close(&beside);
    }
}

void run_trace_discard(const struct run_trace *trace)
{
    const char *path = trace->placeholder.path;
    struct part_list parts;
    if (parts_list(path, &parts, NULL))
        for (size_t i = 0; i < parts.count; i++)
            unlink(parts.items[i].path);
    part_list_free(&parts);
    runtime_parts_remove(path);
    parts_remove_folder(path);
    if (held_file_is_at(&trace->placeholder.file, path))
        unlink(path);
    if (trace->scratch[0])
        rmdir(trace->scratch);
}
