#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/child.h"
#include "cli/job.h"
#include "cli/orphans.h"
#include "cli/prefix.h"
#include "cli/preload.h"
#include "cli/run_summary.h"
#include "cli/run_trace.h"
#include "cli/runtime_tools.h"
#include "cli/verb.h"
#include "format/gather.h"
#include "format/runtime_parts.h"
#include "format/writer.h"
#include "record/launcher.h"
#include "record/run_environment.h"
#include "record/settings.h"

enum { STATUS_OWN_FAILURE = 125, STATUS_CANNOT_EXECUTE = 126, STATUS_NOT_FOUND = 127 };

enum {
    SWEEP_EVERY_MS = 1000, /* dead workers' journals must not pile up in shared memory */

    /* PyTorch's workers take five seconds to notice that their parent has been killed. */
    STRAGGLER_PATIENCE_MS = 6000,
    STRAGGLER_POLL_MS = 10,
};

struct launch {
    const char *name; /* of the trace, as the user wrote it */
    char program[PATH_MAX];
    struct settings settings;
    struct buffer commands;
    char journal_dir[PATH_MAX];
    struct preloads preloads;

    struct run_trace trace;
    struct child child;
};

static bool add_setting(struct launch *launch, const char *assignment, struct error *error)
{
    char key[64];
    if (!settings_assign(&launch->settings, assignment, error))
        return false;
    text_copy(key, sizeof key, (struct text){assignment, strcspn(assignment, "=")});
    const char *canonical = settings_canonical_key(key);
    if (canonical && strcmp(canonical, "filename") == 0)
        launch->name = strchr(assignment, '=') + 1;
    else if (strchr(assignment, '\n'))
        return error_set(error, "the value of %s must be on one line", key);
    else
        buffer_printf(&launch->commands, "set %s\n", assignment);
    return true;
}

/* The job's processes may each have another working directory. */
static bool fix_journal_dir(struct launch *launch, struct error *error)
{
    const char *folder = launch->settings.journal_dir;
    if (!folder[0])
        return true;
    if (!realpath(folder, launch->journal_dir) || access(folder, W_OK | X_OK) != 0)
        return error_set_errno(error, errno, "cannot use '%s' as journal_dir", folder);
    buffer_printf(&launch->commands, "set journal_dir=%s\n", launch->journal_dir);
    return true;
}

static bool export_environment(struct launch *launch, struct error *error)
{
    struct buffer python_path = {0};
    const char *earlier = getenv("PYTHONPATH");
    buffer_printf(&python_path, "%s/share/opscope/bootstrap", install_prefix());
    size_t length = python_path.size;
    const char *bootstrap = buffer_text(&python_path);
    bool is_there =
        earlier && strncmp(earlier, bootstrap, length) == 0 && strchr(":", earlier[length]);
    bool can_join = path_exists(bootstrap) && !strchr(bootstrap, ':');
    if (!can_join)
        say("cannot use '%s', so the operators of Python's runtimes will not be recorded",
            bootstrap);
    if (earlier && earlier[0]) /* an empty entry would mean the working directory */
        buffer_printf(&python_path, ":%s", earlier);
    bool ok = (is_there || !can_join || setenv("PYTHONPATH", buffer_text(&python_path), 1) == 0) &&
              setenv(PREFIX_VARIABLE, install_prefix(), 1) == 0 &&
              setenv(RUN_VARIABLE, launch->trace.placeholder.path, 1) == 0 &&
              setenv(RUN_ID_VARIABLE, launch->trace.id, 1) == 0 &&
              setenv(RUN_COMMANDS_VARIABLE, buffer_text(&launch->commands), 1) == 0 &&
              preloads_export(&launch->preloads) && runtime_tools_export() &&
              launcher_export_variables() && !python_path.failed && !launch->commands.failed;
    buffer_free(&python_path);
    return ok || error_no_memory(error);
}

static struct sweep sweep_job(const struct launch *launch, bool hides_failures)
{
    struct sweep sweep = {launch->trace.placeholder.path,
                          launch->journal_dir[0] ? launch->journal_dir : NULL, .is_quiet = true,
                          .hides_failures = hides_failures};
    sweep_orphans(&sweep);
    return sweep;
}

static void supervise(struct launch *launch)
{
    const char *path = launch->trace.placeholder.path;
    bool can_fold = true; /* a failure is tried again, and told, at the end */
    while (!child_wait(&launch->child, SWEEP_EVERY_MS * NS_PER_MS)) {
        size_t left;
        sweep_job(launch, true);
        can_fold = can_fold && runtime_parts_fold(path, true, &left, NULL);
    }

    struct sweep sweep = sweep_job(launch, true);
    int64_t start_ns = monotonic_ns();
    while ((sweep.alive || runtime_parts_in_use(path)) &&
           monotonic_ns() - start_ns < STRAGGLER_PATIENCE_MS * NS_PER_MS &&
           child_linger(&launch->child, STRAGGLER_POLL_MS * NS_PER_MS))
        sweep = sweep_job(launch, true);
    if (sweep.failed)
        sweep = sweep_job(launch, false);
    child_release_signals(&launch->child);
    if (sweep.alive)
        job_flush_run(path, sweep.journal_dir);
}

static void say_if_signalled(const struct launch *launch)
{
    const struct run_place *place = &launch->trace.place;
    char who[32] = "the command";
    if (place->role == RUN_AS_RANK)
        snprintf(who, sizeof who, "rank %u", place->rank.number);
    if (WIFSIGNALED(launch->child.status))
        say("%s was ended by signal %d (%s)", who, WTERMSIG(launch->child.status),
            strsignal(WTERMSIG(launch->child.status)));
}

