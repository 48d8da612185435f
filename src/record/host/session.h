/* The process's journal and its drain thread: when they come to be, and how they end. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"
#include "record/journal.h"
#include "record/settings.h"

/* Reads the environment, once. Another library's constructor may call us before ours has run. */
void session_init(void);

/* What a journal made from now on starts with. These need process_lock(). */
void session_set_plan(enum owner owner, const struct capture_plan *plan);
void session_set_journal_choices(const struct settings *settings);
void session_set_options(const struct settings *settings);

/* The journal, made now if need be. NULL if there can be none, or the process is ending.
 * Safe in a signal handler. */
struct journal *session_journal(void);

bool session_has_journal(void);

/* Whether the journal was made with these settings. */
bool session_journal_follows(const struct settings *settings);

/* Makes the journal and the drain thread, if they are not there. Not for a signal handler. */
bool session_start_drain(struct error *error);

/* A process has settled once it has a drain and has caught up with `opscope ctl`. Starting a thread
 * allocates, which would deadlock inside a signal handler or the host's allocator. So raw samples,
 * instants and memory events never settle it. Other spans and objects do, and so do calls that may
 * allocate anyway, unless they look to be in a handler. */
bool session_is_settled(void);
void session_settle(void);
void session_settle_for(uint32_t name); /* if it is being recorded, and is not a memory event */
void session_mark_settled(void);

/* Signals that are blocked outside any handler. Needs process_lock(). */
void session_note_ordinary_signals(const sigset_t *blocked);

/* By those, and the stack. It takes several system calls. */
bool session_may_be_in_signal_handler(void);

/* How long a producer may wait for room. 0 means that it drops at once. */
int64_t session_full_timeout_ns(void);

/* Call without process_lock(). */
struct rank session_rank(void);
