#include "launches.h"

#include <pthread.h>

/* Every call uses up an id, and not only a launch, so a table by id would be mostly holes. These
 * are sets, in which a launch takes the place of one that has run, or else of the oldest. */
enum { SET_BITS = 14, WAYS = 4 };

struct launch {
    uint64_t job_id; /* 0 in a free place */
    int64_t submitted_ns;
    uint32_t correlation;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct launch sets[1 << SET_BITS][WAYS];

static struct launch *set_of(uint32_t correlation)
{
    return sets[correlation * 2654435761U >> (32 - SET_BITS)];
}

void launch_alias(uint32_t correlation, opscope_job job)
{
    struct launch launch = {opscope_adapter_job_id(job), opscope_now_ns(), correlation};
    struct launch *set = set_of(correlation), *oldest = set;
    pthread_mutex_lock(&lock);
    for (int way = 1; way < WAYS; way++)
        oldest = set[way].submitted_ns < oldest->submitted_ns ? &set[way] : oldest;
    *oldest = launch;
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
        if (set[way].job_id && set[way].correlation == correlation) {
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
    if (!launch.job_id && or_else)
        launch = take(or_else);
    uint64_t id = launch.job_id ? launch.job_id : opscope_adapter_new_job_ids(1);
    return opscope_adapter_job(id, name, stream, launch.submitted_ns);
}
