#include "cli/preload.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/prefix.h"
#include "cli/verb.h"

#define SEPARATORS " :"

/* The loader splits at these, expands $LIB and its like, and has no way to quote. */
static bool can_be_preloaded(const char *path)
{
    return path[0] == '/' && !strpbrk(path, SEPARATORS "$");
}

/* Whoever can write there could run code in the job. */
static bool is_ours_alone(const char *folder)
{
    struct stat status;
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* The link stays, for processes that outlive the run. */
static bool link_in(const char *base, const char *below, const char *target, char link[PATH_MAX])
{
    char folder[PATH_MAX], found[PATH_MAX];
    if (!base || !can_be_preloaded(base) ||
        !path_format(folder, "%s%s-links-%u", base, below, (unsigned)geteuid()) ||
        !path_make_parents(folder) || (mkdir(folder, 0755) != 0 && errno != EEXIST) ||
        !is_ours_alone(folder) ||
        !path_format(link, "%s/%016" PRIx64, folder, hash_text(0, text_of(target))) ||
        (symlink(target, link) != 0 && errno != EEXIST))
        return false;
    ssize_t size = readlink(link, found, sizeof found);
    return size > 0 && text_equal((struct text){found, (size_t)size}, text_of(target));
}

static bool name_folder(char folder[PATH_MAX], struct error *error)
{
    char real[PATH_MAX];
    if (!path_format(real, "%s/lib", install_prefix()))
        return error_set_errno(error, errno, "cannot use '%s'", install_prefix());
    if (can_be_preloaded(real))
        return path_format(folder, "%s", real);
    return link_in(getenv("OPSCOPE_CACHE_DIR"), "/lib", real, folder) ||
           link_in(getenv("XDG_CACHE_HOME"), "/opscope/lib", real, folder) ||
           link_in(getenv("HOME"), "/.cache/opscope/lib", real, folder) ||
           link_in("/tmp", "/opscope-lib", real, folder) ||
           error_set(error,
                     "LD_PRELOAD cannot name '%s', and there is no place for a link to it: set "
                     "OPSCOPE_CACHE_DIR to a folder without a space, a colon or a dollar sign",
                     real);
}

static bool locate(struct preloads *preloads, const char *name, struct error *error)
{
    char path[PATH_MAX];
    return name_folder(preloads->folder, error) &&
           ((path_format(path, "%s/%s", preloads->folder, name) && access(path, R_OK) == 0) ||
            error_set_errno(error, errno, "cannot preload '%s/lib/%s'", install_prefix(), name));
}

/* A weak reference to MPI would find our hooks, so they go only where MPI is to be expected. */
static bool is_likely_mpi(const char *program)
{
    const char *name = path_base_name(program);
    static const char *const launchers[] = {"mpirun", "mpiexec", "orterun", "prterun"};
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        if (text_has_prefix(name, launchers[i]))
            return true;
    return getenv("OMPI_COMM_WORLD_RANK") || getenv("PMIX_RANK") ||
           program_mentions(program, "libmpi.so") || program_mentions(program, "libmpi_");
}

static bool locate_mpi(struct preloads *preloads, const char *program, struct error *error)
{
    bool is_asked_for = preloads->mpi_choice == PRELOAD_ALWAYS;
    if (is_asked_for || (preloads->mpi_choice == PRELOAD_IF_LIKELY && is_likely_mpi(program)))
        preloads->has_mpi = locate(preloads, MPI_PRELOAD, error);
    return preloads->has_mpi || !is_asked_for;
}

bool preloads_locate(struct preloads *preloads, const char *program, struct error *error)
{
    if (!locate_mpi(preloads, program, error))
        return false;
    if (preloads->has_malloc && !locate(preloads, MALLOC_PRELOAD, error))
        return false;
    if (preloads->has_ggml && !locate(preloads, GGML_PRELOAD, error)) {
        say("%s. llama.cpp's operators will not be recorded", error->text);
        preloads->has_ggml = false;
    }
    return true;
}

/* Without ours, which an enclosing run may have put there. */
static void put_users_preloads(struct buffer *list)
{
    const char *at = getenv("LD_PRELOAD");
    while (at && *(at += strspn(at, SEPARATORS))) {
        char entry[PATH_MAX];
        size_t size = strcspn(at, SEPARATORS);
        text_copy(entry, sizeof entry, (struct text){at, size});
        const char *name = path_base_name(entry);
        if (strcmp(name, GGML_PRELOAD) != 0 && strcmp(name, MALLOC_PRELOAD) != 0 &&
            strcmp(name, MPI_PRELOAD) != 0)
            buffer_printf(list, ":%.*s", (int)size, at);
        at += size;
    }
}

/* gcc's AddressSanitizer would refuse to start behind another library. The user's options come
 * later, and so win. */
static bool excuse_link_order(void)
{
    static const char option[] = "verify_asan_link_order=0";
    const char *earlier = getenv("ASAN_OPTIONS");
    if (earlier && strstr(earlier, option))
        return true;
    struct buffer options = {0};
    buffer_printf(&options, "%s%s%s", option, earlier ? ":" : "", earlier ? earlier : "");
    bool ok = setenv("ASAN_OPTIONS", buffer_text(&options), 1) == 0 && !options.failed;
    buffer_free(&options);
    return ok;
}

bool preloads_export(const struct preloads *preloads)
{
    struct buffer list = {0};
    if (preloads->has_malloc) /* first, to be in front of the user's own allocator */
        buffer_printf(&list, ":%s/" MALLOC_PRELOAD, preloads->folder);
    if (preloads->has_mpi) /* in front of another tool, whose own messages are then left out */
        buffer_printf(&list, ":%s/" MPI_PRELOAD, preloads->folder);
    put_users_preloads(&list);
    if (preloads->has_ggml)
        buffer_printf(&list, ":%s/" GGML_PRELOAD, preloads->folder);
    const char *text = buffer_text(&list);
    bool ok =
        !list.failed &&
        (text[0] ? setenv("LD_PRELOAD", text + 1, 1) : unsetenv("LD_PRELOAD")) == 0 &&
        (!(preloads->has_ggml || preloads->has_malloc || preloads->has_mpi) || excuse_link_order());
    buffer_free(&list);
    return ok;
}
