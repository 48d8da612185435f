#include "format/ops/ops_reduction.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "format/ops/ops_decoder.h"
#include "format/ops/ops_encoder.h"

enum { HASH_BITS = 44 };

/* ---- Writing ---- */

/* Streams are read in the order of their ids, so these are by rank, as files usually are. */
static uint64_t make_id(const struct stream *stream, const struct buffer *payload, uint64_t origin)
{
    uint64_t hash = hash_text(origin, (struct text){payload->data, payload->size});
    return (uint64_t)stream->process.rank.number << HASH_BITS | hash >> (64 - HASH_BITS);
}

void ops_reduction_start(struct ops_reduction *reduction, const struct stream *stream,
                         struct buffer *statistics, uint64_t origin)
{
    struct buffer *payload = &reduction->payload, body = {0};
    struct ops_encoder encoder = {0};
    ops_put_context(payload, stream, 0, true);
    ops_encoder_restart(&encoder, stream);
    ops_encoder_finish(&encoder, payload);
    ops_encoder_free(&encoder);
    ops_put_record(payload, OPS_SUMMARY, statistics);
    buffer_put_varint(&body, (uint64_t)stream->kept_from_ns);
    ops_put_record(payload, OPS_REDUCED, &body);
    buffer_free(&body);
    reduction->header = (struct ops_block_header){
        .type = OPS_BLOCK_SUMMARY,
        .stream_id = stream->stored_id ? stream->stored_id : make_id(stream, payload, origin),
        .sequence = OPS_SEAL_SEQUENCE + 1 + stream->stored_blocks};
}

void ops_reduction_add_ranks(struct ops_reduction *reduction, struct buffer *ranks)
{
    ops_put_record(&reduction->payload, OPS_RANKS, ranks);
}

void ops_reduction_finish(struct ops_reduction *reduction, struct zstd_compressor *compressor,
                          struct buffer *out)
{
    ops_put_block(out, reduction->header, &reduction->payload, compressor);
    buffer_free(&reduction->payload);
}

void ops_put_promise(struct buffer *out, uint64_t id)
{
    ops_put_bare_head(out, id, OPS_SEAL_SEQUENCE);
}

void ops_put_seal(struct buffer *out, uint64_t id)
{
    struct ops_reduction seal = {
        .header = {.type = OPS_BLOCK_SUMMARY, .stream_id = id, .sequence = OPS_SEAL_SEQUENCE}};
    struct buffer nothing = {0};
    ops_put_context(&seal.payload, &(struct stream){.from_ns = INT64_MAX}, 0, true);
    ops_put_record(&seal.payload, OPS_SUMMARY, &nothing);
    ops_reduction_finish(&seal, NULL, out);
}

/* ---- Reading ---- */

bool ops_file_is_reduced(const char *path)
{
    struct ops_block_header header;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    bool has_header = file_read_at(fd, sizeof(struct ops_file_header), &header, sizeof header);
    close(fd);
    return has_header && ops_block_header_is_valid(&header) && ops_block_is_reduced(&header);
}

static bool give_ranks(struct cursor payload, struct sink *sink)
{
    bool ok = true;
    while (ok && cursor_left(&payload)) {
        uint64_t type = cursor_varint(&payload);
        struct cursor body = cursor_nested(&payload);
        ok = !payload.failed && (type != OPS_RANKS || sink->ranks(sink, body));
    }
    return ok;
}

static bool give_statistics(struct cursor payload, struct stream *stream, struct name_table *names)
{
    struct cursor summary, facts;
    if (!ops_find_record(payload, OPS_SUMMARY, &summary) ||
        !ops_find_record(payload, OPS_REDUCED, &facts))
        return false;
    stream->kept_from_ns = (int64_t)cursor_varint_below(&facts, EVENT_TIME_LIMIT_NS);
    struct ops_decoder decoder = {.stream = stream, .names = names};
    bool ok = !facts.failed && stream->sink->summary(stream->sink, summary) &&
              ops_decode_block(&decoder, payload, &(struct ops_block_facts){0});
    ops_decoder_free(&decoder);
    return ok;
}

bool ops_reduction_read(struct ops_index *index, const struct ops_block *block,
                        struct name_table *names, struct sink *sink, struct error *error)
{
    const struct ops_indexed_file *file = &index->files[block->file];
    if (!sink->summary && !sink->ranks)
        return error_set(error,
                         "'%.700s' is reduced, and has no events. It answers `ranks`, `stats` and "
                         "`stats --by rank`, of the whole job: for this, give the original traces",
                         file->name);
    struct stream *stream = stream_create(sink, names);
    if (!stream)
        return error_no_memory(error);
    stream->stored_id = block->header.stream_id;
    stream->stored_blocks = ops_block_reach(&block->header);
    struct cursor payload;
    bool is_sound = ops_index_read_payload(index, block, &payload);
    if (is_sound) {
        is_sound =
            sink->ranks ? give_ranks(payload, sink) : give_statistics(payload, stream, names);
        if (!is_sound)
            ops_index_warn(index, block, "is malformed: the rest of it is skipped");
    }
    stream->damaged |= !is_sound || file->is_damaged;
    stream_finish(stream);
    bool ok = !stream->out_of_memory || error_no_memory(error);
    stream_destroy(stream);
    return ok;
}
