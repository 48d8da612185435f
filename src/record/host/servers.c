#include "record/host/servers.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/printable.h"
#include "record/host/control.h"
#include "record/host/last_error.h"
#include "record/host/lock.h"
#include "record/host/session.h"

#define GREETING "opscope/1 "

enum { CONFIG = OPSCOPE_SERVERS_DUMP_FINISHED + 1, VERBS };
enum { MOST_BYTES = 1 << 16, MOST_SETTINGS = 128 };

static const char *const verbs[VERBS] = {[OPSCOPE_SERVERS_START] = "run",
                                         [OPSCOPE_SERVERS_STOP] = "stop",
                                         [OPSCOPE_SERVERS_PAUSE] = "pause",
                                         [OPSCOPE_SERVERS_RESUME] = "resume",
                                         [OPSCOPE_SERVERS_DUMP] = "dump",
                                         [OPSCOPE_SERVERS_DUMP_FINISHED] = "finish",
                                         [CONFIG] = "config"};
static const char hex_digits[] = "0123456789ABCDEF";

static bool is_plain(char c)
{
    return c > ' ' && c <= '~';
}

static bool is_key(const char *key, const char *wanted)
{
    const char *known = key ? settings_canonical_key(key) : NULL;
    return known && strcmp(known, wanted) == 0;
}

/* These decide how much memory the server gives up, and how long its threads may be held. */
static bool may_be_sent(const char *key, struct error *error)
{
    return !settings_is_process_key(key) ||
           error_set(error, "%s is not for a worker to set: set it where the server starts", key);
}

/* ---- The worker ---- */

static struct transport {
    opscope_transport *send;
    void *context;
} transport; /* under process_lock() */

int opscope_set_transport(opscope_transport *send, void *context)
{
    struct process_guard guard;
    session_init();
    if (!process_lock(&guard))
        return fail("the profiler's lock is stuck");
    transport = (struct transport){send, context};
    process_unlock(&guard);
    return 0;
}

static void put_setting(struct buffer *line, const char *key, const char *value)
{
    buffer_printf(line, " %s=", key);
    for (; *value; value++) {
        if (is_plain(*value) && *value != '%')
            buffer_put_char(line, *value);
        else
            buffer_printf(line, "%%%02X", (unsigned)(uint8_t)*value);
    }
}

/* Checked here too, as a channel may carry no answers. */
static bool put_settings(struct buffer *line, size_t count, const char *const *keys,
                         const char *const *values, struct error *error)
{
    struct settings *trial = calloc(1, sizeof *trial);
    bool ok = trial || error_no_memory(error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = settings_set(trial, keys[i], values[i], error) && may_be_sent(keys[i], error);
        if (ok && settings_canonical_key(keys[i]) && !is_key(keys[i], "profile_process"))
            put_setting(line, settings_canonical_key(keys[i]), values[i]);
    }
    free(trial);
    return ok;
}

char *opscope_adapter_make_command(const char *verb, size_t count, const char *const *keys,
                                   const char *const *values)
{
    struct buffer line = {0};
    struct error error;
    buffer_printf(&line, GREETING "%s", verb);
    bool ok = put_settings(&line, count, keys, values, &error);
    buffer_put_char(&line, '\n');
    if (ok && (line.size > MOST_BYTES || count > MOST_SETTINGS))
        ok = error_set(&error, "there are too many settings for one command");
    char *command = ok ? buffer_take(&line) : NULL;
    buffer_free(&line);
    if (!command)
        fail("%s", ok ? "out of memory" : error.text);
    return command;
}

/* It holds no lock while it sends: the transport may block, or call the profiler itself. */
int opscope_adapter_send_command(const char *command)
{
    struct process_guard guard;
    struct error cause = {""}, shown;
    session_init();
    if (!process_lock(&guard))
        return fail("the profiler's lock is stuck");
    struct transport chosen = transport;
    process_unlock(&guard);
    if (!chosen.send)
        return fail("profile_process=server needs a transport to the servers, and there is none: "
                    "call opscope_set_transport(), or in Python profiler.set_kvstore_handle()");
    if (chosen.send(chosen.context, command, cause.text, sizeof cause.text) == 0)
        return 0;
    cause.text[sizeof cause.text - 1] = '\0';
    copy_printable(shown.text, sizeof shown.text, cause.text, true);
    return fail("not every server has obeyed: %s",
                shown.text[0] ? shown.text : "the transport gave no cause");
}

static int send_verb(int verb, size_t count, const char *const *keys, const char *const *values)
{
    char *command = opscope_adapter_make_command(verbs[verb], count, keys, values);
    int status = command ? opscope_adapter_send_command(command) : -1;
    free(command);
    return status;
}

int opscope_tell_servers(opscope_servers_command command)
{
    return (unsigned)command < CONFIG ? send_verb((int)command, 0, NULL, NULL)
                                      : fail("%d is not a command for servers", (int)command);
}

bool servers_are_addressed(size_t count, const char *const *keys, const char *const *values)
{
    for (size_t i = count; i-- > 0;)
        if (is_key(keys[i], "profile_process"))
            return values[i] && strcmp(values[i], "server") == 0;
    return false;
}

int servers_configure(size_t count, const char *const *keys, const char *const *values)
{
    return send_verb(CONFIG, count, keys, values);
}

/* ---- The server ---- */

/* Too large for the stack of a thread that we did not make. */
struct received {
    int verb;
    size_t count;
    const char *keys[MOST_SETTINGS + 1]; /* the last is for the file's name */
    const char *values[MOST_SETTINGS + 1];
    char filename[PATH_MAX];
    char line[]; /* what the keys and values point into */
};

