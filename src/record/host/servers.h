/* profile_process=server: a worker's calls, sent over the program's own channel and applied at its
 * other end. docs/servers.md gives the form of a command. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether these settings are for the servers. */
bool servers_are_addressed(size_t count, const char *const *keys, const char *const *values);

/* As opscope_configure() returns. */
int servers_configure(size_t count, const char *const *keys, const char *const *values);
