#include "base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

enum { QUIET_MS = 500, REDRAW_MS = 100, BAR_CELLS = 20, LINE_BYTES = 120 };

static int64_t next_ns; /* 0 while it is off */
static bool is_showing;

void progress_enable(void)
{
    if (isatty(STDERR_FILENO))
        next_ns = monotonic_ns() + QUIET_MS * NS_PER_MS;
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
    if (!next_ns || monotonic_ns() < next_ns)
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
    if (is_showing)
        is_showing = write(STDERR_FILENO, erase, sizeof erase - 1) < 0;
}
