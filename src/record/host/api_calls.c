#include "record/host/api_calls.h"

#include "record/host/events.h"
#include "record/host/lock.h"
#include "record/host/names.h"

/* Samples are stamped under the lock, so their order in time is the order of their values. */
static struct lock lock;
static int64_t calls[OWNERS];
static int64_t in_progress[OWNERS];

/* Each capture counts only the calls that it recorded. */
static void change(opscope_name name, int64_t values[OWNERS], unsigned owners, int64_t delta)
{
    for (int owner = 0; owner < OWNERS; owner++)
        if (owners >> owner & 1)
            record_sample(name, 1U << owner, (struct number){.integer = values[owner] += delta});
}

void api_call_entered(unsigned owners)
{
    if (!lock_acquire(&lock))
        return;
    change(builtin_names.api_calls, calls, owners, 1);
    change(builtin_names.api_concurrency, in_progress, owners, 1);
    lock_release(&lock);
}

void api_call_left(unsigned owners)
{
    if (!lock_acquire(&lock))
        return;
    change(builtin_names.api_concurrency, in_progress, owners, -1);
    lock_release(&lock);
}

void api_calls_forget(void)
{
    for (int owner = 0; owner < OWNERS; owner++)
        calls[owner] = in_progress[owner] = 0;
}
