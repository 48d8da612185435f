#include "record/host/run_commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "record/run_environment.h"

static void apply(const char *line, struct settings *settings, opscope_state *state)
{
    struct error error;
    bool is_stopped = *state == OPSCOPE_STOPPED;
    if (strcmp(line, "run") == 0 || (strcmp(line, "resume") == 0 && !is_stopped))
        *state = OPSCOPE_RUNNING;
    else if (strcmp(line, "pause") == 0 && !is_stopped)
        *state = OPSCOPE_PAUSED;
    else if (strcmp(line, "stop") == 0)
        *state = OPSCOPE_STOPPED;
    else if (strncmp(line, "set ", 4) == 0 && !settings_assign(settings, line + 4, &error))
        warn("ignoring a setting of `opscope run`: %s", error.text);
}

void run_commands_from_environment(struct settings *settings, opscope_state *state)
{
    const char *commands = secure_getenv(RUN_COMMANDS_VARIABLE);
    char *lines = commands ? strdup(commands) : NULL;
    for (char *rest = lines; rest;)
        apply(strsep(&rest, "\n"), settings, state);
    free(lines);
}

void run_commands_from_file(const char *trace_path, struct settings *settings, opscope_state *state)
{
    char path[PATH_MAX], *line = NULL;
    size_t capacity = 0;
    struct stat status;
    bool is_own = parts_file_path(path, trace_path, PARTS_COMMANDS) && lstat(path, &status) == 0 &&
                  S_ISREG(status.st_mode) && status.st_uid == geteuid();
    FILE *commands = is_own ? fopen(path, "re") : NULL;
    if (!commands)
        return;
    while (getline(&line, &capacity, commands) > 0) {
        line[strcspn(line, "\n")] = '\0';
        apply(line, settings, state);
    }
    free(line);
    fclose(commands);
}
