#include "depends.h"

#include <stdlib.h>

enum {
    FIRST_SLOTS = 16,
    SLOTS_WORTH_SWEEPING = 4096,
    TYPE_INOUTSET = 7, /* older headers lack it */
};

enum access { NO_ACCESS, READ, WRITE, EXCLUSIVE, SHARED_WRITE };

struct variable {
    const void *address;
    enum access access; /* of `latest`; NO_ACCESS in an empty slot */
    struct cohort *latest;
    struct cohort *earlier;
};

struct depend_table {
    size_t capacity; /* a power of two */
    size_t count;
    struct variable slots[];
};

struct link {
    struct cohort *before;
    struct cohort *own;
    bool is_exclusive;
    bool is_listed; /* all of `before` is among its submission's edges */
};

struct depends {
    size_t count;
    struct link links[];
};

/* ---- The table ---- */

static struct variable *slot_for(struct depend_table *table, const void *address)
{
    for (size_t at = (uint64_t)(uintptr_t)address * 0x9e3779b97f4a7c15 >> 32;; at++) {
        struct variable *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->access || slot->address == address)
            return slot;
    }
}

/* What has finished cannot hold up a task that is yet to be made. So a large table keeps only the
 * rest, and grows no faster than the runtime's queue. */
static bool is_kept(const struct depend_table *table, const struct variable *slot)
{
    return slot->access &&
           (table->capacity < SLOTS_WORTH_SWEEPING || !cohort_is_finished(slot->latest));
}

static void forget(struct variable *slot)
{
    cohort_release(slot->latest);
    cohort_release(slot->earlier);
}

static bool make_room(struct depend_table **table)
{
    struct depend_table *old = *table;
    if (old && old->count < old->capacity / 2)
        return true;
    size_t kept = 0, capacity = old ? old->capacity : FIRST_SLOTS;
    for (size_t i = 0; old && i < old->capacity; i++)
        kept += is_kept(old, &old->slots[i]);
    capacity *= kept > capacity / 4 ? 2 : 1;
    struct depend_table *new = calloc(1, sizeof *new + capacity * sizeof *new->slots);
    if (!new)
        return false;
    new->capacity = capacity;
    for (size_t i = 0; old && i < old->capacity; i++) {
        if (is_kept(old, &old->slots[i])) {
            *slot_for(new, old->slots[i].address) = old->slots[i];
            new->count++;
        } else {
            forget(&old->slots[i]);
        }
    }
    free(old);
    *table = new;
    return true;
}

void depend_table_clear(struct depend_table **table)
{
    for (size_t i = 0; *table && i < (*table)->capacity; i++)
        forget(&(*table)->slots[i]);
    free(*table);
    *table = NULL;
}

/* ---- A task's links ---- */

static enum access access_of(const ompt_dependence_t *clause)
{
    switch ((int)clause->dependence_type) {
    case ompt_dependence_type_in:
        return READ;
    case ompt_dependence_type_out:
    case ompt_dependence_type_inout:
        return WRITE;
    case ompt_dependence_type_mutexinoutset:
        return EXCLUSIVE;
    case TYPE_INOUTSET:
        return SHARED_WRITE;
    default:
        return NO_ACCESS;
    }
}

/* An address that is named in two ways is written, and only its first clause counts. This is
 * quadratic, as the runtime's own search is. */
static enum access merged_access(const ompt_dependence_t *clause, const ompt_dependence_t *all,
                                 size_t count)
{
    enum access access = access_of(clause);
    for (const ompt_dependence_t *other = all; access && other < all + count; other++)
        if (other->variable.ptr == clause->variable.ptr)
            access = other < clause ? NO_ACCESS : access_of(other) == access ? access : WRITE;
    return access;
}

static bool joins_latest(const struct variable *variable, enum access access)
{
    return access == variable->access && access != WRITE;
}

static struct link link_task(struct variable *variable, enum access access, uint64_t id)
{
    if (!joins_latest(variable, access)) {
        cohort_release(variable->earlier);
        variable->earlier = variable->latest;
        variable->latest = cohort_create();
        variable->access = access;
    }
    cohort_list(variable->latest, id);
    return (struct link){cohort_hold(variable->earlier), cohort_join(variable->latest),
                         .is_exclusive = access == EXCLUSIVE};
}

static struct link link_wait(const struct variable *variable, enum access access)
{
    bool passes_latest = joins_latest(variable, access) && access != EXCLUSIVE;
    return (struct link){.before =
                             cohort_hold(passes_latest ? variable->earlier : variable->latest)};
}

struct depends *depends_enter(struct depend_table **table, uint64_t id,
                              const ompt_dependence_t *clauses, size_t count)
{
    struct depends *depends = malloc(sizeof *depends + count * sizeof *depends->links);
    if (!depends)
        return NULL;
    depends->count = 0;
    for (const ompt_dependence_t *clause = clauses; clause < clauses + count; clause++) {
        enum access access = merged_access(clause, clauses, count);
        if (!access || !make_room(table))
            continue;
        struct variable *variable = slot_for(*table, clause->variable.ptr);
        variable->address = clause->variable.ptr;
        (*table)->count += id && !variable->access;
        depends->links[depends->count++] =
            id ? link_task(variable, access, id) : link_wait(variable, access);
    }
    return depends;
}

size_t depends_list(struct depends *depends, opscope_job jobs[DEPENDS_LISTED])
{
    size_t count = 0;
    for (size_t i = 0; depends && i < depends->count; i++) {
        const struct cohort *before = depends->links[i].before;
        if (!before || count + before->listed_count > DEPENDS_LISTED)
            continue;
        depends->links[i].is_listed = !before->has_unlisted;
        for (const uint64_t *id = before->listed; id < before->listed + before->listed_count;
             id++) {
            size_t at = 0;
            while (at < count && opscope_adapter_job_id(jobs[at]) != *id)
                at++;
            if (at == count)
                jobs[count++] = job_with_id(*id);
        }
    }
    return count;
}

static void follow_last(opscope_job job, const struct cohort *cohort)
{
    uint64_t id = cohort_last(cohort);
    if (id)
        opscope_job_depend(job, job_with_id(id));
}

void depends_start(const struct depends *depends, opscope_job job)
{
    for (size_t i = 0; depends && i < depends->count; i++) {
        const struct link *link = &depends->links[i];
        if (!link->is_listed)
            follow_last(job, link->before);
        if (link->is_exclusive) /* they run one at a time, in any order */
            follow_last(job, link->own);
    }
}

void depends_finish(struct depends *depends, uint64_t id)
{
    for (size_t i = 0; depends && i < depends->count; i++) {
        cohort_release(depends->links[i].before);
        cohort_finish(depends->links[i].own, id, false);
    }
    free(depends);
}

void depends_end_wait(struct depends *depends, opscope_span wait)
{
    opscope_job *jobs = depends ? malloc((depends->count + 1) * sizeof *jobs) : NULL;
    opscope_job unknown = job_with_id(0);
    size_t count = 0;
    for (size_t i = 0; jobs && i < depends->count; i++)
        if (depends->links[i].before)
            jobs[count++] = job_with_id(cohort_last(depends->links[i].before));
    opscope_wait_end(opscope_adapter_waits_for(wait, jobs ? jobs : &unknown, jobs ? count : 1));
    free(jobs);
    depends_finish(depends, 0);
}
