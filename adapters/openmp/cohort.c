#include "cohort.h"

#include <stdlib.h>

#define HOLDER ((uint64_t)1)
#define MEMBER ((uint64_t)1 << 32)
#define HAS_ARROW ((uint64_t)1)

struct cohort *cohort_create(void)
{
    struct cohort *cohort = malloc(sizeof *cohort);
    if (cohort) {
        atomic_init(&cohort->claims, HOLDER);
        atomic_init(&cohort->last, 0);
        cohort->has_unlisted = false;
        cohort->listed_count = 0;
    }
    return cohort;
}

static struct cohort *claim(struct cohort *cohort, uint64_t kind)
{
    if (cohort)
        atomic_fetch_add_explicit(&cohort->claims, kind, memory_order_relaxed);
    return cohort;
}

static void give_up(struct cohort *cohort, uint64_t kind)
{
    if (cohort && atomic_fetch_sub_explicit(&cohort->claims, kind, memory_order_acq_rel) == kind)
        free(cohort);
}

struct cohort *cohort_hold(struct cohort *cohort)
{
    return claim(cohort, HOLDER);
}

void cohort_release(struct cohort *cohort)
{
    give_up(cohort, HOLDER);
}

struct cohort *cohort_join(struct cohort *cohort)
{
    return claim(cohort, MEMBER);
}

/* The runtime's own synchronisation comes between this store and whatever was waiting. */
void cohort_finish(struct cohort *cohort, uint64_t id, bool has_arrow)
{
    if (cohort)
        atomic_store_explicit(&cohort->last, id << 1 | has_arrow, memory_order_relaxed);
    give_up(cohort, MEMBER);
}

bool cohort_is_finished(const struct cohort *cohort)
{
    return !cohort || atomic_load_explicit(&cohort->claims, memory_order_relaxed) < MEMBER;
}

void cohort_list(struct cohort *cohort, uint64_t id)
{
    if (cohort && cohort->listed_count < COHORT_LISTED)
        cohort->listed[cohort->listed_count++] = id;
    else if (cohort)
        cohort->has_unlisted = true;
}

size_t cohort_listed(const struct cohort *cohort, opscope_job jobs[COHORT_LISTED])
{
    size_t count = cohort ? cohort->listed_count : 0;
    for (size_t i = 0; i < count; i++)
        jobs[i] = job_with_id(cohort->listed[i]);
    return count;
}

uint64_t cohort_last(const struct cohort *cohort)
{
    return cohort ? atomic_load_explicit(&cohort->last, memory_order_relaxed) >> 1 : 0;
}

void cohort_end_wait(struct cohort *cohort, opscope_span wait, opscope_name name)
{
    uint64_t last = cohort ? atomic_load_explicit(&cohort->last, memory_order_relaxed) : 0;
    if (name && last & HAS_ARROW) /* or it would lead on from one thread's barrier to the next's */
        last = atomic_fetch_and_explicit(&cohort->last, ~HAS_ARROW, memory_order_relaxed);
    opscope_job job = opscope_adapter_job(last >> 1, last & HAS_ARROW ? name : 0, 0, 0);
    opscope_wait_end(opscope_adapter_waits_for(wait, &job, last || !cohort));
}
