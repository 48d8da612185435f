/* Reads the input as an .ops file, into the statistics and both writers.
 *
 * Nearly every mutation fails a checksum, so the first byte says how much to put right first.
 * Its last form leaves out the writers, which take most of a run's time. */
#include <unistd.h>

#include "base/codec.h"
#include "format/ops/ops_layout.h"
#include "harness.h"

enum form { AS_IT_IS, REPAIRED, ONE_PAYLOAD, ONE_PAYLOAD_UNWRITTEN, FORMS };

static char *next_block(char *from, char *end)
{
    char *found = memmem(from, (size_t)(end - from), OPS_BLOCK_MAGIC, strlen(OPS_BLOCK_MAGIC));
    return found ? found : end;
}

/* Each block reaches to the next, so that bytes may be inserted and erased as well as changed. */
static void repair_blocks(char *at, char *end)
{
    struct ops_block_header header;
    for (at = next_block(at, end); (size_t)(end - at) >= sizeof header;) {
        char *payload = at + sizeof header, *next = next_block(payload, end);
        memcpy(&header, at, sizeof header);
        header.stored_size = (uint32_t)(next - payload);
        if (header.codec == OPS_CODEC_NONE)
            header.raw_size = header.stored_size;
        header.payload_crc = crc32_of(payload, header.stored_size);
        header.crc = crc32_of(&header, offsetof(struct ops_block_header, crc));
        memcpy(at, &header, sizeof header);
        at = next;
    }
}

static int make_file(enum form form, const uint8_t *bytes, size_t size)
{
    struct buffer file = {0}, input = {0};
    struct ops_file_header header = ops_file_header();
    buffer_append(&input, bytes, size);
    if (form != AS_IT_IS)
        buffer_append(&file, &header, sizeof header);
    if (form == ONE_PAYLOAD || form == ONE_PAYLOAD_UNWRITTEN)
        ops_put_block(&file, (struct ops_block_header){.type = OPS_BLOCK_EVENTS}, &input, NULL);
    else
        buffer_append(&file, bytes, size);
    if (form == REPAIRED)
        repair_blocks(file.data, file.data + file.size);
    int fd = memory_file(file.data, file.size);
    buffer_free(&file);
    buffer_free(&input);
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    enum form form = data[0] % FORMS;
    int fd = make_file(form, data + 1, size - 1);
    struct stats *stats = checked_stats(read_as_ops, fd);
    if (stats && form != ONE_PAYLOAD_UNWRITTEN) {
        struct buffer text = {0};
        render(stats, "table", &text);
        render(stats, "json", &text);
        buffer_free(&text);
        stats_destroy(stats_after_writing(read_as_ops, fd, &chrome_format));
        stats_destroy(stats_after_writing(read_as_ops, fd, &ops_format));
    }
    stats_destroy(stats);
    close(fd);
    return 0;
}
