#include "format/ops/ops_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/codec.h"
#include "base/progress.h"
#include "format/ops/ops_excerpt.h"

struct stream_blocks {
    const struct ops_block *content; /* events and summaries, in order */
    const struct ops_block *end;
    struct ops_loss loss;
    struct correction clock;
    uint64_t next_clock_sequence;
    bool is_damaged;

    /* In an excerpt. */
    int64_t skipped_from_ns; /* if not 0, blocks are left out from here to the first */
    int64_t cut_ns;
};

static bool is_content(const struct ops_block *block)
{
    return block->header.type == OPS_BLOCK_EVENTS || block->header.type == OPS_BLOCK_SUMMARY;
}

static bool read_record(struct ops_index *index, const struct ops_block *block, unsigned type,
                        struct cursor *body)
{
    struct cursor payload;
    return ops_index_read_payload(index, block, &payload) && ops_find_record(payload, type, body);
}

static bool read_loss(struct cursor payload, struct ops_loss *loss)
{
    struct cursor body;
    if (!ops_find_record(payload, OPS_LOSS, &body) || cursor_left(&body) < sizeof *loss)
        return false;
    memcpy(loss, body.at, sizeof *loss);
    return true;
}

static bool read_clock(struct cursor payload, struct correction *result)
{
    struct cursor body;
    struct correction clock;
    if (!ops_find_record(payload, OPS_CLOCK, &body))
        return false;
    clock.at_ns = (int64_t)cursor_varint_below(&body, EVENT_TIME_LIMIT_NS);
    clock.offset_ns = cursor_signed(&body);
    clock.drift_ppb = cursor_signed(&body);
    if (body.failed || clock.drift_ppb <= -CORRECTION_DRIFT_LIMIT_PPB ||
        clock.drift_ppb >= CORRECTION_DRIFT_LIMIT_PPB)
        return false;
    *result = clock;
    return true;
}

/* Of the heads and of the clock corrections, the last one holds. */
static void read_description(struct ops_index *index, const struct ops_block *block,
                             struct stream_blocks *blocks)
{
    struct cursor payload;
    bool is_head = block->header.type == OPS_BLOCK_HEAD;
    if (!is_head && block->header.type != OPS_BLOCK_CLOCK)
        return;
    if (!is_head)
        blocks->next_clock_sequence = block->header.sequence + 1;
    if (!ops_index_read_payload(index, block, &payload)) {
        blocks->is_damaged = true;
    } else if (is_head ? !read_loss(payload, &blocks->loss)
                       : !read_clock(payload, &blocks->clock)) {
        ops_index_warn(index, block, "is malformed, and is skipped");
        blocks->is_damaged = true;
    }
}

static bool follows(const struct ops_block *block, const struct ops_block *previous)
{
    return block->header.sequence == previous->header.sequence + 1;
}

/* A summary must not speak for a block that is missing by accident: the table would then show
 * what the timeline cannot. Returns the block to start from. */
static const struct ops_block *offer_summary(struct ops_index *index,
                                             const struct stream_blocks *blocks, struct sink *sink,
                                             bool *was_taken)
{
    const struct ops_block *first = blocks->content, *last = first;
    *was_taken = false;
    if (!sink->summary || (first->header.sequence && first->header.type != OPS_BLOCK_SUMMARY))
        return first;
    while (last + 1 < blocks->end && follows(last + 1, last))
        last++;
    for (size_t left = (size_t)(last - first) + 1; left > 0; left--) {
        const struct ops_block *block = first + left - 1;
        struct cursor body;
        *was_taken = block->header.type == OPS_BLOCK_SUMMARY &&
                     read_record(index, block, OPS_SUMMARY, &body) && sink->summary(sink, body);
        if (*was_taken)
            return block;
    }
    return first;
}

