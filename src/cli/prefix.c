#include "cli/prefix.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *install_prefix(void)
{
    static char prefix[PATH_MAX];
    char command[PATH_MAX], bin[PATH_MAX];
    if (!prefix[0] && realpath("/proc/self/exe", command)) {
        path_folder(bin, command);
        path_folder(prefix, bin);
    }
    return prefix;
}

static bool is_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    errno = EACCES;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool find_program(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/'))
        return path_format(path, "%s", name) && is_program(path);
    const char *folders = getenv("PATH");
    int cause = ENOENT;
    for (const char *at = folders ? folders : "/bin:/usr/bin"; name[0]; at++) {
        int length = (int)strcspn(at, ":");
        if (path_format(path, "%.*s%s%s", length, at, length ? "/" : "", name) && is_program(path))
            return true;
        cause = errno == EACCES && path_exists(path) ? EACCES : cause;
        at += length;
        if (!*at)
            break;
    }
    errno = cause;
    return false;
}

bool program_mentions(const char *program, const char *text)
{
    int fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char *start = fd < 0 ? NULL : malloc(MIB);
    ssize_t size = start ? read(fd, start, MIB) : 0;
    bool is_named = size > SELFMAG && memcmp(start, ELFMAG, SELFMAG) == 0 &&
                    memmem(start, (size_t)size, text, strlen(text));
    free(start);
    if (fd >= 0)
        close(fd);
    return is_named;
}
