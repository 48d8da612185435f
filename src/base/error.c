#include "base/error.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/printable.h"
#include "base/progress.h"

enum { STDERR_PATIENCE_MS = 100 };

static atomic_int mutings;
static bool (*_Atomic diversion)(const char *text);

bool error_set(struct error *error, const char *format, ...)
{
    if (!error)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_errno(struct error *error, int cause, const char *format, ...)
{
    char what[sizeof error->text - 128]; /* a long path must not push the cause out */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    errno = cause;
    return error_set(error, "%s: %m", what);
}

void warn(const char *format, ...)
{
    char text[2048], shown[sizeof text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    copy_printable(shown, sizeof shown, text, strchr(format, '\n'));
    warn_plain(shown);
}

void warn_plain(const char *text)
{
    int saved_errno = errno;
    struct pollfd target = {.fd = STDERR_FILENO, .events = POLLOUT};
    bool (*take)(const char *) = diversion;
    if (!mutings && !(take && take(text)) && poll(&target, 1, STDERR_PATIENCE_MS) == 1 &&
        target.revents == POLLOUT) {
        progress_clear();
        struct iovec parts[] = {{"opscope: ", 9}, {(char *)text, strlen(text)}, {"\n", 1}};
        sigset_t fatal, before;
        sigemptyset(&fatal);
        sigaddset(&fatal, SIGPIPE);
        sigaddset(&fatal, SIGXFSZ);
        pthread_sigmask(SIG_BLOCK, &fatal, &before);
        if (writev(STDERR_FILENO, parts, COUNT_OF(parts)) < 0 && (errno == EPIPE || errno == EFBIG))
            sigtimedwait(&fatal, NULL, &(struct timespec){0});
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    errno = saved_errno;
}

void warnings_mute(bool is_muted)
{
    mutings += is_muted ? 1 : -1;
}

void warnings_divert(bool (*take)(const char *text))
{
    diversion = take;
}
