/* The public calls for settings, state and statistics: each drives the program's capture. */
#include <stdlib.h>

#include "opscope/adapter.h"
#include "record/host/control.h"
#include "record/host/last_error.h"
#include "record/host/servers.h"
#include "record/host/session.h"
#include "render/display.h"
#include "render/stats_render.h"

static int unlock_with(bool ok, const struct error *error)
{
    control_unlock();
    return ok ? 0 : fail_with(error);
}

static int configure(size_t count, const char *const *keys, const char *const *values, bool resets)
{
    struct error error;
    if (count && (!keys || !values))
        return fail("the lists of keys and values must not be null");
    if (resets && servers_are_addressed(count, keys, values))
        return servers_configure(count, keys, values);
    if (!control_lock(&error))
        return fail_with(&error);
    return unlock_with(control_configure(OWNER_PROGRAM, count, keys, values, resets, &error),
                       &error);
}

int opscope_set(const char *key, const char *value)
{
    return configure(1, &key, &value, false);
}

int opscope_configure(size_t count, const char *const *keys, const char *const *values)
{
    return configure(count, keys, values, true);
}

static char *take_text(struct buffer *text)
{
    char *taken = buffer_take(text);
    if (!taken)
        fail("out of memory");
    return taken;
}

char *opscope_get(const char *key)
{
    struct error error;
    struct buffer value = {0};
    if (!control_lock(&error)) {
        fail_with(&error);
        return NULL;
    }
    return unlock_with(control_get(OWNER_PROGRAM, key, &value, &error), &error) ? NULL
                                                                                : take_text(&value);
}

static int change_state(enum control_verb verb)
{
    struct error error;
    if (!control_lock(&error))
        return fail_with(&error);
    return unlock_with(control_change_state(OWNER_PROGRAM, verb, &error), &error);
}

int opscope_start(void)
{
    return change_state(CONTROL_RUN);
}

int opscope_stop(void)
{
    return change_state(CONTROL_STOP);
}

int opscope_pause(void)
{
    return change_state(CONTROL_PAUSE);
}

int opscope_resume(void)
{
    return change_state(CONTROL_RESUME);
}

int opscope_adapter_close(void)
{
    return change_state(CONTROL_CLOSE);
}

char *opscope_adapter_file(void)
{
    struct command command = {COMMAND_FIND_FILE, .owner = OWNER_PROGRAM};
    struct buffer path = {0};
    if (session_has_journal() && !control_call(&command)) {
        fail_with(&command.error);
        return NULL;
    }
    buffer_put_text(&path, command.plan.path);
    return take_text(&path);
}

opscope_outside *opscope_adapter_enter(size_t count, const char *const *keys,
                                       const char *const *values)
{
    struct error error;
    if (!control_lock(&error)) {
        fail_with(&error);
        return NULL;
    }
    opscope_outside *outside = control_enter(count, keys, values, &error);
    unlock_with(outside != NULL, &error);
    return outside;
}

int opscope_adapter_leave(opscope_outside *outside)
{
    struct error error;
    int status = control_lock(&error) ? unlock_with(control_leave(outside, &error), &error)
                                      : fail_with(&error);
    free(outside);
    return status;
}

opscope_state opscope_get_state(void)
{
    session_init();
    return control_state(OWNER_PROGRAM);
}

int opscope_dump(bool finished)
{
    struct error error;
    if (!control_lock(&error))
        return fail_with(&error);
    return unlock_with(control_dump(OWNER_PROGRAM, finished, &error), &error);
}

const char *opscope_version(void)
{
    return OPSCOPE_VERSION;
}

opscope_stats *opscope_stats_take(bool reset)
{
    struct error error;
    if (!control_lock(&error)) {
        fail_with(&error);
        return NULL;
    }
    struct stats *stats = control_take_stats(OWNER_PROGRAM, reset, &error);
    unlock_with(stats != NULL, &error);
    return (opscope_stats *)stats;
}

char *opscope_stats_render(const opscope_stats *stats, const char *format, const char *sort_by,
                           bool ascending)
{
    struct render_options options = {format, sort_by, ascending, .width = terminal_width(1)};
    struct buffer text = {0};
    struct error error;
    if (!stats)
        fail("the statistics are null");
    else if (!stats_render((const struct stats *)stats, &options, &text, &error))
        fail_with(&error);
    else
        return take_text(&text);
    buffer_free(&text);
    return NULL;
}

void opscope_stats_destroy(opscope_stats *stats)
{
    stats_destroy((struct stats *)stats);
}