static int hex_value(char digit)
{
    const char *found = digit ? strchr(hex_digits, digit) : NULL;
    return found ? (int)(found - hex_digits) : -1;
}

static bool unescape(char *value)
{
    char *to = value;
    for (const char *from = value; *from; from++) {
        if (*from != '%') {
            *to++ = *from;
            continue;
        }
        int high = hex_value(from[1]), low = high < 0 ? -1 : hex_value(from[2]);
        if (low < 0 || (high == 0 && low == 0))
            return false;
        *to++ = (char)(high * 16 + low);
        from += 2;
    }
    *to = '\0';
    return true;
}

/* The newline shows that nothing was cut off. */
static bool check_line(const char *bytes, size_t size, struct error *error)
{
    if (!bytes || size < strlen(GREETING) || memcmp(bytes, GREETING, strlen(GREETING)) != 0)
        return error_set(error, "this is not a command that this version of opscope can read");
    if (size > MOST_BYTES)
        return error_set(error, "the command is longer than %d bytes", MOST_BYTES);
    size_t length = 0;
    while (length < size && (is_plain(bytes[length]) || bytes[length] == ' '))
        length++;
    return (length == size - 1 && bytes[length] == '\n') ||
           error_set(error, "the command is cut or damaged: it must be one whole line");
}

static bool parse_line(struct received *command, struct error *error)
{
    char *rest = command->line + strlen(GREETING);
    const char *verb = strsep(&rest, " ");
    while (command->verb < VERBS && strcmp(verb, verbs[command->verb]) != 0)
        command->verb++;
    if (command->verb == VERBS)
        return error_set(error, "this server's opscope does not know the command '%.100s'", verb);
    if (rest && command->verb != CONFIG)
        return error_set(error, "the command '%s' takes no settings", verb);
    while (rest) {
        char *value = strsep(&rest, " ");
        const char *key = strsep(&value, "=");
        if (!value || !unescape(value))
            return error_set(error, "the command is damaged at its setting '%.100s'", key);
        if (command->count == MOST_SETTINGS)
            return error_set(error, "there are too many settings for one command");
        if (!may_be_sent(key, error))
            return false;
        command->keys[command->count] = key;
        command->values[command->count++] = value;
    }
    return true;
}

/* Adds the name that this server takes in place of `wanted`. Its prefix also keeps a sender away
 * from files that are not a server's traces. */
static bool add_filename(struct received *command, const char *wanted, struct error *error)
{
    const char *name = path_base_name(wanted), *prefix = "";
    if (name[0] == '\0')
        return error_set(error, "the filename '%.200s' names no file", wanted);
    if (strcmp(wanted, "/dev/null") != 0)
        prefix = session_rank().is_known ? "rank%r_" : "%h-%p_";
    command->keys[command->count] = "filename";
    command->values[command->count++] = command->filename;
    return path_format(command->filename, "%.*s%s%s", (int)(name - wanted), wanted, prefix, name) ||
           error_set(error, "the filename is too long");
}

static bool configure(struct received *command, struct error *error)
{
    const char *wanted = control_default_filename();
    for (size_t i = 0; i < command->count; i++)
        if (is_key(command->keys[i], "filename"))
            wanted = command->values[i];
    return add_filename(command, wanted, error) &&
           control_configure(OWNER_PROGRAM, command->count, command->keys, command->values, true,
                             error);
}

/* A name that nobody has chosen is every server's, so it gets the prefix too. */
static bool start(struct received *command, struct error *error)
{
    struct buffer name = {0};
    bool ok = control_get(OWNER_PROGRAM, "filename", &name, error);
    if (ok && control_state(OWNER_PROGRAM) == OPSCOPE_STOPPED &&
        strcmp(buffer_text(&name), control_default_filename()) == 0)
        ok = add_filename(command, control_default_filename(), error) &&
             control_configure(OWNER_PROGRAM, 1, command->keys, command->values, false, error);
    buffer_free(&name);
    return ok && control_change_state(OWNER_PROGRAM, CONTROL_RUN, error);
}

static bool obey(struct received *command, struct error *error)
{
    switch (command->verb) {
    case CONFIG:
        return configure(command, error);
    case OPSCOPE_SERVERS_START:
        return start(command, error);
    case OPSCOPE_SERVERS_STOP:
        return control_change_state(OWNER_PROGRAM, CONTROL_STOP, error);
    case OPSCOPE_SERVERS_PAUSE:
        return control_change_state(OWNER_PROGRAM, CONTROL_PAUSE, error);
    case OPSCOPE_SERVERS_RESUME:
        return control_change_state(OWNER_PROGRAM, CONTROL_RESUME, error);
    default:
        return control_dump(OWNER_PROGRAM, command->verb == OPSCOPE_SERVERS_DUMP_FINISHED, error);
    }
}

static bool apply(const char *bytes, size_t size, struct error *error)
{
    struct received *command = calloc(1, sizeof *command + size);
    if (!command)
        return error_no_memory(error);
    memcpy(command->line, bytes, size - 1);
    bool ok = parse_line(command, error) && control_lock(error);
    if (ok) {
        ok = obey(command, error);
        control_unlock();
    }
    free(command);
    return ok;
}

int opscope_apply_command(const char *command, size_t size)
{
    struct error error, shown;
    if (check_line(command, size, &error) && apply(command, size, &error))
        return 0;
    copy_printable(shown.text, sizeof shown.text, error.text, false); /* it quotes the sender */
    return fail_with(&shown);
}
