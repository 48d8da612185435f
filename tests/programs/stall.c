/* A disk that stalls, to be preloaded: every pwrite() waits for a writer of the named pipe
 * $STALL_PIPE, if that exists. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    const char *flag = getenv("STALL_PIPE");
    if (flag && access(flag, F_OK) == 0) {
        /* Opening a pipe with no writer blocks without using the processor, as a disk does. */
        close(open(flag, O_RDONLY));
    }
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
