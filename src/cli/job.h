/* The recording processes of a running job, and talking to them through their journals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/file.h"

struct job_process {
    int64_t pid;
    char *journal;
};

struct job {
    struct job_process *processes;
    size_t count;
    size_t capacity;
    char run_path[PATH_MAX]; /* FILE, if this is the whole of an `opscope run`; else "" */
};

/* A process and its descendants. Fails if there is no such process, or it is another user's. */
bool job_find(struct job *job, int64_t pid, struct error *error);

/* The pid of this user's one recording job. With none or several, the error says which. */
bool job_guess(int64_t *pid, struct error *error);

void job_free(struct job *job);

enum answer { ANSWERED, REFUSED, GONE };

/* Sends one command, and waits a bounded time for the reply, which may be NULL. */
enum answer job_ask(const struct job_process *process, const char *request, struct buffer *reply,
                    struct error *error);

/* Asks what is left of a run to write all that it has. */
void job_flush_run(const char *trace_path, const char *journal_dir);
