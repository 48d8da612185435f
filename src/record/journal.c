#include "record/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os.h"
#include "base/text.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define SHARED_MEMORY_FOLDER "/dev/shm"
#define TEMPORARY_FOLDER "/tmp"

enum {
    /* Data loaders need /dev/shm too, and a container has only 64 MB of it. */
    SHARE_OF_FREE_SPACE = 8,
    LEAST_ALLOWANCE_BYTES = 2 * JOURNAL_MIN_BUFFER,
    PLENTY_BYTES = 256 * MIB,
    LOCK_TRIES = 5,
};

static size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

static void plan_size(struct journal *journal, uint64_t buffer_size)
{
    journal->chunk_bytes[CHUNK_SMALL] = (uint32_t)MAX(SMALL_CHUNK_MIN_BYTES, page_bytes());
    journal->chunk_bytes[CHUNK_LARGE] = LARGE_CHUNK_BYTES;
    journal->chunk_capacity[CHUNK_SMALL] =
        JOURNAL_SMALL_CHUNKS_BYTES / journal->chunk_bytes[CHUNK_SMALL];
    journal->chunk_capacity[CHUNK_LARGE] = (uint32_t)(buffer_size / LARGE_CHUNK_BYTES);
    journal->size =
        journal_chunk_offset(journal, CHUNK_LARGE, journal->chunk_capacity[CHUNK_LARGE]);
}

/* A recorder starts with no access and opens up what it reserves, or a host that calls mlockall()
 * would fill all of it. */
static bool map(struct journal *journal, int fd, int access)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void *start = mmap(NULL, journal->size, access, flags, fd, 0);
    if (start == MAP_FAILED)
        return false;
    journal->header = start;
    /* It is sparse: a core dump would fill it, and huge pages or read-ahead would waste it. */
    madvise(start, journal->size, MADV_DONTDUMP);
    madvise(start, journal->size, MADV_NOHUGEPAGE);
    madvise(start, journal->size, MADV_RANDOM);
    return true;
}

static bool allow_access(struct journal *journal, size_t offset, size_t size)
{
    return mprotect(journal_at(journal, offset), size, PROT_READ | PROT_WRITE) == 0;
}

