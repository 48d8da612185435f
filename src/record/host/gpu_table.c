#include "record/host/gpu_table.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "event/event.h"
#include "record/host/allocations.h"
#include "record/host/ledger.h"
#include "record/host/names.h"
#include "record/host/nvml.h"

struct gpus {
    bool is_gpu[LEDGER_MAX_DEVICES];
    int number[LEDGER_MAX_DEVICES];
    uint64_t actual_bytes[LEDGER_MAX_DEVICES];
};

static bool find_gpus(struct gpus *gpus)
{
    static const char prefix[] = NAME_MEMORY_PREFIX "gpu/";
    bool has_any = false;
    for (unsigned device = 0; allocations_device(device); device++) {
        char name[sizeof prefix + 8];
        text_copy(name, sizeof name, names_text(allocations_device(device)).name);
        gpus->is_gpu[device] = text_has_prefix(name, prefix);
        if (gpus->is_gpu[device])
            gpus->number[device] = (int)strtol(name + strlen(prefix), NULL, 10);
        has_any |= gpus->is_gpu[device];
    }
    return has_any;
}

/* A row's name is its scope and then its label. */
struct row_name {
    struct text parts[2];
};

static struct row_name name_of(const struct block *block)
{
    return (struct row_name){{block->scope ? names_text(block->scope).name : text_of("<unk>:"),
                              block->label ? names_text(block->label).name : text_of("unknown")}};
}

/* -1 past the end. */
static int byte_at(const struct row_name *name, size_t at)
{
    if (at < name->parts[0].size)
        return (uint8_t)name->parts[0].data[at];
    at -= name->parts[0].size;
    return at < name->parts[1].size ? (uint8_t)name->parts[1].data[at] : -1;
}

static int compare_blocks(const void *left, const void *right)
{
    const struct block *a = left, *b = right;
    if (a->scope != b->scope || a->label != b->label) {
        struct row_name first = name_of(a), second = name_of(b);
        for (size_t at = 0; byte_at(&first, at) >= 0 || byte_at(&second, at) >= 0; at++)
            if (byte_at(&first, at) != byte_at(&second, at))
                return COMPARE(byte_at(&first, at), byte_at(&second, at));
    }
    return a->device != b->device ? COMPARE(a->device, b->device) : COMPARE(a->address, b->address);
}

static void put_row(struct buffer *out, struct row_name name, int gpu, int64_t requested,
                    int64_t actual, bool is_reused)
{
    buffer_put_char(out, '"');
    for (size_t at = 0; byte_at(&name, at) >= 0; at++)
        buffer_repeat(out, (char)byte_at(&name, at), byte_at(&name, at) == '"' ? 2 : 1);
    buffer_printf(out, "\",\"%" PRId64 "\",\"%d\",\"%" PRId64 "\",\"%d\"\n", requested, gpu, actual,
                  is_reused);
}

static void put_table(struct buffer *out, struct gpus *gpus, struct block *blocks, size_t count)
{
    buffer_put_text(
        out, "\"Attribute Name\",\"Requested Size\",\"Device\",\"Actual Size\",\"Reuse?\"\n");
    if (count)
        qsort(blocks, count, sizeof *blocks, compare_blocks);
    for (size_t i = 0; i < count; i++) {
        const struct block *block = &blocks[i];
        put_row(out, name_of(block), gpus->number[block->device], (int64_t)block->requested,
                (int64_t)block->actual, block->is_reused);
        gpus->actual_bytes[block->device] += block->actual;
    }
    for (unsigned device = 0; device < LEDGER_MAX_DEVICES; device++) {
        uint64_t used_bytes;
        if (!gpus->actual_bytes[device] || !nvml_used_bytes(gpus->number[device], &used_bytes))
            continue;
        int64_t rest = (int64_t)(used_bytes - gpus->actual_bytes[device]);
        put_row(out, (struct row_name){{text_of("nvml_amend")}}, gpus->number[device], rest, rest,
                false);
    }
}

static bool write_file(const char *prefix, const struct buffer *text, struct error *error)
{
    char path[PATH_MAX];
    struct held_file file = {.fd = -1};
    bool ok = path_format(path, "%s-pid_%d.csv", prefix, (int)getpid()) &&
              held_file_open(&file, path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666) &&
              file_write_at(file.fd, 0, text->data, text->size);
    int cause = errno;
    held_file_close(&file);
    return ok || error_set_errno(error, cause, "cannot write '%s'", path);
}

bool gpu_table_write(enum owner owner, const char *prefix, struct error *error)
{
    struct gpus gpus = {0};
    if (!ledger_is_used(owner) || !find_gpus(&gpus))
        return true;
    struct block *blocks;
    size_t count;
    struct buffer text = {0};
    bool has_memory = ledger_copy(owner, gpus.is_gpu, &blocks, &count);
    if (has_memory)
        put_table(&text, &gpus, blocks, count);
    bool ok =
        has_memory && !text.failed ? write_file(prefix, &text, error) : error_no_memory(error);
    buffer_free(&text);
    free(blocks);
    return ok;
}
