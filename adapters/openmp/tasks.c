/* Only an explicit task's ompt_data_t is ever written. LLVM's runtime keeps a worker's implicit
 * task and a taskwait's stand-in task in one slot, and aborts if it finds that in use. */
#include "tasks.h"

#include <stdlib.h>

#include "regions.h"

/* Of OpenMP 5.1, which older headers lack. */
enum { FLAG_TASKWAIT = 0x10, STATUS_TASKWAIT_COMPLETE = 8 };

struct taskgroup {
    struct taskgroup *outer;
    struct cohort *members;
    struct place *place;
    bool follows_children; /* that were unfinished when it began, and are not its members */
};

struct task {
    struct context context; /* it is a member of the phase and the inherited group */
    struct cohort *siblings;
    struct depend_table **table_of_siblings; /* only until it is submitted */
    struct depends *depends;
    uint64_t id;
    opscope_name name;
    opscope_job job;
    opscope_span run;
    const ompt_data_t *beneath; /* the task that its thread will go back to; NULL unless it runs */
    bool is_submitted;
    bool has_arrow;
    bool has_started;
};

static ompt_get_task_info_t task_info;
static struct task not_followed;

/* The innermost context in a taskwait with depend clauses. The runtime does not say whose ends. */
static _Thread_local struct context *waiter;
static _Thread_local size_t waiters_not_followed; /* within it */

void tasks_init(ompt_get_task_info_t get_task_info)
{
    task_info = get_task_info;
}

static struct task *task_of(const ompt_data_t *data)
{
    return data && data->ptr != &not_followed ? data->ptr : NULL;
}

struct context *context_of(const ompt_data_t *data)
{
    if (data && !data->ptr)
        return implicit_context();
    struct task *task = task_of(data);
    return task ? &task->context : NULL;
}

void context_forget_children(struct context *context)
{
    cohort_release(context->children);
    context->children = NULL;
    context->has_children = false;
    depend_table_clear(&context->table);
}

/* ---- Waits ---- */

static void begin_wait(struct context *context, enum construct construct, const void *code)
{
    context->wait_name = construct_name(construct, place_of(code, context->place), context->place);
    context->wait = opscope_begin(context->wait_name);
}

/* Its end replaces this list. It is for a wait that never ends. */
static void name_candidates(const struct context *context, bool has_more)
{
    opscope_job jobs[COHORT_LISTED + 1];
    size_t count = cohort_listed(context->children, jobs);
    if (has_more || !context->children || context->children->has_unlisted)
        jobs[count++] = job_with_id(0);
    opscope_adapter_waits_for(context->wait, jobs, count);
}

static void taskwait(struct context *context, ompt_scope_endpoint_t endpoint, const void *code)
{
    if (endpoint == ompt_scope_begin) {
        begin_wait(context, TASKWAIT, code);
        if (!cohort_is_finished(context->children))
            name_candidates(context, false);
    } else if (context->has_children) {
        cohort_end_wait(context->children, context->wait, context->wait_name);
        context_forget_children(context);
    } else {
        opscope_wait_end(opscope_adapter_waits_for(context->wait, NULL, 0));
    }
}

static void wait_for_group(struct context *context, ompt_scope_endpoint_t endpoint)
{
    struct taskgroup *group = context->group;
    if (!group || context->groups_lost)
        return;
    if (endpoint == ompt_scope_end) {
        cohort_end_wait(group->members, context->wait, context->wait_name);
        return;
    }
    context->wait_name = construct_name(TASKGROUP, group->place, context->place);
    context->wait = opscope_begin(context->wait_name);
    opscope_job unknown = job_with_id(0);
    if (!group->follows_children)
        name_candidates(context, true);
    else
        opscope_adapter_waits_for(context->wait, &unknown, 1);
}

void on_wait_for_tasks(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *data,
                       const void *code)
{
    struct context *context = context_of(data);
    if (context && kind == ompt_sync_region_taskwait)
        taskwait(context, endpoint, code);
    else if (context)
        wait_for_group(context, endpoint);
}

