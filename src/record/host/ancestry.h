/* Who else was autostarted into the same file: an ancestor that records too, or a real MXNet. */
#pragma once

#include <stdbool.h>

/* The trace's name is then the ancestor's, even if it has not made the file yet. Looking in /proc
 * spares the host a setenv(), which is not safe once it has threads. */
bool has_autostarted_ancestor(void);

/* Whether a real MXNet in this process has been autostarted, and will write this file at exit. */
bool is_mxnets_file(const char *path);
