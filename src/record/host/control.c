#include "record/host/control.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/codec.h"
#include "base/os.h"
#include "format/trace_family.h"
#include "record/file_pattern.h"
#include "record/host/allocations.h"
#include "record/host/ancestry.h"
#include "record/host/lock.h"
#include "record/host/run_commands.h"
#include "record/host/session.h"
#include "record/host/switches.h"
#include "record/host/tools.h"
#include "record/run_environment.h"

struct control {
    struct settings settings;
    struct capture_plan plan;
    opscope_state state;
    bool is_finished; /* by a dump, since the last start */
};

/* Changed under both locks, so that a fork never sees half of a change. */
static struct control controls[OWNERS];
static _Atomic opscope_state states[OWNERS];
static struct settings from_environment;
static struct lock lock;
static _Atomic int32_t holder;   /* a tid */
static _Atomic int cancel_state; /* a host's ThreadSanitizer does not know our lock */
static bool is_under_run;
static char parents_path[PATH_MAX]; /* a name that this process inherited, and must not take */

/* The change being prepared. It is too large for the stack of a thread that we did not make. */
static struct control draft;

static bool disable_cancelling(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    cancel_state = state;
    return true;
}

bool control_lock(struct error *error)
{
    session_init();
    if (!hot_page.is_ours)
        return error_set(error, "a process that was forked without fork() cannot record");
    if (!lock_acquire(&lock))
        return error_set(error, "another thread's call to the profiler has not returned");
    holder = os_thread_id();
    return disable_cancelling();
}

bool control_try_lock(void)
{
    return lock_try(&lock) && disable_cancelling();
}

void control_unlock(void)
{
    int state = cancel_state;
    holder = 0;
    lock_release(&lock);
    pthread_setcancelstate(state, NULL);
}

opscope_state control_state(enum owner owner)
{
    return states[owner];
}

bool control_is_under_run(void)
{
    return is_under_run;
}

const char *control_default_filename(void)
{
    return from_environment.filename;
}

static bool call_drain(struct command *command)
{
    return (drain_thread_is_caller() || session_start_drain(&command->error)) &&
           drain_thread_call(command);
}

bool control_call(struct command *command)
{
    /* A signal handler that calls exit() may have interrupted this thread's own call. */
    if (holder == os_thread_id())
        return call_drain(command);
    if (!control_lock(&command->error))
        return false;
    bool ok = call_drain(command);
    control_unlock();
    return ok;
}

static bool send(struct command *command, struct error *error)
{
    if (call_drain(command))
        return true;
    *error = command->error;
    return false;
}

static void publish_locked(enum owner owner)
{
    const struct control *control = &controls[owner];
    session_set_plan(owner, &control->plan);
    if (owner == OWNER_PROGRAM || is_under_run)
        switches_set(owner, &control->settings, control->state);
    states[owner] = control->state;
}

static bool commit(enum owner owner, struct error *error)
{
    struct process_guard guard;
    if (!process_lock(&guard))
        return error_set(error, "the profiler's lock is stuck");
    if (draft.state != OPSCOPE_STOPPED && controls[owner].state == OPSCOPE_STOPPED)
        switches_restart_schedule(owner);
    controls[owner] = draft;
    settings_copy_process_keys(&controls[OWNERS - 1 - owner].settings, &draft.settings);
    session_set_options(&draft.settings);
    publish_locked(owner);
    process_unlock(&guard);
    switches_notify();
    return true;
}

static bool goes_beside(enum owner owner, const char *path)
{
    return strcmp(path, parents_path) == 0 || (owner == OWNER_PROGRAM && is_mxnets_file(path));
}

static void update_plan(enum owner owner, struct control *control)
{
    control->plan.is_running = control->state != OPSCOPE_STOPPED;
    control->plan.is_discrete = owner == OWNER_PROGRAM && !control->settings.continuous_dump;
    control->plan.goes_beside = goes_beside(owner, control->plan.path);
    control->plan.period_ns = control->settings.dump_period_ns;
    /* The parts of a run become one file of another format only if they are all there. */
    bool may_delete = owner == OWNER_PROGRAM || text_has_suffix(control->plan.path, ".ops");
    control->plan.keep_last = may_delete ? control->settings.keep_last : (struct keep_last){0};
}

static bool send_plan(enum owner owner, unsigned flags, struct error *error)
{
    static struct command command;
    struct process_guard guard;
    if (!session_has_journal() && process_lock(&guard)) { /* it is about to be made */
        session_set_journal_choices(&draft.settings);
        process_unlock(&guard);
    }
    update_plan(owner, &draft);
    command = (struct command){COMMAND_REPLAN, owner, flags, .plan = draft.plan};
    if (flags & REPLAN_NEW_FILE && controls[owner].state == OPSCOPE_STOPPED)
        allocations_forget(owner);
    return send(&command, error);
}

