#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/quantity.h"
#include "cli/job.h"
#include "cli/verb.h"
#include "format/parts.h"
#include "record/settings.h"

/* A job's later processes start from its environment, so they need to hear of this too. */
static bool leave_for_latecomers(const struct job *job, const char *command)
{
    char path[PATH_MAX];
    if (!job->run_path[0] || strcmp(command, "dump") == 0 || strcmp(command, "state") == 0)
        return true;
    int fd = parts_file_path(path, job->run_path, PARTS_COMMANDS)
                 ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
                 : -1;
    bool ok = fd >= 0 && dprintf(fd, "%s\n", command) > 0;
    if (!ok)
        say("cannot write '%s': %s. Processes that start later will not hear of this", path,
            strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool tell_processes(const struct job *job, const char *command, size_t *told)
{
    bool ok = true;
    for (size_t i = 0; i < job->count; i++) {
        struct error error;
        struct buffer reply = {0};
        enum answer answer = job_ask(&job->processes[i], command, &reply, &error);
        if (answer == REFUSED)
            ok = !report_error(&error, STATUS_FAILED);
        else if (answer == ANSWERED && reply.size)
            printf("%" PRId64 " %s\n", job->processes[i].pid, buffer_text(&reply));
        *told += answer == ANSWERED;
        buffer_free(&reply);
    }
    return ok;
}

static bool check_for_run(const char *command, const char *run_path, struct error *error)
{
    static struct settings trial;
    settings_set_defaults(&trial);
    trial.filename[0] = '\0';
    return strncmp(command, "set ", 4) != 0 ||
           (settings_assign(&trial, command + 4, error) &&
            settings_check_for_run(&trial, trial.filename[0], run_path, error));
}

static int tell_job(int64_t pid, const char *command)
{
    struct job job;
    struct error error;
    size_t told = 0;
    if (!job_find(&job, pid, &error))
        return report_error(&error, STATUS_BAD_INPUT);
    if (job.run_path[0] && !check_for_run(command, job.run_path, &error)) {
        job_free(&job);
        return report_error(&error, STATUS_BAD_INPUT);
    }
    /* Written down first and looked for again, so that no process can fall between the two. */
    bool ok = leave_for_latecomers(&job, command), is_run = job.run_path[0];
    job_free(&job);
    if (!job_find(&job, pid, &error))
        return report_error(&error, STATUS_BAD_INPUT);
    ok &= tell_processes(&job, command, &told);
    job_free(&job);
    if (ok && !told)
        say(is_run ? "no process of this job has begun to record: this holds for those that do"
                   : "the process has ended");
    return ok && (told || is_run) ? STATUS_OK : STATUS_FAILED;
}

static int set_all(int64_t pid, char **assignments, int count)
{
    static struct settings trial;
    struct error error;
    settings_set_defaults(&trial);
    if (!count)
        return verb_usage_error(&ctl_verb, "set needs KEY=VALUE");
    for (int i = 0; i < count; i++) {
        if (!settings_assign(&trial, assignments[i], &error) || !settings_check(&trial, &error))
            return report_error(&error, STATUS_BAD_INPUT);
        if (strchr(assignments[i], '\n'))
            return verb_usage_error(&ctl_verb, "a setting's value must be on one line");
    }
    int status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < count; i++) {
        struct buffer command = {0};
        buffer_printf(&command, "set %s", assignments[i]);
        status = tell_job(pid, buffer_text(&command));
        buffer_free(&command);
    }
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{0}};
    static const char *const commands[] = {"run", "stop", "pause", "resume", "dump", "state"};
    uint64_t pid;
    verb_next_option(&ctl_verb, argc, argv, "", options);
    if (argc - optind < 2 || !parse_count(argv[optind], &pid) || pid > INT32_MAX)
        return verb_usage_error(&ctl_verb, "ctl needs a process id and a command");
    const char *command = argv[optind + 1];
    if (strcmp(command, "set") == 0)
        return set_all((int64_t)pid, argv + optind + 2, argc - optind - 2);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(command, commands[i]) == 0)
            return argc - optind == 2 ? tell_job((int64_t)pid, command)
                                      : verb_usage_error(&ctl_verb, "%s takes no more", command);
    return verb_usage_error(&ctl_verb,
                            "unknown command '%s': the commands are run, stop, pause, "
                            "resume, dump, state and set",
                            command);
}

const struct verb ctl_verb = {
    .name = "ctl",
    .summary = "start, stop or reconfigure a running job's recording",
    .help = "Usage: opscope ctl PID run|stop|pause|resume|dump|state\n"
            "       opscope ctl PID set KEY=VALUE...\n"
            "\n"
            "Drives the recording of one of your own processes and its descendants: that of\n"
            "`opscope run` if they are under it, and else the program's own. PID may be that of\n"
            "`opscope run` itself. After stop or dump, the trace holds all that came before.\n"
            "\n"
            "Examples:\n"
            "  opscope run --paused -- python train.py &\n"
            "  opscope ctl $! set record_shapes=true\n"
            "  opscope ctl $! resume; sleep 10; opscope ctl $! stop\n"
            "  opscope stats profile.ops\n",
    .run = run,
};
