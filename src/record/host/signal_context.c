#include "record/host/signal_context.h"

/* Of the signals that programs leave alone unless they block everything. */
static bool blocks_everything(const sigset_t *signals)
{
    return sigismember(signals, SIGTERM) && sigismember(signals, SIGURG) &&
           sigismember(signals, SIGVTALRM) && sigismember(signals, SIGRTMAX);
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
            return true;
    }
    return false;
}
