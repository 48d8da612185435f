#include "record/host/lock.h"

#include <errno.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/os.h"

enum {
    HAS_WAITERS = 1, /* the bits above it are the holder's generation */
    SPINS = 100,
    PATIENCE_SECONDS = 15,
};

static _Atomic uint32_t generation = 1;
static struct lock shared_state;

uint32_t fork_generation(void)
{
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

void fork_generation_advance(void)
{
    generation++;
}

static enum lock_result try_as(struct lock *lock, uint32_t mark, uint32_t *seen)
{
    *seen = atomic_load_explicit(&lock->word, memory_order_relaxed);
    if (*seen >> 1 == mark >> 1 ||
        !atomic_compare_exchange_strong_explicit(&lock->word, seen, mark, memory_order_acquire,
                                                 memory_order_relaxed))
        return LOCK_TIMED_OUT;
    return *seen ? LOCK_INHERITED : LOCK_TAKEN;
}

bool lock_try(struct lock *lock)
{
    uint32_t seen;
    return try_as(lock, fork_generation() << 1, &seen) != LOCK_TIMED_OUT;
}

enum lock_result lock_acquire(struct lock *lock)
{
    uint32_t held = fork_generation() << 1, seen;
    enum lock_result result = LOCK_TIMED_OUT;
    for (int spins = 0; !result && spins < SPINS; spins++)
        result = try_as(lock, held, &seen);
    if (result)
        return result;

    int saved_errno = errno;
    int64_t waited_ns = 0;
    while (!(result = try_as(lock, held | HAS_WAITERS, &seen)) &&
           waited_ns < PATIENCE_SECONDS * NS_PER_S) {
        if (seen == held && !atomic_compare_exchange_strong(&lock->word, &seen, held | HAS_WAITERS))
            continue;
        waited_ns += futex_wait_slice(&lock->word, held | HAS_WAITERS, NS_PER_S);
    }
    errno = saved_errno;
    return result;
}

void lock_release(struct lock *lock)
{
    if (atomic_exchange_explicit(&lock->word, 0, memory_order_release) & HAS_WAITERS)
        futex_wake_all(&lock->word);
}

static void restore(const struct process_guard *guard)
{
    pthread_setcancelstate(guard->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &guard->signals, NULL);
}

bool process_lock(struct process_guard *guard)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &guard->signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard->cancel_state);
    if (lock_acquire(&shared_state))
        return true;
    restore(guard);
    return false;
}

void process_unlock(const struct process_guard *guard)
{
    lock_release(&shared_state);
    restore(guard);
}