static void open_group(struct context *context, const void *code)
{
    struct taskgroup *group = context->groups_lost ? NULL : malloc(sizeof *group);
    if (!group) {
        context->groups_lost++;
        return;
    }
    *group = (struct taskgroup){context->group, cohort_create(), place_of(code, context->place),
                                !cohort_is_finished(context->children)};
    context->group = group;
}

static void close_group(struct context *context)
{
    struct taskgroup *group = context->group;
    if (context->groups_lost) {
        context->groups_lost--;
    } else if (group) {
        context->group = group->outer;
        cohort_release(group->members);
        free(group);
    }
}

void on_sync_region(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *parallel,
                    ompt_data_t *data, const void *code)
{
    (void)parallel;
    struct context *context = kind == ompt_sync_region_taskgroup ? context_of(data) : NULL;
    if (context && endpoint == ompt_scope_begin)
        open_group(context, code);
    else if (context)
        close_group(context);
}

static void begin_wait_for_depends(struct context *context, const void *code)
{
    if (!context || waiters_not_followed) {
        waiters_not_followed++;
        return;
    }
    context->outer_waiter = waiter;
    waiter = context;
    begin_wait(context, TASKWAIT, code);
}

static void await_depends(const ompt_dependence_t *clauses, size_t count)
{
    if (!waiter || waiters_not_followed || waiter->awaited)
        return;
    opscope_job jobs[DEPENDS_LISTED + 1];
    waiter->awaited = depends_enter(&waiter->table, 0, clauses, count);
    size_t listed = depends_list(waiter->awaited, jobs);
    jobs[listed++] = job_with_id(0);
    opscope_adapter_waits_for(waiter->wait, jobs, listed);
}

static void end_wait_for_depends(void)
{
    if (waiters_not_followed) {
        waiters_not_followed--;
    } else if (waiter) {
        depends_end_wait(waiter->awaited, waiter->wait);
        waiter->awaited = NULL;
        waiter = waiter->outer_waiter;
    }
}

/* ---- Making a task ---- */

static void submit(struct task *task)
{
    opscope_job after[DEPENDS_LISTED];
    size_t count = depends_list(task->depends, after);
    task->is_submitted = true;
    task->has_arrow = opscope_enabled(task->name);
    task->job = opscope_adapter_job_submit(task->id, task->name, 0, after, count);
}

static void adopt(struct task *task, struct context *parent, const void *code)
{
    struct place *place = place_of(code, parent->place);
    if (!place && parent->is_in_taskloop && parent->group) /* the one that the loop implies */
        place = parent->group->place;
    task->name = construct_name(parent->is_in_taskloop ? TASKLOOP : TASK, place, parent->place);
    task->context.place = place ? place : parent->place;
    task->context.phase = cohort_join(parent->phase);
    task->context.inherited_group =
        cohort_join(parent->group ? parent->group->members : parent->inherited_group);
    if (!parent->has_children)
        parent->children = cohort_create();
    parent->has_children = true;
    task->siblings = cohort_join(parent->children);
    cohort_list(parent->children, task->id);
    if (parent->children && parent->is_in_taskloop)
        parent->children->has_unlisted = true;
}

/* A long taskloop is split by some of its own tasks, on behalf of a parent on another thread. */
static void copy_sibling(struct task *task, const struct task *sibling)
{
    task->name = sibling->name;
    task->context.place = sibling->context.place;
    task->context.phase = cohort_join(sibling->context.phase);
    task->context.inherited_group = cohort_join(sibling->context.inherited_group);
    task->siblings = cohort_join(sibling->siblings);
}

