#include "base/progress.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

enum { QUIET_MS = 500, REDRAW_MS = 100, BAR_CELLS = 20, LINE_BYTES = 120 };

static bool is_enabled;
static pthread_t owner; /* the rest is that thread's */
static int64_t next_ns;
static bool is_showing;

void progress_enable(void)
{
    is_enabled = isatty(STDERR_FILENO);
    owner = pthread_self();
    next_ns = monotonic_ns() + QUIET_MS * NS_PER_MS;
}

static bool may_draw(void)
{
    return is_enabled && pthread_equal(owner, pthread_self());
}

/* A line that wraps cannot be redrawn, and a name must not drive the terminal. */
static void draw(char *line)
{
    struct winsize size = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_col <= strlen(line))
        line[size.ws_col - 1] = '\0';
    for (char *at = line; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    dprintf(STDERR_FILENO, "\r%s\x1b[K", line);
}

void progress_show(const char *what, const char *name, uint64_t done, uint64_t total)
{
    if (!may_draw() || monotonic_ns() < next_ns)
        return;
    next_ns = monotonic_ns() + REDRAW_MS * NS_PER_MS;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return;
    char line[LINE_BYTES], bar[BAR_CELLS + 1] = {0};
    const char *base_name = name ? path_base_name(name) : "";
    if (total) {
        double share = (double)MIN(done, total) / (double)total;
        memset(bar, '=', (size_t)(share * BAR_CELLS));
        snprintf(line, sizeof line, "[%-*s] %3d%%  %.20s %.60s", BAR_CELLS, bar, (int)(share * 100),
                 what, base_name);
    } else {
        snprintf(line, sizeof line, "%.0f MB  %.20s %.60s", (double)done / 1e6, what, base_name);
    }
    draw(line);
    is_showing = true;
}

void progress_clear(void)
{
    static const char erase[] = "\r\x1b[K";
    if (may_draw() && is_showing)
        is_showing = write(STDERR_FILENO, erase, sizeof erase - 1) < 0;
}
