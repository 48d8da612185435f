/* A worker hears that a region's last barrier is over only when it is woken for the next region.
 * Its time in the pool is no wait, so the primary thread ends that barrier's span for it. */
#include "regions.h"

#include <stdio.h>
#include <stdlib.h>

/* From one barrier to the next. Nobody can be two ahead, so a team takes turns with two. */
struct phase {
    struct cohort *jobs;
    _Atomic int64_t over_ns; /* when the first thread left its barrier */
};

struct region {
    _Atomic size_t holders; /* its members' threads, and the primary from the start */
    struct place *place;
    opscope_name work_name;
    opscope_span span;
    int64_t start_ns;
    struct phase phases[2];
    struct member *_Atomic members; /* which are freed with it */
};

/* An implicit task. */
struct member {
    struct context context;
    struct region *region; /* NULL for a program's initial task */
    struct member *next;   /* of the team */
    struct member *outer;  /* on this thread */
    struct phase *phase;
    uint64_t work_id; /* 0 in a barrier */
    opscope_span work;
    bool is_primary;
    atomic_bool is_in_barrier; /* whoever clears it ends the span */
};

static _Thread_local struct {
    struct member *member;
    size_t not_followed; /* implicit tasks within that one */
    bool is_named;
} own;

static _Atomic opscope_name key_job_id, key_queued_ns, key_waits_for_all, key_threads;

static opscope_name key(_Atomic opscope_name *cache, const char *text)
{
    opscope_name name = atomic_load_explicit(cache, memory_order_acquire);
    if (!name)
        *cache = name = opscope_intern("", text);
    return name;
}

#define KEY(text) key(&key_##text, #text)

struct context *implicit_context(void)
{
    return own.member && !own.not_followed ? &own.member->context : NULL;
}

/* ---- Work and barriers ---- */

/* Nobody submits it, so it is written as docs/jobs.md specifies a run that has no submission. */
static void begin_work(struct member *member, struct phase *phase, int64_t free_to_start_ns)
{
    member->phase = phase;
    member->context.phase = cohort_join(phase->jobs);
    member->work_id = opscope_adapter_new_job_ids(1);
    member->work = opscope_begin(member->region->work_name);
    opscope_arg_int(member->work, KEY(job_id), (int64_t)member->work_id);
    /* Measured after the begin, or it could seem to be queued later than a wait for it began. */
    if (opscope_enabled(member->region->work_name))
        opscope_arg_int(member->work, KEY(queued_ns), opscope_now_ns() - free_to_start_ns);
}

static void end_work(struct member *member)
{
    if (!member->work_id)
        return;
    opscope_end(member->work);
    cohort_finish(member->phase->jobs, member->work_id, false);
    member->work_id = 0;
}

static void enter_barrier(struct member *member, const void *code)
{
    struct context *context = &member->context;
    struct place *place = code ? place_of(code, context->place) : context->place;
    context->wait_name = construct_name(BARRIER, place, context->place);
    atomic_store_explicit(&member->phase->over_ns, 0, memory_order_relaxed);
    end_work(member);
    context->wait = opscope_begin(context->wait_name);
    /* This stands only if the barrier never ends, when no job was the last to finish. */
    opscope_arg_bool(context->wait, KEY(waits_for_all), true);
    atomic_store_explicit(&member->is_in_barrier, true, memory_order_release);
}

static void end_barrier(struct member *member)
{
    if (!atomic_exchange_explicit(&member->is_in_barrier, false, memory_order_acq_rel))
        return;
    opscope_arg_bool(member->context.wait, KEY(waits_for_all), false);
    cohort_end_wait(member->phase->jobs, member->context.wait, member->context.wait_name);
}

static void begin_next_phase(struct member *member)
{
    struct phase *over = member->phase, *phases = member->region->phases;
    int64_t now_ns = opscope_now_ns(), first_ns = 0;
    bool is_first = atomic_compare_exchange_strong(&over->over_ns, &first_ns, now_ns);
    context_forget_children(&member->context);
    begin_work(member, over == phases ? phases + 1 : phases, is_first ? now_ns : first_ns);
}

