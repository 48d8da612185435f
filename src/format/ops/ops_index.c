#include "format/ops/ops_index.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/codec.h"
#include "base/file.h"

enum {
    SEARCH_STEP_BYTES = 4096,
    RECOGNIZED_WITHIN_BYTES = MIB,
    MAX_WARNINGS_A_FILE = 5,
    MAX_READINGS_OF_DAMAGE = 4, /* times the file's size */
};

static bool open_file(struct ops_index *index, size_t file)
{
    if (index->has_open_file && index->open_file == file)
        return true;
    if (index->has_open_file)
        close(index->fd);
    index->fd = open(index->files[file].path, O_RDONLY | O_CLOEXEC);
    index->open_file = file;
    index->has_open_file = index->fd >= 0;
    return index->has_open_file;
}

static bool load_stored(struct ops_index *index, const struct ops_block *block)
{
    size_t size = block->header.stored_size;
    buffer_clear(&index->stored);
    char *bytes = buffer_reserve(&index->stored, size);
    return bytes && open_file(index, block->file) &&
           file_read_at(index->fd, block->payload_offset, bytes, size) &&
           crc32_of(bytes, size) == block->header.payload_crc;
}

/* The next place after `offset` where a block could start, or the end of the file. */
static uint64_t find_block_magic(int fd, uint64_t offset, uint64_t size)
{
    char window[SEARCH_STEP_BYTES];
    size_t magic_size = strlen(OPS_BLOCK_MAGIC);
    for (offset++; offset + magic_size <= size; offset += sizeof window - magic_size) {
        size_t step = MIN(size - offset, sizeof window);
        if (!file_read_at(fd, offset, window, step))
            break;
        const char *found = memmem(window, step, OPS_BLOCK_MAGIC, magic_size);
        if (found)
            return offset + (uint64_t)(found - window);
    }
    return size;
}

bool ops_file_is_recognized(int fd)
{
    struct stat status;
    struct ops_block_header header;
    ssize_t have = pread(fd, &header, sizeof header, 0);
    if (have <= 0 || fstat(fd, &status) != 0)
        return false;
    if (ops_has_magic((struct text){(const char *)&header, (size_t)have}))
        return true;
    uint64_t size = MIN((uint64_t)status.st_size, RECOGNIZED_WITHIN_BYTES);
    for (uint64_t offset = 0; offset < size; offset = find_block_magic(fd, offset, size))
        if (file_read_at(fd, offset, &header, sizeof header) && ops_block_header_is_valid(&header))
            return true;
    return false;
}

enum piece { PIECE_DAMAGE, PIECE_BAD_PAYLOAD, PIECE_CUT_SHORT, PIECE_FILE_HEADER, PIECE_BLOCK };

static enum piece read_piece(struct ops_index *index, uint64_t offset, uint64_t size,
                             struct ops_block *block, uint32_t *version)
{
    char bytes[sizeof block->header] = {0};
    size_t have = MIN(size - offset, sizeof bytes);
    if (!file_read_at(index->fd, offset, bytes, have))
        return PIECE_DAMAGE;
    struct ops_file_header file_header;
    memcpy(&file_header, bytes, sizeof file_header);
    if (ops_has_magic((struct text){bytes, have})) {
        if (have < sizeof file_header)
            return PIECE_CUT_SHORT;
        /* This version's CRC beside another number means that the number is damaged. */
        *version = file_header.crc == ops_file_header().crc ? OPS_VERSION : file_header.version;
        bool is_sound = file_header.crc == crc32_of(bytes, offsetof(struct ops_file_header, crc));
        return is_sound ? PIECE_FILE_HEADER : PIECE_DAMAGE;
    }
    if (have < sizeof bytes)
        return PIECE_CUT_SHORT;
    memcpy(&block->header, bytes, sizeof bytes);
    block->payload_offset = offset + sizeof bytes;
    if (!ops_block_header_is_valid(&block->header))
        return PIECE_DAMAGE;
    if (block->header.stored_size > size - block->payload_offset)
        return PIECE_CUT_SHORT;
    return index->skip_payload_check || load_stored(index, block) ? PIECE_BLOCK : PIECE_BAD_PAYLOAD;
}

