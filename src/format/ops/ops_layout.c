#include "format/ops/ops_layout.h"

#include "base/codec.h"

struct ops_file_header ops_file_header(void)
{
    struct ops_file_header header = {.version = OPS_VERSION};
    memcpy(header.magic, OPS_MAGIC, sizeof header.magic);
    header.crc = crc32_of(&header, offsetof(struct ops_file_header, crc));
    return header;
}

bool ops_has_magic(struct text head)
{
    return head.size > 0 && memcmp(head.data, OPS_MAGIC, MIN(head.size, strlen(OPS_MAGIC))) == 0;
}

void ops_put_record(struct buffer *out, unsigned type, struct buffer *body)
{
    buffer_put_varint(out, type);
    buffer_put_nested(out, body);
}

void ops_put_block(struct buffer *out, struct ops_block_header header, const struct buffer *payload,
                   struct zstd_compressor *compressor)
{
    size_t header_at = out->size, payload_at = header_at + sizeof header;
    buffer_append(out, &header, sizeof header);
    out->failed |= payload->failed || payload->size > OPS_MAX_BLOCK_BYTES;
    if (out->failed)
        return;
    header.codec = OPS_CODEC_ZSTD;
    if (!compressor || !zstd_compress(compressor, payload->data, payload->size, out) ||
        out->size - payload_at >= payload->size) {
        header.codec = OPS_CODEC_NONE;
        out->size = payload_at;
        buffer_append(out, payload->data, payload->size);
    }
    if (out->failed || !out->data)
        return;
    memcpy(header.magic, OPS_BLOCK_MAGIC, sizeof header.magic);
    header.stored_size = (uint32_t)(out->size - payload_at);
    header.raw_size = (uint32_t)payload->size;
    header.payload_crc = crc32_of(out->data + payload_at, header.stored_size);
    header.crc = crc32_of(&header, offsetof(struct ops_block_header, crc));
    memcpy(out->data + header_at, &header, sizeof header);
}

void ops_put_bare_head(struct buffer *out, uint64_t stream_id, uint64_t sequence)
{
    struct buffer body = {0}, payload = {0};
    struct ops_block_header header = {
        .type = OPS_BLOCK_HEAD, .stream_id = stream_id, .sequence = sequence};
    buffer_append(&body, &(struct ops_loss){0}, sizeof(struct ops_loss));
    ops_put_record(&payload, OPS_LOSS, &body);
    ops_put_block(out, header, &payload, NULL);
    buffer_free(&body);
    buffer_free(&payload);
}

bool ops_block_header_is_valid(const struct ops_block_header *header)
{
    return memcmp(header->magic, OPS_BLOCK_MAGIC, sizeof header->magic) == 0 &&
           header->crc == crc32_of(header, offsetof(struct ops_block_header, crc)) &&
           header->stored_size <= OPS_MAX_BLOCK_BYTES && header->raw_size <= OPS_MAX_BLOCK_BYTES;
}