void on_barrier(ompt_scope_endpoint_t endpoint, const ompt_data_t *parallel, const void *code)
{
    struct member *member = own.not_followed ? NULL : own.member;
    if (!member || !member->region)
        return;
    if (endpoint == ompt_scope_begin) {
        if (member->work_id)
            enter_barrier(member, code);
        return;
    }
    end_barrier(member);
    if (parallel && !member->work_id) /* which is NULL after a region's last barrier */
        begin_next_phase(member);
}

/* ---- Regions ---- */

void region_begin(ompt_data_t *parallel, const struct context *around, const void *code)
{
    struct place *outer = around ? around->place : NULL, *place = place_of(code, outer);
    /* One with no place at all is the runtime's own, such as that of its helper threads. */
    struct region *region = (place || outer) && !own.not_followed ? malloc(sizeof *region) : NULL;
    parallel->ptr = region;
    if (!region)
        return;
    *region = (struct region){.holders = 1,
                              .place = place ? place : outer,
                              .work_name = construct_name(PARALLEL, place, outer),
                              .phases = {{.jobs = cohort_create()}, {.jobs = cohort_create()}}};
    region->span = opscope_begin(construct_name(REGION, place, outer));
    region->start_ns = opscope_now_ns();
}

static void release_region(struct region *region)
{
    if (atomic_fetch_sub_explicit(&region->holders, 1, memory_order_acq_rel) != 1)
        return;
    for (struct member *member = region->members, *next; member; member = next) {
        next = member->next;
        free(member);
    }
    cohort_release(region->phases[0].jobs);
    cohort_release(region->phases[1].jobs);
    free(region);
}

/* This comes with the end of the primary thread's implicit task. By the callback for the region's
 * own end, LLVM's runtime may have given its ompt_data_t to another team. */
static void end_region(struct region *region)
{
    for (struct member *member = region->members; member; member = member->next)
        end_barrier(member);
    opscope_end(region->span);
}

/* ---- Implicit tasks ---- */

/* Or `why` could not say which of them was late. */
static void name_worker(void)
{
    static atomic_uint workers;
    char name[sizeof "OpenMP worker 4294967295"];
    snprintf(name, sizeof name, "OpenMP worker %u", ++workers);
    opscope_set_thread_name(name);
    own.is_named = true;
}

static void join(struct member *member, struct region *region, unsigned team_size, unsigned index)
{
    atomic_fetch_add_explicit(&region->holders, index != 0, memory_order_relaxed);
    member->region = region;
    member->context.place = region->place;
    member->is_primary = index == 0;
    member->next = region->members;
    while (!atomic_compare_exchange_weak(&region->members, &member->next, member)) {
    }
    if (member->is_primary)
        opscope_arg_int(region->span, KEY(threads), team_size);
    else if (!own.is_named && opscope_enabled(region->work_name))
        name_worker();
    begin_work(member, region->phases, region->start_ns);
}

static void leave(void)
{
    struct member *member = own.member;
    if (own.not_followed) {
        own.not_followed--;
        return;
    }
    if (!member)
        return;
    own.member = member->outer;
    end_work(member);
    end_barrier(member);
    context_forget_children(&member->context);
    struct region *region = member->region;
    if (!region) {
        free(member);
        return;
    }
    if (member->is_primary)
        end_region(region);
    release_region(region);
}

void on_implicit_task(ompt_scope_endpoint_t endpoint, ompt_data_t *parallel, ompt_data_t *data,
                      unsigned team_size, unsigned index, int flags)
{
    (void)data;
    if (endpoint != ompt_scope_begin) {
        leave();
        return;
    }
    struct region *region = parallel ? parallel->ptr : NULL;
    bool is_worker = index && (region || flags & ompt_task_implicit);
    while (is_worker && (own.member || own.not_followed)) /* an end that the runtime left out */
        leave();
    bool is_followed = !own.not_followed && (region || flags & ompt_task_initial);
    struct member *member = is_followed ? malloc(sizeof *member) : NULL;
    if (!member) {
        own.not_followed++;
        if (region && !index) /* it is not freed, as workers may have yet to join it */
            opscope_end(region->span);
        return;
    }
    *member = (struct member){.outer = own.member};
    own.member = member;
    if (region)
        join(member, region, team_size, index);
}