static void conclude(struct launch *launch)
{
    const char *path = launch->trace.placeholder.path;
    struct error error;
    size_t left;
    if (!run_trace_check(&launch->trace, launch->journal_dir[0] ? launch->journal_dir : NULL))
        return;
    run_trace_make_way(&launch->trace);
    runtime_parts_fold(path, false, &left, NULL); /* so that the summary need not read them too */
    say_if_signalled(launch);
    const struct run_place *place = &launch->trace.place;
    struct rank_census census = run_place_count_ranks(path);
    bool is_speaker = run_place_is_speaker(place, census);
    bool is_readable_later = !launch->trace.scratch[0] && !text_has_suffix(path, ".pftrace");
    struct run_findings findings =
        is_speaker ? print_summary(path, is_readable_later) : (struct run_findings){0};
    findings.has_ranks = place->role != RUN_ALONE || census.has_other_ranks;
    if (is_speaker && !findings.has_openmp) /* conda-forge's libgomp may be LLVM's runtime */
        runtime_tools_advise(launch->program);
    if (launch->trace.scratch[0]) {
        run_trace_discard(&launch->trace);
    } else if (trace_gather(path, &left, &error)) {
        if (is_speaker || place->role == RUN_AS_NODE || left)
            print_next_steps(&launch->trace, left, findings);
    } else {
        say("%s. The trace is whole in '%s" PARTS_SUFFIX "', where every verb reads it, and "
            "`opscope recover` finishes the job",
            error.text, path);
        if (launch->child.status == 0)
            exit(STATUS_OWN_FAILURE);
    }
}

static int cannot_run(const char *program, int cause)
{
    say("cannot run '%s': %s", program, strerror(cause));
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"set", required_argument, NULL, 's'},
        {"paused", no_argument, NULL, 'p'},       {"malloc", no_argument, NULL, 'm'},
        {"no-ggml", no_argument, NULL, 'g'},      {"mpi", no_argument, NULL, 'M'},
        {"no-mpi", no_argument, NULL, 'N'},       {0}};
    static struct launch launch = {.name = "profile.ops", .preloads.has_ggml = true};
    struct error error;
    settings_set_defaults(&launch.settings);
    settings_read_environment(&launch.settings);
    for (int option; (option = verb_next_option(&run_verb, argc, argv, "+o:s:", options)) != -1;) {
        if (option == 'o')
            launch.name = optarg;
        else if (option == 'p')
            buffer_put_text(&launch.commands, "pause\n");
        else if (option == 'm')
            launch.preloads.has_malloc = true;
        else if (option == 'g')
            launch.preloads.has_ggml = false;
        else if (option == 'M' || option == 'N')
            launch.preloads.mpi_choice = option == 'M' ? PRELOAD_ALWAYS : PRELOAD_NEVER;
        else if (!add_setting(&launch, optarg, &error))
            return report_error(&error, STATUS_OWN_FAILURE);
    }
    if (optind == argc)
        return verb_usage_error(&run_verb, "run needs a command");
    if (!launch.name[0])
        return verb_usage_error(&run_verb, "-o needs a file name");
    if (launch.preloads.has_malloc && !launch.settings.profile_memory &&
        !launch.settings.profile_all)
        return verb_usage_error(&run_verb, "--malloc needs profile_memory, which is off");

    /* Looked for first, so that a mistyped command does not move the last trace aside. */
    if (!find_program(argv[optind], launch.program))
        return cannot_run(argv[optind], errno);
    run_place_find(&launch.trace.place, argv + optind);
    if (!settings_check(&launch.settings, &error) || !fix_journal_dir(&launch, &error) ||
        !preloads_locate(&launch.preloads, launch.program, &error) ||
        !run_trace_claim(&launch.trace, launch.name, &launch.settings, launch.journal_dir, &error))
        return report_error(&error, STATUS_OWN_FAILURE);
    bool has_forked = false;
    if (!export_environment(&launch, &error) ||
        !child_start(&launch.child, argv + optind, &has_forked)) {
        int status = cannot_run(argv[optind], errno);
        run_trace_discard(&launch.trace);
        return has_forked ? status : STATUS_OWN_FAILURE;
    }
    supervise(&launch);
    conclude(&launch);
    child_imitate_exit(&launch.child);
}

const struct verb run_verb = {
    .name = "run",
    .summary = "record a command and its children, and print the table",
    .help =
        "Usage: opscope run [-o FILE] [--set KEY=VALUE]... [OPTION]... -- COMMAND [ARGUMENT...]\n"
        "\n"
        "Records COMMAND and its children into one file, and prints the top of the table to\n"
        "stderr. The trace survives however they end. It exits as COMMAND did; its own\n"
        "failures are 125, 126 (cannot execute) and 127 (not found).\n"
        "\n"
        "  -o, --output FILE    profile.ops by default; also .json, .json.gz, .pftrace, /dev/null\n"
        "  -s, --set KEY=VALUE  one of the settings below; so is OPSCOPE_<KEY>\n"
        "      --paused         record nothing until `opscope ctl PID resume`\n"
        "      --malloc         record every malloc() and free(), for `opscope memory`\n"
        "      --no-ggml        do not preload the library that sees llama.cpp's operators\n"
        "      --mpi, --no-mpi  record MPI's calls, or do not; the default is to if MPI is likely\n"
        "\n"
        "Examples:\n"
        "  opscope run -o profile.json -- python train.py\n"
        "  opscope run --set keep_last=500MB -- ./long_job.sh\n"
        "  opscope run -- llama-bench -m model.gguf\n"
        "  opscope run -- torchrun --nproc-per-node 8 train.py\n"
        "  mpirun -n 64 opscope run -- ./solver\n"
        "\n"
        "Settings, with their defaults:\n",
    .run = run,
    .put_more_help = settings_describe,
    .usage_status = STATUS_OWN_FAILURE,
};
