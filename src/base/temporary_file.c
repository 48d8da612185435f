#include "base/temporary_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && chosen[0] ? chosen : "/tmp";
}

int temporary_file_open(void)
{
    char path[PATH_MAX];
    int fd = open(folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 || !path_format(path, "%s/opscope-XXXXXX", folder()))
        return fd;
    fd = mkostemp(path, O_CLOEXEC); /* not every file system has O_TMPFILE */
    if (fd >= 0)
        unlink(path);
    return fd;
}

bool temporary_file_error(struct error *error, int cause)
{
    if (cause == ENOMEM)
        return error_no_memory(error);
    return error_set_errno(error, cause,
                           "cannot keep a temporary file in '%s' (TMPDIR names another folder)",
                           folder());
}
