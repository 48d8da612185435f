#include "launches.h"

#include <pthread.h>

/* Every call uses up an id, and not only a launch, so a table by id would be mostly holes. These
 * are sets, in which a launch takes the place of one that has run, or else of the oldest. */
enum { SET_BITS = 14, WAYS = 4 };

struct launch {
    opscope_job job; /* all zero in a free place */
    uint32_t correlation;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct launch sets[1 << SET_BITS][WAYS];

static struct launch *set_of(uint32_t correlation)
{
    return sets[correlation * 2654435761U >> (32 - SET_BITS)];
}

/* A process's ids rise. */
static uint64_t id_of(const struct launch *launch)
{
    return opscope_adapter_job_id(launch->job);
}

void launch_alias(uint32_t correlation, opscope_job job)
{
    struct launch *set = set_of(correlation), *oldest = set;
    pthread_mutex_lock(&lock);
    for (int way = 1; way < WAYS; way++)
        oldest = id_of(&set[way]) < id_of(oldest) ? &set[way] : oldest;
    *oldest = (struct launch){job, correlation};
    pthread_mutex_unlock(&lock);
}

opscope_job launch_submit(uint32_t correlation, opscope_name name, const opscope_job *after,
                          size_t count)
{
    /* Its stream is left to the run: only the record has CUPTI's number for it. */
    opscope_job job = opscope_job_submit(name, 0, after, count);
    launch_alias(correlation, job);
    return job;
}

static struct launch take(uint32_t correlation)
{
    struct launch *set = set_of(correlation), found = {0};
    pthread_mutex_lock(&lock);
    for (int way = 0; way < WAYS; way++) {
        if (set[way].correlation == correlation && id_of(&set[way])) {
            found = set[way];
            set[way] = (struct launch){0};
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

opscope_job launch_take(uint32_t correlation, uint32_t or_else, opscope_name name,
                        opscope_name stream)
{
    struct launch launch = take(correlation);
    if (!id_of(&launch) && or_else)
        launch = take(or_else);
    return id_of(&launch) ? opscope_adapter_job_renamed(launch.job, name, stream)
                          : opscope_adapter_job(opscope_adapter_new_job_ids(1), name, stream, 0);
}
