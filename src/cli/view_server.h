/* The web server behind `opscope view`. It has no folder and opens no file: all that it can send is
 * one descriptor and one page, each at a path that it is given. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct site {
    const char *trace_path; /* in the URL. Both hold a secret */
    const char *page_path;
    const char *page;
    const char *ui_origin; /* the only other site that may read the trace */
    int trace_fd;
    uint64_t trace_size;
};

/* A socket that listens on 127.0.0.1. A port of 0 is any, and is replaced. -1 leaves errno. */
int server_listen(uint16_t *port);

/* Serves until `stop_fd` can be read. */
bool server_run(int listener, int stop_fd, const struct site *site, struct error *error);
