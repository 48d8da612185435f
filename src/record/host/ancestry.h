/* Whether this process's autostart is its own, or was inherited from one that records too. */
#pragma once

#include <stdbool.h>

/* The trace's name is then the ancestor's, even if it has not made the file yet. Looking in /proc
 * spares the host a setenv(), which is not safe once it has threads. */
bool has_autostarted_ancestor(void);
