#include "base/parallel.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/progress.h"

enum { SLOTS_A_THREAD = 4, PROGRESS_EVERY_MS = 100 };

struct slot {
    void *result;
    struct buffer warnings; /* each is terminated */
    bool is_done;
};

struct crew {
    const struct parallel_work *work;
    struct slot *slots; /* a ring */
    size_t slot_count;

    pthread_mutex_t lock; /* guards the slots and the rest */
    pthread_cond_t has_room;
    pthread_cond_t has_result;
    size_t started;
    size_t collected;
    bool is_over;
};

static _Thread_local struct buffer *held_warnings;

static bool hold_warning(const char *text)
{
    if (held_warnings)
        buffer_append(held_warnings, text, strlen(text) + 1);
    return held_warnings && !held_warnings->failed;
}

static void *serve(void *argument)
{
    struct crew *crew = argument;
    const struct parallel_work *work = crew->work;
    pthread_mutex_lock(&crew->lock);
    while (!crew->is_over && crew->started < work->count) {
        if (crew->started == crew->collected + crew->slot_count) {
            pthread_cond_wait(&crew->has_room, &crew->lock);
            continue;
        }
        size_t item = crew->started++;
        pthread_mutex_unlock(&crew->lock);
        struct slot slot = {.is_done = true};
        held_warnings = &slot.warnings;
        slot.result = work->work(work->context, item);
        held_warnings = NULL;
        pthread_mutex_lock(&crew->lock);
        crew->slots[item % crew->slot_count] = slot;
        if (item == crew->collected)
            pthread_cond_signal(&crew->has_result);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static struct slot take_next(struct crew *crew)
{
    struct slot *next = &crew->slots[crew->collected % crew->slot_count], taken = {0};
    while (!taken.is_done) {
        progress_show("reading", NULL, crew->collected, crew->work->count);
        int64_t until_ns = wall_ns() + PROGRESS_EVERY_MS * NS_PER_MS;
        pthread_mutex_lock(&crew->lock);
        if (!next->is_done)
            pthread_cond_timedwait(&crew->has_result, &crew->lock,
                                   &(struct timespec){until_ns / NS_PER_S, until_ns % NS_PER_S});
        taken = *next;
        *next = (struct slot){0};
        crew->collected += taken.is_done;
        pthread_cond_signal(&crew->has_room);
        pthread_mutex_unlock(&crew->lock);
    }
    return taken;
}

static bool collect_all(struct crew *crew)
{
    const struct parallel_work *work = crew->work;
    bool ok = true;
    for (size_t item = 0; ok && item < work->count; item++) {
        struct slot slot = take_next(crew);
        for (size_t at = 0; at < slot.warnings.size; at += strlen(slot.warnings.data + at) + 1)
            warn_plain(slot.warnings.data + at);
        buffer_free(&slot.warnings);
        ok = work->collect(work->context, item, slot.result);
    }
    pthread_mutex_lock(&crew->lock);
    crew->is_over = true;
    pthread_cond_broadcast(&crew->has_room);
    pthread_mutex_unlock(&crew->lock);
    return ok;
}

static bool run_alone(const struct parallel_work *work)
{
    for (size_t item = 0; item < work->count; item++)
        if (!work->collect(work->context, item, work->work(work->context, item)))
            return false;
    return true;
}

bool parallel_run(const struct parallel_work *work, unsigned threads)
{
    size_t wanted = MIN(threads, work->count), running = 0;
    if (wanted < 2)
        return run_alone(work);
    struct crew crew = {.work = work,
                        .slots = calloc(wanted * SLOTS_A_THREAD, sizeof *crew.slots),
                        .slot_count = wanted * SLOTS_A_THREAD,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .has_room = PTHREAD_COND_INITIALIZER,
                        .has_result = PTHREAD_COND_INITIALIZER};
    pthread_t *members = calloc(wanted, sizeof *members);
    warnings_divert(hold_warning);
    bool has_room = crew.slots && members;
    while (has_room && running < wanted &&
           pthread_create(&members[running], NULL, serve, &crew) == 0)
        running++;
    bool ok = running ? collect_all(&crew) : run_alone(work);
    for (size_t i = 0; i < running; i++)
        pthread_join(members[i], NULL);
    for (size_t i = 0; running && i < crew.slot_count; i++) {
        if (crew.slots[i].is_done)
            work->discard(work->context, crew.slots[i].result);
        buffer_free(&crew.slots[i].warnings);
    }
    free(crew.slots);
    free(members);
    return ok;
}
