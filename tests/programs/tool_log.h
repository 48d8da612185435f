/* What the two stand-in tools share. Each call is a line of the file that TOOL_LOG names:
 * the tool, pid, tid, function and arguments, with tabs between. Like a real tool they allocate,
 * change errno, and tear themselves down at exit. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LINE_BYTES = 8192 };

static int log_file = -1;
static atomic_bool is_torn_down;

static void tear_down(void)
{
    is_torn_down = 1;
}

static void open_log(void)
{
    const char *path = getenv("TOOL_LOG");
    if (log_file >= 0 || !path)
        return;
    log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (atexit(tear_down) != 0)
        abort();
}

/* The tests' handlers are for SIGUSR1. */
static const char *fault(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (sigismember(&blocked, SIGUSR1) && !sigismember(&blocked, SIGUSR2))
        return "in a handler: ";
    return is_torn_down ? "after exit: " : "";
}

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...)
{
    char *line = malloc(LINE_BYTES);
    if (!line)
        abort();
    va_list arguments;
    va_start(arguments, format);
    int size = sprintf(line, TOOL "\t%d\t%ld\t%s", getpid(), syscall(SYS_gettid), fault());
    size += vsnprintf(line + size, LINE_BYTES - 1 - (size_t)size, format, arguments);
    va_end(arguments);
    if (size >= LINE_BYTES - 1)
        abort();
    line[size++] = '\n';
    if (write(log_file, line, (size_t)size) != size)
        abort();
    free(line);
    errno = EDOM;
}
