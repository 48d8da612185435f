/* Recovers a journal that is built from the input, in a folder of its own under $TMPDIR.
 *
 * A journal is large and sparse, so the input is a run of patches: an offset (u32), a size (u16)
 * and the bytes. The first patch is the trace that the dead process had written instead. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness.h"
#include "record/recover.h"

enum { JOURNAL_BYTES = JOURNAL_LARGE_CHUNKS_AT + JOURNAL_MIN_BUFFER };

struct patch {
    uint32_t offset;
    uint16_t size;
    const uint8_t *bytes;
};

static bool take_patch(struct cursor *input, struct patch *patch)
{
    if (cursor_left(input) < sizeof patch->offset + sizeof patch->size)
        return false;
    memcpy(&patch->offset, input->at, sizeof patch->offset);
    memcpy(&patch->size, input->at + sizeof patch->offset, sizeof patch->size);
    patch->bytes = input->at += sizeof patch->offset + sizeof patch->size;
    patch->size = (uint16_t)MIN(patch->size, cursor_left(input));
    input->at += patch->size;
    return true;
}

static void write_journal(const char *path, struct cursor input)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0);
    for (struct patch patch; take_patch(&input, &patch);)
        REQUIRE(file_write_at(fd, patch.offset % JOURNAL_BYTES, patch.bytes, patch.size));
    REQUIRE(ftruncate(fd, JOURNAL_BYTES) == 0);
    close(fd);
}

/* A journal names the files that recovery writes and removes. Not one of its paths may be left. */
static void confine(struct recovery *recovery, enum owner owner, const char *folder,
                    struct patch trace)
{
    struct capture_plan *plan = &recovery->drain->captures[owner].plan;
    struct capture_position *position = &recovery->positions[owner];
    bool is_part = position->whole_path[0] != '\0';
    bool is_ops = text_has_suffix(plan->path, ".ops");
    REQUIRE(path_format(plan->path, "%s/%d.%s", folder, owner, is_ops ? "ops" : "json"));
    REQUIRE(path_format(position->whole_path, "%s", is_part ? plan->path : ""));
    REQUIRE(is_part ? part_path(position->path, plan->path, position->writer.stream_id,
                                position->writer.segment)
                    : path_format(position->path, "%s", plan->path));
    position->device = position->inode = 0;
    if (!position->has_file || !trace.size)
        return;
    struct held_file file;
    REQUIRE(path_make_parents(position->path));
    REQUIRE(held_file_open(&file, position->path, O_RDWR | O_CREAT | O_EXCL, 0600));
    REQUIRE(file_write_at(file.fd, 0, trace.bytes, trace.size));
    position->device = file.device;
    position->inode = file.inode;
    held_file_close(&file);
}

/* Whatever recovery leaves is read as well. */
static int read_and_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)place;
    bool is_ops = text_has_suffix(path, ".ops");
    if (type == FTW_F && (is_ops || text_has_suffix(path, ".json"))) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        REQUIRE(fd >= 0);
        stats_destroy(checked_stats(is_ops ? read_as_ops : read_as_chrome, fd));
        close(fd);
    }
    return remove(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct recovery recovery;
    char folder[PATH_MAX], journal[PATH_MAX];
    const char *parent = getenv("TMPDIR");
    struct cursor input = cursor_over(data, size);
    struct patch trace;
    struct error error;
    if (!take_patch(&input, &trace))
        return 0;
    REQUIRE(path_format(folder, "%s/fuzz-journal-XXXXXX", parent ? parent : "/tmp"));
    REQUIRE(!strchr(folder, '%')); /* a plan's path is a pattern, and %h is the input's to choose */
    REQUIRE(mkdtemp(folder) && path_format(journal, "%s/journal", folder));
    write_journal(journal, input);
    if (recovery_open(&recovery, journal, &error) == JOURNAL_ORPHANED) {
        for (int owner = 0; owner < OWNERS; owner++)
            confine(&recovery, owner, folder, trace);
        REQUIRE(recovery_run(&recovery, &error) != path_exists(journal));
        recovery_close(&recovery);
    }
    REQUIRE(nftw(folder, read_and_remove, 4, FTW_DEPTH | FTW_PHYS) == 0);
    return 0;
}