static bool resolve_filename(const struct settings *settings, char path[PATH_MAX],
                             struct error *error)
{
    return pattern_absolute(path, settings->filename) ||
           error_set_errno(error, errno, "cannot create '%s'", settings->filename);
}

static bool check_journal_settings(const struct settings *before, const struct settings *after,
                                   struct error *error)
{
    struct stat status;
    bool is_new_folder = strcmp(before->journal_dir, after->journal_dir) != 0;
    if (is_new_folder && after->journal_dir[0] &&
        (stat(after->journal_dir, &status) != 0 || !S_ISDIR(status.st_mode)))
        return error_set(error, "journal_dir '%s' is not a folder", after->journal_dir);
    static bool has_warned;
    if (session_has_journal() && !has_warned &&
        (is_new_folder || before->buffer_size != after->buffer_size ||
         before->clock != after->clock) &&
        !session_journal_follows(after)) {
        has_warned = true;
        warn("this process has its journal already: journal_dir, buffer_size and clock now apply "
             "only to its forked children");
    }
    return true;
}

/* Whether the program's settings now call for another file. */
static bool choose_file(const struct control *before, bool is_filename_given, unsigned *flags,
                        struct error *error)
{
    /* Without this, a relative name would follow the host into another directory. */
    bool is_renamed = strcmp(before->settings.filename, draft.settings.filename) != 0;
    if ((is_renamed || is_filename_given) &&
        !resolve_filename(&draft.settings, draft.plan.path, error))
        return false;
    is_renamed = strcmp(before->plan.path, draft.plan.path) != 0 ||
                 (!before->plan.goes_beside && is_mxnets_file(draft.plan.path));
    bool is_over = before->is_finished && before->state == OPSCOPE_STOPPED;
    if (!is_renamed && !(is_filename_given && is_over && before->settings.continuous_dump) &&
        keep_last_is_set(before->settings.keep_last) == keep_last_is_set(draft.settings.keep_last))
        return true;
    *flags |= REPLAN_NEW_FILE | (is_over ? REPLAN_FINISHED : 0);
    draft.is_finished = false;
    draft.plan.is_armed = draft.state != OPSCOPE_STOPPED;
    *flags |= draft.plan.is_armed ? REPLAN_OPEN_NOW : 0;
    return true;
}

static bool change_settings(const struct control *before, size_t count, const char *const *keys,
                            const char *const *values, bool *is_filename_given, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!settings_set(&draft.settings, keys[i], values[i], error))
            return false;
        const char *key = settings_canonical_key(keys[i]);
        *is_filename_given |= key && strcmp(key, "filename") == 0;
    }
    return settings_check(&draft.settings, error) &&
           check_journal_settings(&before->settings, &draft.settings, error);
}

bool control_configure(enum owner owner, size_t count, const char *const *keys,
                       const char *const *values, bool resets, struct error *error)
{
    const struct control *before = &controls[owner];
    bool is_filename_given = resets;
    draft = *before;
    if (resets)
        settings_copy_mxnet_keys(&draft.settings, &from_environment);
    if (!change_settings(before, count, keys, values, &is_filename_given, error))
        return false;

    unsigned flags = 0;
    if (before->settings.aggregate_stats && !draft.settings.aggregate_stats)
        flags |= REPLAN_RESET_STATS;
    if (owner == OWNER_RUN
            ? !settings_check_for_run(&draft.settings, is_filename_given, before->plan.path, error)
            : before->plan.is_armed && !choose_file(before, is_filename_given, &flags, error))
        return false;
    update_plan(owner, &draft);
    bool needs_drain = before->plan.is_armed || (flags && session_has_journal());
    return (!needs_drain || send_plan(owner, flags, error)) && commit(owner, error);
}

bool control_get(enum owner owner, const char *key, struct buffer *value, struct error *error)
{
    return settings_get(&controls[owner].settings, key, value, error);
}

static bool start(enum owner owner, struct error *error)
{
    zstd_load(); /* here, as the drain would wait for the loader's lock if our caller held it */
    if (!draft.plan.is_armed && !resolve_filename(&draft.settings, draft.plan.path, error))
        return false;
    draft.plan.is_armed = true;
    draft.state = OPSCOPE_RUNNING;
    draft.is_finished = false;
    return send_plan(owner, REPLAN_OPEN_NOW, error) && commit(owner, error);
}

