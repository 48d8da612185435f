#include "record/host/signal_context.h"

#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/compiler.h"

/* Of the signals that programs leave alone unless they block everything. */
static bool blocks_everything(const sigset_t *signals)
{
    return sigismember(signals, SIGTERM) && sigismember(signals, SIGURG) &&
           sigismember(signals, SIGVTALRM) && sigismember(signals, SIGRTMAX);
}

/* The kernel's frame for a handler starts with the address that it returns to, then a few flag bits
 * and a null link. The kernel does the reading, as the stack's end is not known. */
static NOINLINE bool may_have_signal_frame(const struct sigaction *action, const void *from)
{
#if defined(__x86_64__)
    enum { STEP_BYTES = 512, DEEPEST_BYTES = 1 << 20, FLAG_BITS = 0xf };
    uintptr_t words[STEP_BYTES / sizeof(uintptr_t)], previous[2] = {0};
    const char *at = (const char *)from - (uintptr_t)from % STEP_BYTES;
    for (size_t done = 0; done < DEEPEST_BYTES; done += STEP_BYTES) {
        struct iovec local = {words, STEP_BYTES}, stack = {(void *)(at + done), STEP_BYTES};
        if (syscall(SYS_process_vm_readv, getpid(), &local, 1, &stack, 1, 0) != STEP_BYTES)
            return errno != EFAULT || !done;
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (previous[0] == (uintptr_t)action->sa_restorer && previous[1] - 1 < FLAG_BITS &&
                !words[i] && at + done + i * sizeof *words > (const char *)from)
                return true;
            previous[0] = previous[1];
            previous[1] = words[i];
        }
    }
    return false;
#else
    (void)action, (void)from;
    return true;
#endif
}

bool may_be_in_signal_handler(const sigset_t *blocked, const sigset_t *ordinarily_blocked)
{
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        if (sigismember(blocked, signal) != 1 || sigaction(signal, NULL, &action) != 0 ||
            action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
            continue;
        /* Worker threads often block everything. Only a handler that does too could be running. */
        if (blocks_everything(blocked)
                ? blocks_everything(&action.sa_mask)
                : !sigismember(ordinarily_blocked, signal) || blocks_everything(ordinarily_blocked))
            return may_have_signal_frame(&action, __builtin_frame_address(0));
    }
    return false;
}
