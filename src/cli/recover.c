#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "base/array.h"
#include "cli/orphans.h"
#include "cli/verb.h"
#include "format/gather.h"
#include "format/parts.h"
#include "format/trace_family.h"

struct recover_all {
    struct sweep sweep;
    char **traces;
    size_t trace_count;
    size_t trace_capacity;
};

/* Under a launcher that is still alive, gathering is left to it. */
static bool gather(const char *path)
{
    struct held_file lock;
    struct error error;
    size_t left = 0;
    if (!parts_exist(path))
        return true;
    if (!held_file_open(&lock, path, O_RDWR | O_CREAT, 0666)) {
        say("cannot write '%s': %s", path, strerror(errno));
        return false;
    }
    bool is_ours = file_try_lock(lock.fd);
    bool ok = !is_ours || trace_gather(path, &left, &error);
    held_file_close(&lock);
    if (!ok)
        say("%s", error.text);
    else if (!is_ours || left)
        say("'%s' is still being recorded, so some of it stays in '%s" PARTS_SUFFIX "'", path,
            path);
    else
        say("gathered the parts of '%s'", path);
    return ok;
}

static void note_trace(struct sweep *sweep, const char *path)
{
    struct recover_all *all = CONTAINER_OF(sweep, struct recover_all, sweep);
    for (size_t i = 0; i < all->trace_count; i++)
        if (strcmp(all->traces[i], path) == 0)
            return;
    if (ARRAY_RESERVE(all->traces, all->trace_capacity, all->trace_count + 1) &&
        (all->traces[all->trace_count] = strdup(path)))
        all->trace_count++;
}

/* `name` may be NULL, for every trace. */
static int recover(const char *name, const char *journal_dir)
{
    char path[PATH_MAX];
    if (name && !realpath(name, path) && !path_absolute(path, name)) {
        say("cannot find '%s'", name);
        return STATUS_BAD_INPUT;
    }
    struct recover_all all = {.sweep = {name ? path : NULL, journal_dir, .note_trace = note_trace}};
    sweep_orphans(&all.sweep);
    if (name && parts_exist(path))
        note_trace(&all.sweep, path);
    bool ok = !all.sweep.failed, has_worked = all.trace_count || all.sweep.recovered;
    for (size_t i = 0; i < all.trace_count; i++) {
        ok &= gather(all.traces[i]);
        free(all.traces[i]);
    }
    free(all.traces);
    if (!ok || has_worked)
        return ok ? STATUS_OK : STATUS_FAILED;
    if (name && !path_exists(path)) {
        say("there is no '%s', and no journal for it", name);
        return STATUS_BAD_INPUT;
    }
    if (name)
        say(all.sweep.alive ? "'%s' is still being recorded" : "'%s' has nothing to recover", name);
    else
        say("no journal is waiting");
    return STATUS_OK;
}

static int recover_family(const char *name, const char *journal_dir)
{
    struct path_list members = {0};
    if (!path_exists(name) && !parts_exist(name))
        trace_family_list(name, &members);
    int status = members.count ? STATUS_OK : recover(name, journal_dir);
    for (size_t i = 0; i < members.count; i++) {
        int one = recover(members.paths[i], journal_dir);
        status = MAX(status, one);
    }
    path_list_free(&members);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"journal-dir", required_argument, NULL, 'd'}, {0}};
    const char *journal_dir = NULL;
    while (verb_next_option(&recover_verb, argc, argv, "", options) != -1)
        journal_dir = optarg;
    signal(SIGXFSZ, SIG_IGN);
    int status = optind == argc ? recover(NULL, journal_dir) : STATUS_OK;
    for (int i = optind; i < argc; i++) {
        int one = recover_family(argv[i], journal_dir);
        status = MAX(status, one);
    }
    return status;
}

const struct verb recover_verb = {
    .name = "recover",
    .summary = "add a dead process's last events to its trace",
    .help =
        "Usage: opscope recover [FILE...] [--journal-dir DIR]\n"
        "\n"
        "A process that is killed leaves its last events in a journal. This writes them to its\n"
        "trace, gathers FILE.parts into FILE, and removes the journal. `opscope run` does all\n"
        "that by itself, unless it was killed too. Running processes are left alone.\n"
        "\n"
        "With no FILE, it recovers all of this user's journals, and removes those whose\n"
        "trace's folder is gone. It looks in /dev/shm, $XDG_RUNTIME_DIR, /tmp and\n"
        "$OPSCOPE_JOURNAL_DIR.\n"
        "\n"
        "      --journal-dir DIR  one more place to look\n"
        "\n"
        "Examples:\n"
        "  opscope recover profile.ops && opscope stats profile.ops\n"
        "  opscope recover\n",
    .run = run,
};