void on_task_create(ompt_data_t *encountering, const ompt_frame_t *frame, ompt_data_t *data,
                    int flags, int has_dependences, const void *code)
{
    (void)frame;
    if (flags & FLAG_TASKWAIT)
        begin_wait_for_depends(context_of(encountering), code);
    if (!(flags & ompt_task_explicit) || flags & FLAG_TASKWAIT)
        return;
    ompt_data_t *running = NULL;
    task_info(0, NULL, &running, NULL, NULL, NULL);
    bool is_split = running && running != encountering && running != data;
    struct task *sibling = is_split ? task_of(running) : NULL;
    struct context *parent = is_split ? NULL : context_of(encountering);
    struct task *task = sibling || parent ? malloc(sizeof *task) : NULL;
    data->ptr = task ? task : &not_followed;
    if (!task) {
        if (sibling || parent)
            opscope_adapter_count_dropped(1);
        return;
    }
    *task = (struct task){.id = opscope_adapter_new_job_ids(1)};
    if (sibling)
        copy_sibling(task, sibling);
    else
        adopt(task, parent, code);
    if (has_dependences && parent)
        task->table_of_siblings = &parent->table;
    else
        submit(task);
}

void on_dependences(ompt_data_t *data, const ompt_dependence_t *clauses, int count)
{
    if (count <= 0 || clauses->dependence_type == ompt_dependence_type_source ||
        clauses->dependence_type == ompt_dependence_type_sink)
        return; /* between the iterations of an ordered loop */
    struct task *task = task_of(data);
    if (!data->ptr) {
        await_depends(clauses, (size_t)count);
    } else if (task && !task->is_submitted) {
        task->depends = depends_enter(task->table_of_siblings, task->id, clauses, (size_t)count);
        submit(task);
    }
}

void on_work(ompt_work_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *parallel,
             ompt_data_t *data, uint64_t count, const void *code)
{
    (void)parallel, (void)count, (void)code;
    struct context *context = kind == ompt_work_taskloop ? context_of(data) : NULL;
    if (context)
        context->is_in_taskloop = endpoint == ompt_scope_begin;
}

/* ---- Running it ---- */

static void suspend(struct task *task)
{
    opscope_end(task->run);
    task->run = (opscope_span){{0, 0}};
    task->beneath = NULL;
}

static void resume(struct task *task, const ompt_data_t *beneath)
{
    suspend(task);
    if (!task->is_submitted) /* its depend clauses were empty */
        submit(task);
    if (!task->has_started)
        depends_start(task->depends, task->job);
    task->run = opscope_job_begin(task->job);
    task->beneath = beneath;
    task->has_started = true;
    /* It was queued only once, however many pieces it runs in. */
    task->job = opscope_adapter_job(task->id, task->name, 0, 0);
}

static void finish(struct task *task)
{
    if (!task->has_started) /* it was cancelled, and must not seem to be still in the queue */
        resume(task, NULL);
    suspend(task);
    depends_finish(task->depends, task->id);
    cohort_finish(task->siblings, task->id, task->has_arrow);
    cohort_finish(task->context.inherited_group, task->id, task->has_arrow);
    cohort_finish(task->context.phase, task->id, task->has_arrow);
    while (task->context.group)
        close_group(&task->context);
    context_forget_children(&task->context);
    free(task);
}

/* A task that another interrupts keeps its span, and the other's nests in it. An untied task gives
 * its thread back, and may be finished by one that is no longer running it. */
void on_task_schedule(ompt_data_t *prior, ompt_task_status_t status, ompt_data_t *next)
{
    struct task *leaving = task_of(prior), *coming = task_of(next);
    switch ((int)status) {
    case ompt_task_switch:
    case ompt_task_yield:
        if (leaving && next && leaving->beneath == next)
            suspend(leaving);
        else if (coming)
            resume(coming, prior);
        break;
    case ompt_task_detach:
        if (leaving)
            suspend(leaving);
        break;
    case ompt_task_complete:
    case ompt_task_late_fulfill:
    case ompt_task_cancel: /* which may come more than once */
        if (leaving) {
            prior->ptr = &not_followed;
            finish(leaving);
        }
        break;
    case STATUS_TASKWAIT_COMPLETE:
        end_wait_for_depends();
        break;
    default:
        break;
    }
}
