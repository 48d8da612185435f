/* Telling whether this thread is in a signal handler, where it must not start a thread. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* A handler runs with its own signal blocked, so this looks for a handled signal that is blocked
 * now and ordinarily is not, and then for a handler's frame on the stack.
 * It cannot see a handler installed with SA_NODEFER or SA_RESETHAND. */
bool may_be_in_signal_handler(const sigset_t *blocked, const sigset_t *ordinarily_blocked);
