/* Writes .ops files: cuts a stream into blocks, and keeps count of those that cannot be written. */
#include <stdlib.h>

#include "base/codec.h"
#include "format/ops/ops_encoder.h"
#include "format/ops/ops_layout.h"
#include "format/writer.h"

/* About 50,000 spans: the most that one damaged block can cost. */
enum { BLOCK_BYTES = 256 * KIB };

struct ops_writer {
    struct writer base;
    struct ops_encoder encoder;
    struct zstd_compressor *compressor;
    struct buffer payload;
    struct buffer block;
    int64_t block_from_ns;   /* 0 for the stream's own start */
    int64_t written_from_ns; /* the stream's start, as of the last block */
    bool ends_whole;
    bool is_recording; /* one live stream, not a converter's many */
};

static struct ops_writer *ops_of(struct writer *writer)
{
    return CONTAINER_OF(writer, struct ops_writer, base);
}

static void put_file_header(struct buffer *out)
{
    struct ops_file_header header = ops_file_header();
    buffer_append(out, &header, sizeof header);
}

/* The head has one size for the life of the file, and is rewritten in place. */
static void put_head(const struct writer *writer, struct buffer *out)
{
    const struct writer_state *state = &writer->state;
    struct ops_loss loss = {state->loss.events, state->loss.from_ns, state->loss.to_ns};
    struct buffer payload = {0}, body = {0};
    buffer_append(&body, &loss, sizeof loss);
    ops_put_record(&payload, OPS_LOSS, &body);
    buffer_put_string(&body, writer->journal);
    if (!writer->names_journal && !body.failed)
        memset(body.data, 0, body.size);
    ops_put_record(&payload, writer->names_journal ? OPS_JOURNAL : OPS_PADDING, &body);

    put_file_header(out);
    struct ops_block_header header = {
        .type = OPS_BLOCK_HEAD, .stream_id = state->stream_id, .sequence = state->segment};
    ops_put_block(out, header, &payload, NULL);
    buffer_free(&payload);
    buffer_free(&body);
}

static bool find_journal(struct text head, char journal[PATH_MAX])
{
    struct ops_block_header header;
    size_t payload_at = sizeof(struct ops_file_header) + sizeof header;
    if (head.size < payload_at || !ops_has_magic(head))
        return false;
    memcpy(&header, head.data + sizeof(struct ops_file_header), sizeof header);
    if (!ops_block_header_is_valid(&header) || header.type != OPS_BLOCK_HEAD)
        return false;
    struct cursor records =
        cursor_over(head.data + payload_at, MIN(header.stored_size, head.size - payload_at));
    while (cursor_left(&records)) {
        uint64_t type = cursor_varint(&records);
        struct cursor body = cursor_nested(&records);
        if (type == OPS_JOURNAL)
            return text_copy(journal, PATH_MAX, cursor_string(&body)) && journal[0];
    }
    return false;
}

static bool append_block_bytes(struct ops_writer *ops)
{
    struct output *output = ops->base.output;
    if (!ops->block.failed)
        return output_append(output, ops->block.data, ops->block.size, 0);
    output->failed = true;
    return error_no_memory(&output->error);
}

static bool write_head(struct ops_writer *ops)
{
    struct output *output = ops->base.output;
    buffer_clear(&ops->block);
    put_head(&ops->base, &ops->block);
    if (!output->size)
        return append_block_bytes(ops);
    return !ops->block.failed && output_patch(output, 0, ops->block.data, ops->block.size);
}