static bool refuse_version(const char *path, uint32_t version, struct error *error)
{
    return error_set(error,
                     "'%s' is .ops version %" PRIu32 ", and this opscope reads up to version %d: "
                     "upgrade opscope",
                     path, version, OPS_VERSION);
}

static bool scan(struct ops_index *index, uint64_t size, struct error *error)
{
    const char *path = index->files[index->open_file].name;
    unsigned warnings = 0;
    uint64_t bad_payload_bytes = 0;
    index->sound_size = 0;
    for (uint64_t offset = 0; offset < size;) {
        struct ops_block block = {.file = index->open_file};
        uint32_t version = 0;
        enum piece piece = read_piece(index, offset, size, &block, &version);
        if (piece == PIECE_FILE_HEADER) {
            if (version > OPS_VERSION)
                return refuse_version(path, version, error);
            index->sound_size = offset += sizeof(struct ops_file_header);
        } else if (piece == PIECE_BLOCK) {
            if (!ARRAY_RESERVE(index->blocks, index->block_capacity, index->block_count + 1))
                return error_no_memory(error);
            index->blocks[index->block_count++] = block;
            index->sound_size = offset = block.payload_offset + block.header.stored_size;
        } else {
            /* A block that was cut short may have sound ones within its stated size. But headers
             * within headers must not have the same bytes checked without end. */
            bad_payload_bytes += piece == PIECE_BAD_PAYLOAD ? block.header.stored_size : 0;
            uint64_t next =
                piece == PIECE_BAD_PAYLOAD && bad_payload_bytes / MAX_READINGS_OF_DAMAGE > size
                    ? block.payload_offset + block.header.stored_size
                    : find_block_magic(index->fd, offset, size);
            if (offset == 0 && version > OPS_VERSION && version < 256)
                return refuse_version(path, version, error); /* its header may differ too */
            index->is_damaged = index->files[index->open_file].is_damaged = true;
            if (piece == PIECE_CUT_SHORT && next == size)
                warn("'%s' is cut short: its last %" PRIu64 " bytes are skipped", path,
                     size - offset);
            else if (warnings++ < MAX_WARNINGS_A_FILE)
                warn("'%s' has a damaged block at byte %" PRIu64 ": %" PRIu64 " bytes are skipped",
                     path, offset, next - offset);
            offset = next;
        }
    }
    return true;
}

bool ops_index_add_as(struct ops_index *index, const char *path, const char *name,
                      struct error *error)
{
    struct stat status;
    if (!ARRAY_RESERVE(index->files, index->file_capacity, index->file_count + 1))
        return error_no_memory(error);
    struct ops_indexed_file *file = &index->files[index->file_count++];
    *file = (struct ops_indexed_file){.path = strdup(path), .name = strdup(name)};
    if (!file->path || !file->name)
        return error_no_memory(error);
    if (!open_file(index, index->file_count - 1) || fstat(index->fd, &status) != 0)
        return error_set_errno(error, errno, "cannot read '%s'", name);
    return scan(index, (uint64_t)status.st_size, error);
}

bool ops_index_add(struct ops_index *index, const char *path, struct error *error)
{
    return ops_index_add_as(index, path, path, error);
}

bool ops_index_absorb(struct ops_index *into, struct ops_index *from)
{
    if (!from->file_count)
        return true;
    if (!ARRAY_RESERVE(into->files, into->file_capacity, into->file_count + from->file_count) ||
        !ARRAY_RESERVE(into->blocks, into->block_capacity,
                       into->block_count + from->block_count + 1))
        return false;
    for (size_t i = 0; i < from->block_count; i++) {
        from->blocks[i].file += into->file_count;
        into->blocks[into->block_count++] = from->blocks[i];
    }
    memcpy(into->files + into->file_count, from->files, from->file_count * sizeof *from->files);
    into->file_count += from->file_count;
    into->is_damaged |= from->is_damaged;
    from->file_count = from->block_count = 0;
    return true;
}