/* Returns whether the last block is a place where the writer stopped. */
static bool read_content(struct ops_index *index, const struct stream_blocks *blocks,
                         struct ops_decoder *decoder)
{
    struct stream *stream = decoder->stream;
    const struct ops_block *first = blocks->content;
    bool has_summary, is_missing_blocks = false;
    const struct ops_block *start = offer_summary(index, blocks, stream->sink, &has_summary);
    if (blocks->skipped_from_ns) {
        stream_cover(stream, blocks->skipped_from_ns);
    } else if (first->header.sequence && first->header.type == OPS_BLOCK_SUMMARY) {
        if (has_summary)
            stream->kept_from_ns = ops_block_interval(index, first, &blocks->clock).from_ns;
        is_missing_blocks = !has_summary && stream->sink->summary;
        if (!stream->sink->summary && !index->has_told_of_deletion)
            warn("keep_last has deleted the earlier events of '%s': only the rest are used here",
                 index->files[first->file].name);
        index->has_told_of_deletion |= !stream->sink->summary;
    } else if (first->header.sequence) {
        is_missing_blocks = true;
    }

    struct ops_block_facts facts = {0};
    for (const struct ops_block *block = start; block < blocks->end; block++) {
        struct cursor payload;
        progress_show("reading", index->files[block->file].name, (uint64_t)(block - index->blocks),
                      index->block_count);
        is_missing_blocks |= block > start && !follows(block, block - 1);
        if (!ops_index_read_payload(index, block, &payload)) {
            stream->damaged = true;
        } else if (!ops_decode_block(decoder, payload, &facts)) {
            ops_index_warn(index, block, "is malformed: the rest of it is skipped");
            stream->damaged = true;
        } else if (has_summary) {
            stream_cover(stream, facts.stream_from_ns);
        }
    }
    if (is_missing_blocks && !index->is_damaged)
        warn("'%s' is missing blocks of process %" PRId64, index->files[first->file].name,
             stream->process.pid);
    stream->damaged |= is_missing_blocks;
    return facts.is_whole;
}

static int64_t valid_time(const struct correction *clock, int64_t time_ns)
{
    return correction_apply(clock, MAX(0, MIN(time_ns, EVENT_TIME_LIMIT_NS - 1)));
}

static bool read_stream(struct ops_index *index, const struct stream_blocks *blocks,
                        struct name_table *names, struct sink *sink, struct error *error)
{
    struct stream *stream = stream_create(sink, names);
    if (!stream)
        return error_no_memory(error);
    struct ops_decoder decoder = {.stream = stream, .names = names, .clock = blocks->clock};
    stream->cut_ns = blocks->cut_ns;
    bool has_content = blocks->content < blocks->end;
    bool is_whole = has_content ? read_content(index, blocks, &decoder) : blocks->skipped_from_ns;
    if (blocks->loss.events) {
        int64_t to_ns = valid_time(&blocks->clock, blocks->loss.to_ns);
        stream_gap(stream, valid_time(&blocks->clock, blocks->loss.from_ns), to_ns,
                   blocks->loss.events);
        stream_cover(stream, to_ns);
    }
    stream->damaged |= index->is_damaged || blocks->is_damaged || !(is_whole || blocks->cut_ns);
    stream_finish(stream);
    bool ok = !stream->out_of_memory || error_no_memory(error);
    ops_decoder_free(&decoder);
    stream_destroy(stream);
    return ok;
}

static bool check_codecs(const struct ops_index *index, struct error *error)
{
    for (size_t i = 0; i < index->block_count; i++)
        if (index->blocks[i].header.codec == OPS_CODEC_ZSTD && !zstd_load())
            return error_set(error,
                             "'%s' needs libzstd.so.1: install zstd (libzstd1 on Debian and "
                             "Ubuntu)",
                             index->files[index->blocks[i].file].name);
    return true;
}

/* By the last block that can be read. Whatever reads the events reports the others. */
static struct process process_of(struct ops_index *index, const struct stream_blocks *blocks)
{
    struct process process = {0};
    struct cursor body;
    warnings_mute(true);
    for (const struct ops_block *block = blocks->end; block > blocks->content;) {
        if (read_record(index, --block, OPS_PROCESS, &body)) {
            ops_read_process(&body, &process);
            break;
        }
    }
    warnings_mute(false);
    return process;
}