static bool populate(struct journal *journal, size_t offset, size_t size)
{
    struct stat status;
    if (!allow_access(journal, offset, size))
        return false;
    if (madvise(journal_at(journal, offset), size, MADV_POPULATE_WRITE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    /* Before Linux 5.14. */
    return held_file_stat(&journal->file, &status) &&
           fallocate(journal->file.fd, 0, (off_t)offset, (off_t)size) == 0;
}

static bool make_private(struct journal *journal, size_t offset, size_t size)
{
    return mmap(journal_at(journal, offset), size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

bool journal_reserve(struct journal *journal, size_t offset, size_t size)
{
    if (!journal->path[0])
        return allow_access(journal, offset, size);
    if (atomic_fetch_add(&journal->reserved_bytes, size) + size <= journal->allowance_bytes &&
        populate(journal, offset, size))
        return true;
    if (!atomic_exchange(&journal->header->is_partly_private, true))
        warn_plain("the journal's folder has no more room for it, so it grows in private memory, "
                   "which a kill would lose. Set journal_dir to a folder with more room");
    return make_private(journal, offset, size);
}

bool journal_may_grow(const struct journal *journal)
{
    struct statfs space;
    if (!journal->path[0] || statfs(journal->path, &space) != 0 || !space.f_blocks)
        return true;
    uint64_t total = space.f_blocks * (uint64_t)space.f_bsize;
    return space.f_bavail * (uint64_t)space.f_bsize >= MIN(total / 4 * 3, PLENTY_BYTES);
}

bool journal_extend(struct journal *journal, size_t region_at, size_t *reserved, size_t size)
{
    if (size <= *reserved)
        return true;
    size_t wanted = (size + page_bytes() - 1) / page_bytes() * page_bytes();
    if (!journal_reserve(journal, region_at + *reserved, wanted - *reserved))
        return false;
    *reserved = wanted;
    return true;
}

bool journal_is_readable(const struct journal *journal, size_t offset, size_t size)
{
    return !size || madvise(journal_at(journal, offset), size, MADV_POPULATE_READ) == 0 ||
           errno == EINVAL;
}

static bool create_in(struct journal *journal, const char *folder, uint64_t buffer_size)
{
    struct statfs space;
    struct rlimit file_limit;
    if (statfs(folder, &space) != 0)
        return false;
    journal->allowance_bytes = space.f_bavail * (uint64_t)space.f_bsize / SHARE_OF_FREE_SPACE;
    if (!space.f_blocks) /* a tmpfs with no limit */
        journal->allowance_bytes = UINT64_MAX;
    plan_size(journal, MIN(buffer_size, journal->allowance_bytes / 2));
    errno = ENOSPC;
    if (journal->allowance_bytes < LEAST_ALLOWANCE_BYTES)
        return false;
    errno = EFBIG; /* going past the limit would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &file_limit) == 0 && file_limit.rlim_cur < journal->size)
        return false;

    if (!path_format(journal->path, "%s/opscope-%u-%d-%016" PRIx64 JOURNAL_SUFFIX, folder,
                     (unsigned)geteuid(), (int)getpid(), os_random_id()) ||
        !held_file_open(&journal->file, journal->path, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW,
                        0600))
        return false;
    /* No one takes the lock of an empty journal, so this cannot lose a race. */
    if (flock(journal->file.fd, LOCK_EX | LOCK_NB) == 0 &&
        ftruncate(journal->file.fd, (off_t)journal->size) == 0 &&
        map(journal, journal->file.fd, PROT_NONE) && populate(journal, 0, sizeof *journal->header))
        return true;
    int cause = errno == EFAULT ? ENOSPC : errno;
    unlink(journal->path);
    journal_close(journal);
    errno = cause;
    return false;
}

static const char *describe_cause(int cause)
{
    /* strerror() may load a translation, which a signal handler must not. */
    return cause == ENOSPC                     ? "it is too small or too full"
           : cause == ENOENT                   ? "it does not exist"
           : cause == EFBIG                    ? "this process has a limit on file size"
           : cause == EACCES || cause == EROFS ? "it is not writable"
           : cause == EMFILE                   ? "this process has no descriptors left"
                                               : "it cannot hold a mapped file";
}

static bool create_somewhere(struct journal *journal, const struct journal_options *options)
{
    const char *folders[] = {options->choices.folder, SHARED_MEMORY_FOLDER, options->runtime_folder,
                             TEMPORARY_FOLDER};
    const char *refused = NULL, *chosen = NULL;
    int cause = 0;
    for (size_t i = 0; !chosen && i < COUNT_OF(folders); i++) {
        if (!folders[i][0])
            continue;
        if (create_in(journal, folders[i], options->choices.buffer_size)) {
            chosen = folders[i];
        } else if (!refused) {
            refused = folders[i];
            cause = errno;
        }
    }
    if (chosen && refused)
        warn("cannot keep the journal in %.300s, as %s. It is in %.300s", refused,
             describe_cause(cause), chosen);
    if (chosen)
        return true;
    warn("cannot keep the journal in %.300s, as %s, nor anywhere else. It is in private memory, "
         "so a kill would lose the last events. Set journal_dir to a folder with room",
         refused, describe_cause(cause));
    journal->path[0] = '\0';
    plan_size(journal, options->choices.buffer_size);
    return map(journal, -1, PROT_NONE) && allow_access(journal, 0, JOURNAL_HEADER_BYTES);
}

void journal_set_rank(struct journal *journal, struct rank rank)
{
    journal->header->rank = rank.is_known ? (int32_t)rank.number : -1;
    journal->header->world_size = (int32_t)rank.world_size;
}

bool journal_create(struct journal *journal, const struct journal_options *options)
{
    memset(journal, 0, sizeof *journal);
    journal->file.fd = -1;
    bool uses_cpu_counter = !options->choices.avoids_cpu_counter && cpu_counter_is_trusted();
    int64_t epoch_offset_ns = wall_ns() - monotonic_ns();
    struct anchor first = anchor_take(uses_cpu_counter, epoch_offset_ns);
    if (!create_somewhere(journal, options))
        return false;

    struct journal_header *header = journal->header;
    struct utsname system;
    header->version = JOURNAL_VERSION;
    header->uses_cpu_counter = uses_cpu_counter;
    header->pid = getpid();
    if (uname(&system) == 0)
        text_copy(header->host, sizeof header->host, text_of(system.nodename));
    memcpy(header->process_name, options->process_name, sizeof header->process_name);
    journal_set_rank(journal, options->rank);
    memcpy(header->plans, options->plans, sizeof header->plans);
    for (int size = 0; size < CHUNK_SIZES; size++) {
        header->pools[size].chunk_bytes = journal->chunk_bytes[size];
        header->pools[size].capacity = journal->chunk_capacity[size];
    }
    header->epoch_offset_ns = epoch_offset_ns;
    header->anchors[0] = first;
    header->anchors[1] = anchor_take(uses_cpu_counter, epoch_offset_ns);
    atomic_signal_fence(memory_order_release);
    memcpy(header->magic, JOURNAL_MAGIC, sizeof header->magic);
    return true;
}

static bool lock_if_orphaned(int fd)
{
    /* A reader that asks whether it is locked holds it, shared, for a moment. */
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (flock(fd, LOCK_SH | LOCK_NB) != 0)
            return false;
        flock(fd, LOCK_UN);
        sleep_ns(NS_PER_MS << tries);
    }
    return false;
}

static bool check_header(struct journal *journal, const char *path, uint64_t file_size,
                         struct error *error)
{
    const struct journal_header *header = journal->header;
    if (!journal_is_readable(journal, 0, sizeof *header) ||
        memcmp(header->magic, JOURNAL_MAGIC, sizeof header->magic) != 0)
        return error_set(error, "'%s' is not a journal", path);
    if (header->version != JOURNAL_VERSION)
        return error_set(error,
                         "'%s' is journal version %" PRIu32 ", and this opscope reads "
                         "version %d: use the opscope that wrote it",
                         path, header->version, JOURNAL_VERSION);
    plan_size(journal, file_size - JOURNAL_LARGE_CHUNKS_AT);
    for (int size = 0; size < CHUNK_SIZES; size++)
        if (header->pools[size].chunk_bytes != journal->chunk_bytes[size] ||
            header->pools[size].capacity != journal->chunk_capacity[size])
            return error_set(error, "the journal '%s' is damaged", path);
    return true;
}

static bool open_own_file(struct journal *journal, const char *path, struct stat *status,
                          struct error *error)
{
    if (!path_format(journal->path, "%s", path) ||
        !held_file_open(&journal->file, path, O_RDWR | O_NOFOLLOW, 0) ||
        !held_file_stat(&journal->file, status))
        return error_set_errno(error, errno, "cannot open the journal '%s'", path);
    /* A journal names files to write and takes commands, so even root keeps to its own. */
    if (!S_ISREG(status->st_mode) || status->st_uid != geteuid() || status->st_mode & 077 ||
        status->st_nlink != 1)
        return error_set(error, "'%s' is not this user's private journal", path);
    uint64_t size = (uint64_t)status->st_size;
    if (size <= JOURNAL_LARGE_CHUNKS_AT || size - JOURNAL_LARGE_CHUNKS_AT > JOURNAL_MAX_BUFFER ||
        size % LARGE_CHUNK_BYTES)
        return error_set(error, "'%s' is not a journal", path);
    journal->size = size;
    return map(journal, journal->file.fd, PROT_READ | PROT_WRITE) ||
           error_set_errno(error, errno, "cannot map the journal '%s'", path);
}

enum journal_access journal_open(struct journal *journal, const char *path, struct error *error)
{
    struct stat status = {0};
    memset(journal, 0, sizeof *journal);
    journal->file.fd = -1;
    journal->allowance_bytes = UINT64_MAX;
    if (open_own_file(journal, path, &status, error)) {
        bool is_orphaned = lock_if_orphaned(journal->file.fd);
        if (!held_file_is_at(&journal->file, path))
            error_set_errno(error, ENOENT, "cannot open the journal '%s'", path);
        else if (check_header(journal, path, (uint64_t)status.st_size, error))
            return is_orphaned ? JOURNAL_ORPHANED : JOURNAL_LIVE;
    }
    journal_close(journal);
    return JOURNAL_UNUSABLE;
}

void journal_close(struct journal *journal)
{
    if (journal->header)
        munmap(journal->header, journal->size);
    journal->header = NULL;
    held_file_close(&journal->file);
}

void journal_remove(struct journal *journal)
{
    journal->header->is_closed = true;
    if (journal->path[0] && held_file_is_at(&journal->file, journal->path))
        unlink(journal->path);
}

void journal_disown(struct journal *journal)
{
    make_private(journal, 0, journal->size);
    journal->path[0] = '\0';
    held_file_close(&journal->file);
}

static bool peek(const char *path, size_t offset, void *bytes, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool ok = fd >= 0 && file_read_at(fd, offset, bytes, size);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool journal_is_of_run(const char *path, const char *trace_path)
{
    char planned[PATH_MAX];
    return peek(path, offsetof(struct journal_header, plans[OWNER_RUN].path), planned,
                sizeof planned) &&
           strncmp(planned, trace_path, sizeof planned) == 0;
}

bool journal_remove_if_stillborn(const char *path)
{
    enum { LONGEST_BIRTH_SECONDS = 60 };
    struct stat status;
    uint64_t magic = 0;
    if (lstat(path, &status) != 0)
        return false;
    /* Until it has a size, its maker may not have locked it yet. */
    bool is_dead = status.st_size
                       ? !file_is_locked(path) && peek(path, 0, &magic, sizeof magic) && !magic
                       : time(NULL) - status.st_mtime > LONGEST_BIRTH_SECONDS;
    return is_dead && unlink(path) == 0;
}

static void visit_folder(const char *folder, bool are_own,
                         void (*visit)(const char *path, void *context), void *context)
{
    char prefix[32] = "opscope-", path[PATH_MAX];
    if (are_own)
        snprintf(prefix, sizeof prefix, "opscope-%u-", (unsigned)geteuid());
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        struct stat status;
        if (text_has_prefix(entry->d_name, prefix) &&
            text_has_suffix(entry->d_name, JOURNAL_SUFFIX) &&
            path_format(path, "%s/%s", folder, entry->d_name) && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode) && (status.st_uid == geteuid()) == are_own)
            visit(path, context);
    }
    if (entries)
        closedir(entries);
}

static void visit_folders(const char *extra_folder, bool are_own,
                          void (*visit)(const char *path, void *context), void *context)
{
    const char *folders[] = {extra_folder, getenv("OPSCOPE_JOURNAL_DIR"), SHARED_MEMORY_FOLDER,
                             getenv("XDG_RUNTIME_DIR"), TEMPORARY_FOLDER};
    char real[COUNT_OF(folders)][PATH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        bool is_new = folders[i] && realpath(folders[i], real[count]);
        for (size_t j = 0; is_new && j < count; j++)
            is_new = strcmp(real[j], real[count]) != 0;
        if (is_new)
            visit_folder(real[count++], are_own, visit, context);
    }
}

void journal_for_each(const char *extra_folder, void (*visit)(const char *path, void *context),
                      void *context)
{
    visit_folders(extra_folder, true, visit, context);
}

struct census {
    const char *run_id;
    size_t count;
};

static void count_if_of_run(const char *path, void *context)
{
    struct census *census = context;
    char id[sizeof((struct capture_plan *)NULL)->run_id];
    census->count +=
        peek(path, offsetof(struct journal_header, plans[OWNER_RUN].run_id), id, sizeof id) &&
        strncmp(id, census->run_id, sizeof id) == 0;
}

size_t journal_count_other_users(const char *extra_folder, const char *run_id)
{
    struct census census = {run_id, 0};
    visit_folders(extra_folder, false, count_if_of_run, &census);
    return census.count;
}