static bool write_block(struct ops_writer *ops, const struct stream *stream, bool is_whole,
                        const struct buffer *summary)
{
    struct writer_state *state = &ops->base.state;
    uint64_t worth = ops->encoder.worth;
    uint64_t reported = summary ? 0 : state->loss.events;
    struct event gap = {EVENT_GAP, .time_ns = state->loss.to_ns,
                        .gap = {state->loss.from_ns, reported}};
    if (reported)
        ops_encoder_add(&ops->encoder, stream, stream->process_track, &gap, 1);

    buffer_clear(&ops->payload);
    /* A converter goes thread by thread, and a later one may have begun before them all. */
    if (!ops->is_recording && MIN(stream->from_ns, stream->to_ns) < ops->written_from_ns)
        ops->block_from_ns = 0;
    ops_put_context(&ops->payload, stream, ops->block_from_ns, is_whole);
    ops_encoder_finish(&ops->encoder, &ops->payload);
    if (summary) {
        buffer_put_varint(&ops->payload, OPS_SUMMARY);
        buffer_put_sized(&ops->payload, summary->data, summary->size);
    }
    bool ok = ops->base.output->size || write_head(ops);
    struct ops_block_header header = {.type = summary ? OPS_BLOCK_SUMMARY : OPS_BLOCK_EVENTS,
                                      .stream_id = state->stream_id,
                                      .sequence = state->next_number};
    buffer_clear(&ops->block);
    ops_put_block(&ops->block, header, &ops->payload, ops->compressor);
    ok = ok && append_block_bytes(ops);

    if (ok) {
        state->next_number++;
        state->written += worth + reported;
        state->loss.events -= reported;
        ops->ends_whole = is_whole;
    } else {
        writer_count_loss(state, worth, MAX(ops->block_from_ns, stream->from_ns), stream->to_ns);
    }
    if (ok ? reported > 0 : ops->base.output->size > 0)
        write_head(ops);
    ops->block_from_ns = stream->to_ns;
    ops->written_from_ns = stream->from_ns;
    ops_encoder_restart(&ops->encoder, stream);
    return ok;
}

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct ops_writer *ops = CONTAINER_OF(sink, struct ops_writer, base.sink);
    ops->base.is_dirty = true;
    ops_encoder_add(&ops->encoder, stream, track, events, count);
    /* Many open spans make every block large, so blocks then hold more events too. */
    if (ops_encoder_size(&ops->encoder) >= MAX(BLOCK_BYTES, ops->encoder.open_spans.size))
        write_block(ops, stream, false, NULL);
}

static void attach(struct writer *writer, const struct stream *stream)
{
    struct ops_writer *ops = ops_of(writer);
    ops->is_recording = true;
    write_head(ops);
    if (writer->state.next_number)
        ops->block_from_ns = stream->to_ns;
    ops_encoder_restart(&ops->encoder, stream);
}

static void commit(struct writer *writer, const struct stream *stream, bool is_whole)
{
    ops_encoder_add_open_args(&ops_of(writer)->encoder, stream);
    write_block(ops_of(writer), stream, is_whole, NULL);
    writer->is_dirty = false;
}

static bool summarize(struct writer *writer, const struct stream *stream,
                      const struct buffer *encoded)
{
    struct ops_writer *ops = ops_of(writer);
    return !encoded->failed && write_block(ops, stream, ops->ends_whole, encoded);
}

static void end_stream(struct sink *sink, const struct stream *stream)
{
    struct ops_writer *ops = CONTAINER_OF(sink, struct ops_writer, base.sink);
    struct writer *writer = &ops->base;
    if (writer->is_dirty || !ops->ends_whole)
        commit(writer, stream, true);
    if (ops->is_recording || writer->state.loss.events)
        return;
    /* Readers go by id, and so meet the streams in their source's order, which settles ties. */
    writer->state.stream_id = MAX(writer->state.stream_id + 1, 1);
    writer->state.next_number = 0;
    ops->block_from_ns = 0;
    ops->ends_whole = false;
    ops_encoder_restart(&ops->encoder, NULL);
}

static void update_head(struct writer *writer)
{
    write_head(ops_of(writer));
}

static void finish(struct writer *writer)
{
    writer->names_journal = false;
    if (writer->journal[0] || !writer->output->size)
        update_head(writer);
}

static struct writer *create(void)
{
    struct ops_writer *ops = calloc(1, sizeof *ops);
    if (!ops)
        return NULL;
    ops->base.sink = (struct sink){.write = write_events, .end = end_stream};
    ops->compressor = zstd_compressor_create();
    return &ops->base;
}

static void destroy(struct writer *writer)
{
    struct ops_writer *ops = ops_of(writer);
    ops_encoder_free(&ops->encoder);
    zstd_compressor_destroy(ops->compressor);
    buffer_free(&ops->payload);
    buffer_free(&ops->block);
    free(ops);
}

const struct format ops_format = {
    .extension = ".ops",
    .create = create,
    .attach = attach,
    .commit = commit,
    .summarize = summarize,
    .update_head = update_head,
    .finish = finish,
    .destroy = destroy,
    .find_journal = find_journal,
};