static void correct(struct ops_index *index, struct stream_blocks *blocks)
{
    struct process process = process_of(index, blocks);
    blocks->clock = correction_then(
        blocks->clock, corrections_find(index->corrections, process.host, process.rank));
}

/* Finds the next stream from block `at` on, and moves past it. */
static bool next_stream(struct ops_index *index, size_t *at, struct stream_blocks *blocks)
{
    while (*at < index->block_count) {
        const struct ops_block *block = index->blocks + *at;
        const struct ops_block *end = index->blocks + index->block_count;
        uint64_t id = block->header.stream_id;
        bool has_head = false;
        *blocks = (struct stream_blocks){0};
        for (; block < end && block->header.stream_id == id && !is_content(block); block++) {
            has_head |= block->header.type == OPS_BLOCK_HEAD;
            read_description(index, block, blocks);
        }
        blocks->content = block;
        while (block < end && block->header.stream_id == id)
            block++;
        blocks->end = block;
        *at = (size_t)(block - index->blocks);
        if (index->corrections)
            correct(index, blocks);
        if (has_head || blocks->content < blocks->end)
            return true;
    }
    return false;
}

/* One for each stream. `*ranges` stays NULL if there is none. */
static bool choose_ranges(struct ops_index *index, struct excerpt excerpt,
                          struct ops_range **ranges)
{
    struct stream_blocks blocks;
    size_t count = 0, capacity = 0;
    for (size_t at = 0; next_stream(index, &at, &blocks);) {
        if (!ARRAY_RESERVE(*ranges, capacity, count + 1))
            return false;
        (*ranges)[count++] = (struct ops_range){blocks.content, blocks.end, blocks.clock, 0};
    }
    return ops_excerpt_choose(index, *ranges, count, excerpt.from_ns, excerpt.max_bytes);
}

static void narrow(struct ops_index *index, struct stream_blocks *blocks, struct ops_range range)
{
    if (range.first > blocks->content)
        blocks->skipped_from_ns = ops_block_interval(index, blocks->content, &range.clock).from_ns;
    blocks->content = range.first;
    blocks->end = range.end;
    blocks->cut_ns = range.cut_ns;
}

bool ops_read_excerpt(struct ops_index *index, struct excerpt excerpt, struct sink *sink,
                      struct error *error)
{
    struct name_table names;
    struct stream_blocks blocks;
    struct ops_range *ranges = NULL;
    size_t count = 0;
    name_table_init(&names);
    ops_index_sort(index);
    bool ok =
        check_codecs(index, error) &&
        (!excerpt.max_bytes || choose_ranges(index, excerpt, &ranges) || error_no_memory(error));
    for (size_t at = 0; ok && next_stream(index, &at, &blocks); count++) {
        if (ranges)
            narrow(index, &blocks, ranges[count]);
        ok = read_stream(index, &blocks, &names, sink, error);
    }
    /* With nothing to carry the news, an empty stream says that the file is not whole. */
    if (ok && !count && index->file_count)
        ok = read_stream(index, &(struct stream_blocks){0}, &names, sink, error);
    free(ranges);
    name_table_free(&names);
    return ok;
}

bool ops_read(struct ops_index *index, struct sink *sink, struct error *error)
{
    return ops_read_excerpt(index, (struct excerpt){0}, sink, error);
}

bool ops_list_streams(struct ops_index *index, ops_stream_taker *take, void *context)
{
    struct stream_blocks blocks;
    bool ok = true;
    zstd_load();
    ops_index_sort(index);
    for (size_t at = 0; ok && next_stream(index, &at, &blocks);)
        ok = take(context, &(struct ops_stream_facts){blocks.end[-1].header.stream_id,
                                                      process_of(index, &blocks), blocks.clock,
                                                      blocks.next_clock_sequence});
    return ok;
}
