#include "base/os.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"

int32_t os_thread_id(void)
{
    return (int32_t)syscall(SYS_gettid);
}

bool os_thread_exists(int32_t tid)
{
    return syscall(SYS_tgkill, getpid(), tid, 0) == 0 || errno != ESRCH;
}

bool os_is_last_thread(void)
{
    /* The folder has two links and one a thread. An exited main thread stays, without its exe. */
    struct stat tasks;
    char target;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 4 &&
           readlink("/proc/self/exe", &target, 1) < 0 && errno == ENOENT;
}

uint64_t os_random_id(void)
{
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    static uint64_t count; /* so that a seeded run can be repeated */
    return hash_mix(0, ++count);
#endif
    uint64_t id = 0;
    syscall(SYS_getrandom, &id, sizeof id, GRND_NONBLOCK);
    id = hash_mix(hash_mix(id, (uint64_t)wall_ns()), (uint64_t)os_thread_id());
    return id ? id : 1;
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_ns)
{
    struct timespec timeout = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
    if (timeout_ns > 0)
        syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout, NULL, 0);
}

void futex_wake_all(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void futex_signal(_Atomic uint32_t *word)
{
    atomic_fetch_add(word, 1);
    futex_wake_all(word);
}

int64_t futex_wait_slice(_Atomic uint32_t *word, uint32_t expected, int64_t left_ns)
{
    int64_t slice_ns = MIN(left_ns, 100 * NS_PER_MS), start_ns = monotonic_ns();
    futex_wait(word, expected, slice_ns);
    int64_t waited_ns = monotonic_ns() - start_ns;
    return MAX(1, MIN(waited_ns, slice_ns));
}