/* It stops even if the flush fails. */
static bool stop(enum owner owner, bool closes, struct error *error)
{
    if (!draft.plan.is_armed)
        return true;
    unsigned flags =
        REPLAN_FLUSH |
        (draft.state != OPSCOPE_STOPPED && !draft.plan.goes_beside ? REPLAN_OPEN_NOW : 0);
    draft.state = OPSCOPE_STOPPED;
    if (closes) {
        flags = REPLAN_FLUSH | REPLAN_NEW_FILE | REPLAN_FINISHED;
        draft.plan.is_armed = draft.is_finished = false;
    }
    update_plan(owner, &draft);
    return session_start_drain(error) && commit(owner, error) && send_plan(owner, flags, error);
}

static bool change_state(enum owner owner, enum control_verb verb, struct error *error)
{
    draft = controls[owner];
    if (draft.state != OPSCOPE_STOPPED &&
        (draft.settings.profile_memory || draft.settings.profile_all))
        allocations_catch_up(owner);
    if (verb == CONTROL_RUN)
        return start(owner, error);
    if (verb == CONTROL_STOP || verb == CONTROL_CLOSE)
        return stop(owner, verb == CONTROL_CLOSE, error);
    if (draft.state != OPSCOPE_STOPPED)
        draft.state = verb == CONTROL_PAUSE ? OPSCOPE_PAUSED : OPSCOPE_RUNNING;
    return commit(owner, error);
}

bool control_change_state(enum owner owner, enum control_verb verb, struct error *error)
{
    bool starts = verb == CONTROL_RUN || verb == CONTROL_RESUME;
    if (owner == OWNER_PROGRAM && !starts) /* first, or VTune would sample the flush */
        tools_follow(verb == CONTROL_PAUSE ? OPSCOPE_PAUSED : OPSCOPE_STOPPED);
    bool ok = change_state(owner, verb, error);
    if (owner == OWNER_PROGRAM && starts && ok)
        tools_follow(OPSCOPE_RUNNING);
    return ok;
}

static bool is_same_recording(const struct control *a, const struct control *b)
{
    return strcmp(a->plan.path, b->plan.path) == 0 &&
           keep_last_is_set(a->settings.keep_last) == keep_last_is_set(b->settings.keep_last);
}

struct opscope_outside {
    struct control control;
    opscope_state of_tools;
    uint32_t generation;
};

opscope_outside *control_enter(size_t count, const char *const *keys, const char *const *values,
                               struct error *error)
{
    const struct control *before = &controls[OWNER_PROGRAM];
    bool is_filename_given = false, was_stopped = before->state == OPSCOPE_STOPPED;
    opscope_outside *outside = malloc(sizeof *outside);
    if (!outside) {
        error_no_memory(error);
        return NULL;
    }
    outside->control = draft = *before;
    outside->of_tools = tools_followed();
    outside->generation = fork_generation();
    zstd_load();
    bool ok = change_settings(before, count, keys, values, &is_filename_given, error) &&
              (!(is_filename_given || was_stopped) ||
               resolve_filename(&draft.settings, draft.plan.path, error));
    unsigned flags = REPLAN_OPEN_NOW | REPLAN_RESET_STATS;
    if (was_stopped || !is_same_recording(before, &draft))
        flags |= REPLAN_NEW_FILE | (was_stopped && before->is_finished ? REPLAN_FINISHED : 0);
    draft.plan.is_armed = true;
    draft.state = OPSCOPE_RUNNING;
    draft.is_finished = false;
    if (ok && send_plan(OWNER_PROGRAM, flags, error) && commit(OWNER_PROGRAM, error)) {
        tools_follow(OPSCOPE_RUNNING);
        return outside;
    }
    free(outside);
    return NULL;
}

bool control_leave(const opscope_outside *outside, struct error *error)
{
    const struct control *wanted = &outside->control;
    bool was_stopped = wanted->state == OPSCOPE_STOPPED, ok = true;
    struct error later;
    tools_follow(outside->of_tools);
    draft = controls[OWNER_PROGRAM];
    if (was_stopped || !is_same_recording(wanted, &draft))
        ok = stop(OWNER_PROGRAM, true, error);
    draft = *wanted;
    draft.plan.is_armed = !was_stopped;
    draft.is_finished = false;
    bool is_parents = outside->generation != fork_generation();
    if (is_parents && wanted->plan.is_armed)
        memcpy(parents_path, wanted->plan.path, PATH_MAX);
    if (!was_stopped &&
        !send_plan(OWNER_PROGRAM, is_parents ? 0 : REPLAN_OPEN_NOW, ok ? error : &later)) {
        draft.state = OPSCOPE_STOPPED;
        draft.plan.is_armed = ok = false;
    }
    update_plan(OWNER_PROGRAM, &draft);
    return commit(OWNER_PROGRAM, ok ? error : &later) && ok;
}

