/* Each capture's settings and state, and the calls that change them. */
#pragma once

#include <stdbool.h>

#include "opscope/adapter.h"
#include "record/host/drain_thread.h"

enum control_verb { CONTROL_RUN, CONTROL_STOP, CONTROL_PAUSE, CONTROL_RESUME, CONTROL_CLOSE };

/* Applies the environment: settings, autostart and `opscope run`. */
void control_init(void);

/* Under process_lock(), in the child. */
void control_after_fork(void);

/* Locks, starts the drain if need be, and runs one command. */
bool control_call(struct command *command);

/* Everything below needs this lock. The drain thread may only try it: its holder may be waiting
 * for the drain. */
bool control_lock(struct error *error);
bool control_try_lock(void);
void control_unlock(void);

/* `resets` puts MXNet's keys back to the environment's values first. */
bool control_configure(enum owner owner, size_t count, const char *const *keys,
                       const char *const *values, bool resets, struct error *error);
bool control_get(enum owner owner, const char *key, struct buffer *value, struct error *error);
bool control_change_state(enum owner owner, enum control_verb verb, struct error *error);
opscope_outside *control_enter(size_t count, const char *const *keys, const char *const *values,
                               struct error *error);
bool control_leave(const opscope_outside *outside, struct error *error);
bool control_dump(enum owner owner, bool is_finished, struct error *error);
struct stats *control_take_stats(enum owner owner, bool resets, struct error *error);

/* Under `opscope run`: obeys what the job was told before this process had a journal. */
void control_catch_up(void);

/* The same, taking the lock, for a first event that must not be recorded on stale orders. */
void control_catch_up_now(void);

/* These need no lock. */
const char *control_default_filename(void); /* the environment's, if it gives one */
opscope_state control_state(enum owner owner);
bool control_is_under_run(void);
