/* Explicit tasks as jobs, and the waits for them: taskwait and taskgroup. */
#pragma once

#include "depends.h"
#include "places.h"

/* What any task, implicit or explicit, passes on to those that it makes, and waits with. Only the
 * thread that is running the task uses it. */
struct context {
    struct place *place;  /* where the task was made; NULL for a program's initial task */
    struct cohort *phase; /* all that the next barrier waits for */
    struct cohort *inherited_group;
    struct taskgroup *group; /* the innermost of its own */
    size_t groups_lost;      /* within that one, for want of memory */
    struct cohort *children; /* since its last taskwait */
    struct depend_table *table;
    bool has_children;
    bool is_in_taskloop;

    opscope_span wait;
    opscope_name wait_name;
    struct depends *awaited;      /* by a taskwait with depend clauses */
    struct context *outer_waiter; /* in another such, further down this thread's stack */
};

/* For when no child can be waited for any more. */
void context_forget_children(struct context *context);

void tasks_init(ompt_get_task_info_t get_task_info);

/* OMPT's callbacks. */
void on_task_create(ompt_data_t *encountering, const ompt_frame_t *frame, ompt_data_t *data,
                    int flags, int has_dependences, const void *code);
void on_dependences(ompt_data_t *data, const ompt_dependence_t *clauses, int count);
void on_task_schedule(ompt_data_t *prior, ompt_task_status_t status, ompt_data_t *next);
void on_work(ompt_work_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *parallel,
             ompt_data_t *data, uint64_t count, const void *code);
void on_sync_region(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *parallel,
                    ompt_data_t *data, const void *code);
void on_wait_for_tasks(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *data,
                       const void *code);

/* NULL if that task is not being followed. */
struct context *context_of(const ompt_data_t *data);