bool control_dump(enum owner owner, bool is_finished, struct error *error)
{
    draft = controls[owner];
    if (!draft.plan.is_armed)
        return true;
    draft.is_finished |= is_finished;
    struct command command = {COMMAND_DUMP, .owner = owner};
    memcpy(command.plan.path, draft.settings.gpu_memory_profile_filename_prefix, PATH_MAX);
    return commit(owner, error) && send(&command, error);
}

struct stats *control_take_stats(enum owner owner, bool resets, struct error *error)
{
    struct command command = {COMMAND_TAKE_STATS, owner, .flags = resets ? REPLAN_RESET_STATS : 0};
    if (session_has_journal())
        return send(&command, error) ? command.stats : NULL;
    struct stats *empty = stats_create();
    if (!empty)
        error_no_memory(error);
    return empty;
}

void control_catch_up(void)
{
    struct error error;
    if (session_is_settled())
        return;
    draft = controls[OWNER_RUN];
    run_commands_from_file(draft.plan.path, &draft.settings, &draft.state);
    /* A journal in private memory leaves no sign of its process, so the file must. */
    const struct journal *journal = session_journal();
    unsigned flags = journal && !journal->path[0] ? REPLAN_OPEN_NOW : 0;
    if (!send_plan(OWNER_RUN, flags, &error) || !commit(OWNER_RUN, &error))
        warn("%s", error.text);
    session_mark_settled();
}

void control_catch_up_now(void)
{
    if (is_under_run && holder != os_thread_id() && control_lock(NULL)) {
        control_catch_up();
        control_unlock();
    }
}

static void join_run(const char *path)
{
    struct control *run = &controls[OWNER_RUN];
    is_under_run = true;
    run->plan.is_armed = true;
    run->state = OPSCOPE_RUNNING;
    text_copy(run->plan.path, sizeof run->plan.path, text_of(path));
    const char *id = secure_getenv(RUN_ID_VARIABLE);
    text_copy(run->plan.run_id, sizeof run->plan.run_id, text_of(id));
    run_commands_from_environment(&run->settings, &run->state);
    run_commands_from_file(path, &run->settings, &run->state);
    settings_copy_process_keys(&controls[OWNER_PROGRAM].settings, &run->settings);
}

static void autostart(struct control *program)
{
    struct error error;
    if (!resolve_filename(&program->settings, program->plan.path, &error)) {
        warn("autostart: %s", error.text);
        return;
    }
    /* Every rank has this name, and no code that expects a file under it. */
    char tagged[PATH_MAX];
    if (rank_has_company(session_rank()) && !pattern_has(program->plan.path, 'r') &&
        strcmp(program->plan.path, "/dev/null") != 0 &&
        path_with_tag(tagged, program->plan.path, FAMILY_RANK "%r"))
        memcpy(program->plan.path, tagged, PATH_MAX);
    program->plan.is_armed = true;
    if (has_autostarted_ancestor())
        memcpy(parents_path, program->plan.path, PATH_MAX);
    program->state = OPSCOPE_RUNNING;
}

void control_init(void)
{
    struct process_guard guard;
    settings_set_defaults(&from_environment);
    settings_read_environment(&from_environment);
    for (int owner = 0; owner < OWNERS; owner++)
        controls[owner].settings = from_environment;
    const char *run_path = secure_getenv(RUN_VARIABLE);
    if (run_path && run_path[0] == '/')
        join_run(run_path);
    if (from_environment.autostart)
        autostart(&controls[OWNER_PROGRAM]);
    if (is_under_run || from_environment.autostart)
        zstd_load(); /* now, as the first event may come anywhere */
    if (!process_lock(&guard))
        return;
    session_set_options(&controls[OWNER_PROGRAM].settings);
    for (int owner = 0; owner < OWNERS; owner++) {
        update_plan(owner, &controls[owner]);
        publish_locked(owner);
    }
    process_unlock(&guard);
    if (controls[OWNER_PROGRAM].state == OPSCOPE_RUNNING)
        tools_follow(OPSCOPE_RUNNING);
    if (is_under_run && controls[OWNER_RUN].state != OPSCOPE_RUNNING)
        session_start_drain(NULL); /* or `opscope ctl` would have no one to talk to */
}

void control_after_fork(void)
{
    struct control *program = &controls[OWNER_PROGRAM];
    if (program->plan.is_armed)
        memcpy(parents_path, program->plan.path, PATH_MAX);
    else
        pattern_absolute(parents_path, program->settings.filename);
    program->plan.is_armed &= program->state != OPSCOPE_STOPPED;
    update_plan(OWNER_PROGRAM, program);
    for (int owner = 0; owner < OWNERS; owner++)
        publish_locked(owner);
    bool awaits_ctl = is_under_run && controls[OWNER_RUN].state != OPSCOPE_RUNNING;
    switches_set_detour(awaits_ctl ? DETOUR_ALL : DETOUR_WANTED);
}