/* Events and summaries are numbered together, and come after the blocks that describe them. */
static unsigned numbering_of(const struct ops_block_header *header)
{
    bool is_content = header->type == OPS_BLOCK_EVENTS || header->type == OPS_BLOCK_SUMMARY;
    return is_content ? UINT8_MAX + 1 : header->type;
}

static int compare_identity(const struct ops_block_header *a, const struct ops_block_header *b)
{
    if (a->stream_id != b->stream_id)
        return COMPARE(a->stream_id, b->stream_id);
    if (numbering_of(a) != numbering_of(b))
        return COMPARE(numbering_of(a), numbering_of(b));
    return COMPARE(a->sequence, b->sequence);
}

static int compare_blocks(const void *left, const void *right)
{
    const struct ops_block *a = left, *b = right;
    int order = compare_identity(&a->header, &b->header);
    return order ? order : COMPARE(b->file, a->file); /* of two copies, a part is the fresher */
}

void ops_index_sort(struct ops_index *index)
{
    if (!index->block_count)
        return;
    qsort(index->blocks, index->block_count, sizeof *index->blocks, compare_blocks);
    size_t kept = 1;
    for (size_t i = 1; i < index->block_count; i++)
        if (compare_identity(&index->blocks[i].header, &index->blocks[kept - 1].header) != 0)
            index->blocks[kept++] = index->blocks[i];
    index->block_count = kept;
}

void ops_index_warn(const struct ops_index *index, const struct ops_block *block, const char *what)
{
    if (!index->is_quiet)
        warn("'%s': the block at byte %" PRIu64 " %s", index->files[block->file].name,
             block->payload_offset - sizeof block->header, what);
}

bool ops_index_read_stored(struct ops_index *index, const struct ops_block *block,
                           struct text *stored)
{
    if (!load_stored(index, block)) {
        ops_index_warn(index, block, "is damaged or gone, and is skipped");
        return false;
    }
    *stored = (struct text){index->stored.data, block->header.stored_size};
    return true;
}

bool ops_index_read_payload(struct ops_index *index, const struct ops_block *block,
                            struct cursor *payload)
{
    const struct ops_block_header *header = &block->header;
    struct text stored;
    if (!ops_index_read_stored(index, block, &stored))
        return false;
    if (header->codec == OPS_CODEC_NONE) {
        *payload = cursor_over(stored.data, stored.size);
        return true;
    }
    buffer_clear(&index->raw);
    char *raw = buffer_reserve(&index->raw, header->raw_size);
    if (!raw || header->codec != OPS_CODEC_ZSTD ||
        !zstd_decompress(stored.data, stored.size, raw, header->raw_size)) {
        ops_index_warn(index, block, "cannot be decompressed, and is skipped");
        return false;
    }
    *payload = cursor_over(raw, header->raw_size);
    return true;
}

struct ops_index ops_index_view(const struct ops_index *index)
{
    struct ops_index view = *index;
    view.has_open_file = false;
    view.stored = view.raw = (struct buffer){0};
    return view;
}

void ops_index_close(struct ops_index *index)
{
    if (index->has_open_file)
        close(index->fd);
    index->has_open_file = false;
    buffer_free(&index->stored);
    buffer_free(&index->raw);
}

void ops_index_free(struct ops_index *index)
{
    ops_index_close(index);
    for (size_t i = 0; i < index->file_count; i++) {
        free(index->files[i].path);
        free(index->files[i].name);
    }
    free(index->files);
    free(index->blocks);
    *index = (struct ops_index){0};
}
