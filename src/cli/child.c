#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGABRT, SIGUSR1, SIGUSR2,
                                SIGALRM, SIGTERM, SIGWINCH, SIGXCPU, SIGPWR};

bool child_start(struct child *child, char **argv, bool *has_forked)
{
    sigemptyset(&child->watched);
    sigaddset(&child->watched, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        sigaddset(&child->watched, forwarded[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&child->watched, number);
    sigprocmask(SIG_BLOCK, &child->watched, &child->blocked_before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); /* if ignored, there would be no status */

    int failure[2], cause = 0;
    *has_forked = pipe2(failure, O_CLOEXEC) == 0 && (child->pid = fork()) >= 0;
    if (!*has_forked)
        return false;
    if (child->pid == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &child->blocked_before, NULL);
        execvp(argv[0], argv);
        cause = errno;
        _exit(write(failure[1], &cause, sizeof cause) < 0);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    close(failure[1]);
    bool has_failed = read(failure[0], &cause, sizeof cause) == sizeof cause;
    close(failure[0]);
    if (has_failed)
        waitpid(child->pid, &child->status, 0);
    errno = cause;
    return !has_failed;
}

static int next_signal(const struct child *child, siginfo_t *info, int64_t timeout_ns)
{
    timeout_ns = MAX(timeout_ns, 0);
    struct timespec timeout = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
    return sigtimedwait(&child->watched, info, &timeout);
}

/* A terminal signals its whole foreground group, so the child has had those already. */
static bool has_reached_child(const struct child *child, const siginfo_t *info)
{
    bool is_from_keyboard = info->si_code == SI_KERNEL && info->si_signo != SIGALRM &&
                            (info->si_signo != SIGHUP || getsid(0) != getpid());
    return (is_from_keyboard && getpgid(child->pid) == getpgrp()) ||
           (info->si_code == SI_USER && info->si_pid == child->pid);
}

bool child_wait(struct child *child, int64_t timeout_ns)
{
    int64_t deadline_ns = monotonic_ns() + timeout_ns;
    siginfo_t info;
    while (waitpid(child->pid, &child->status, WNOHANG) != child->pid) {
        int received = next_signal(child, &info, deadline_ns - monotonic_ns());
        if (received < 0 && errno == EAGAIN)
            return false;
        if (received > 0 && received != SIGCHLD && !has_reached_child(child, &info))
            kill(child->pid, received);
    }
    /* Whatever ended the child was not meant to cut our own work short. */
    while (next_signal(child, &info, 0) > 0)
        continue;
    return true;
}

bool child_linger(const struct child *child, int64_t duration_ns)
{
    siginfo_t info;
    int received = next_signal(child, &info, duration_ns);
    return received != SIGINT && received != SIGTERM && received != SIGQUIT && received != SIGHUP;
}

void child_release_signals(const struct child *child)
{
    sigprocmask(SIG_SETMASK, &child->blocked_before, NULL);
}

void child_imitate_exit(const struct child *child)
{
    if (!WIFSIGNALED(child->status))
        exit(WEXITSTATUS(child->status));
    int fatal = WTERMSIG(child->status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, fatal);
    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the child's */
    signal(fatal, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(fatal);
    exit(128 + fatal);
}
