#include "format/ops/ops_reader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/codec.h"
#include "base/progress.h"
#include "format/ops/ops_excerpt.h"
#include "format/ops/ops_reduction.h"

struct stream_blocks {
    uint64_t id;
    const struct ops_block *content; /* events and summaries, in order */
    const struct ops_block *end;
    struct ops_loss loss;
    struct correction clock;
    uint64_t next_clock_sequence;
    bool is_damaged;
    bool has_head;
    const struct ops_block *reduced; /* the last reduction or seal, or else a promise, or NULL */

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
        if (!stream->sink->summary && !index->has_told_of_deletion && !index->is_quiet)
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
    if (is_missing_blocks && !index->is_damaged && !index->is_quiet)
        warn("'%s' is missing blocks of process %" PRId64, index->files[first->file].name,
             stream->process.pid);
    stream->damaged |= is_missing_blocks;
    return facts.is_whole;
}

static int64_t valid_time(const struct correction *clock, int64_t time_ns)
{
    return correction_apply(clock, MAX(0, MIN(time_ns, EVENT_TIME_LIMIT_NS - 1)));
}

static bool read_events(struct ops_index *index, const struct stream_blocks *blocks,
                        struct name_table *names, struct sink *sink, struct error *error)
{
    struct stream *stream = stream_create(sink, names);
    if (!stream)
        return error_no_memory(error);
    struct ops_decoder decoder = {.stream = stream, .names = names, .clock = blocks->clock};
    stream->cut_ns = blocks->cut_ns;
    bool has_content = blocks->content < blocks->end;
    stream->stored_id = blocks->id;
    stream->stored_blocks = has_content ? ops_block_reach(&blocks->end[-1].header) : 0;
    bool is_whole = has_content ? read_content(index, blocks, &decoder) : blocks->skipped_from_ns;
    if (blocks->loss.events) {
        int64_t to_ns = valid_time(&blocks->clock, blocks->loss.to_ns);
        stream_gap(stream, valid_time(&blocks->clock, blocks->loss.from_ns), to_ns,
                   blocks->loss.events);
        stream_cover(stream, to_ns);
    }
    stream->damaged |= blocks->is_damaged || !(is_whole || blocks->cut_ns);
    stream_finish(stream);
    bool ok = !stream->out_of_memory || error_no_memory(error);
    ops_decoder_free(&decoder);
    stream_destroy(stream);
    return ok;
}

static bool has_reduction(const struct stream_blocks *blocks)
{
    return blocks->reduced && blocks->reduced->header.type == OPS_BLOCK_SUMMARY &&
           blocks->reduced->header.sequence > OPS_SEAL_SEQUENCE;
}

/* A reduction may be from before the clock was corrected, as that of the rest of its host was. */
static bool has_better_events(const struct stream_blocks *blocks)
{
    if (blocks->content == blocks->end)
        return false;
    int order = COMPARE(ops_block_reach(&blocks->end[-1].header),
                        ops_block_reach(&blocks->reduced->header));
    return order > 0 || (order == 0 && correction_moves(&blocks->clock));
}

/* A reduction stands in for the events, unless they are here, and are needed or are better. */
static bool read_stream(struct ops_index *index, const struct stream_blocks *blocks,
                        struct name_table *names, struct sink *sink, struct error *error)
{
    const struct ops_block *reduced = blocks->reduced;
    bool has_content = blocks->content < blocks->end;
    if (!reduced)
        return read_events(index, blocks, names, sink, error);
    if (has_reduction(blocks)) {
        bool is_needed = (has_content || blocks->has_head) && !sink->summary && !sink->ranks;
        return is_needed || has_better_events(blocks)
                   ? read_events(index, blocks, names, sink, error)
                   : ops_reduction_read(index, reduced, names, sink, error);
    }
    bool is_unkept = reduced->header.type == OPS_BLOCK_HEAD;
    if (is_unkept && !index->is_quiet)
        warn("'%s' is not all of its reduction: it is cut short, or another reducer's file is "
             "missing or was made from other traces",
             index->files[reduced->file].name);
    if (has_content || is_unkept || blocks->is_damaged)
        return read_events(index, blocks, names, sink, error);
    return true;
}

bool ops_read_prepare(struct ops_index *index, struct error *error)
{
    ops_index_sort(index);
    for (size_t i = 0; i < index->block_count; i++)
        if (index->blocks[i].header.codec == OPS_CODEC_ZSTD && !zstd_load())
            return error_set(error,
                             "'%s' needs libzstd.so.1: install zstd (libzstd1 on Debian and "
                             "Ubuntu)",
                             index->files[index->blocks[i].file].name);
    return true;
}

static bool makes_a_stream(const struct ops_block *block)
{
    return is_content(block) || block->header.type == OPS_BLOCK_HEAD;
}

bool ops_stream_next(const struct ops_index *index, struct ops_stream *stream)
{
    for (bool is_found = false; !is_found;) {
        if (stream->end == index->block_count)
            return false;
        *stream = (struct ops_stream){.at = stream->end, .end = stream->end};
        const struct ops_block *first = &index->blocks[stream->at], *content = NULL;
        for (; stream->end < index->block_count; stream->end++) {
            const struct ops_block *block = &index->blocks[stream->end];
            if (block->header.stream_id != first->header.stream_id)
                break;
            is_found |= makes_a_stream(block);
            content = content || !is_content(block) ? content : block;
        }
        stream->is_trimmed = content && content->header.type == OPS_BLOCK_SUMMARY &&
                             content->header.sequence && !ops_block_is_reduced(&content->header);
    }
    return true;
}

/* By the last block that can be read. Whatever reads the events reports the others. */
static struct process process_of(struct ops_index *index, struct ops_stream stream)
{
    struct process process = {0};
    struct cursor body;
    bool was_quiet = index->is_quiet, is_found = false;
    index->is_quiet = true;
    for (size_t at = stream.end; !is_found && at > stream.at; at--)
        is_found = read_record(index, &index->blocks[at - 1], OPS_PROCESS, &body);
    index->is_quiet = was_quiet;
    if (is_found)
        ops_read_process(&body, &process);
    return process;
}

/* Blocks that describe a stream come first, then its content, then any reductions. */
static struct stream_blocks describe(struct ops_index *index, struct ops_stream stream)
{
    const struct ops_block *first = &index->blocks[stream.at], *end = index->blocks + stream.end;
    struct stream_blocks blocks = {.id = first->header.stream_id, .content = end, .end = end};
    for (const struct ops_block *block = first; block < end; block++) {
        blocks.is_damaged |= index->files[block->file].is_damaged;
        if (ops_block_is_reduced(&block->header)) {
            blocks.reduced = block;
            blocks.end = is_content(block) ? MIN(blocks.end, block) : blocks.end;
        } else if (!is_content(block)) {
            blocks.has_head |= block->header.type == OPS_BLOCK_HEAD;
            read_description(index, block, &blocks);
        }
        blocks.content = is_content(block) ? MIN(blocks.content, block) : blocks.content;
    }
    if (index->corrections) {
        struct process process = process_of(index, stream);
        blocks.clock = correction_then(
            blocks.clock, corrections_find(index->corrections, process.host, process.rank));
    }
    return blocks;
}

struct rank ops_stream_rank(struct ops_index *index, struct ops_stream stream)
{
    return process_of(index, stream).rank;
}

bool ops_stream_read(struct ops_index *index, struct ops_stream stream, struct name_table *names,
                     struct sink *sink, struct error *error)
{
    struct stream_blocks blocks = describe(index, stream);
    return read_stream(index, &blocks, names, sink, error);
}

bool ops_has_unplaced_damage(const struct ops_index *index)
{
    bool *has_stream = calloc(index->file_count + 1, sizeof *has_stream);
    if (!has_stream)
        return index->is_damaged;
    bool has_any = false, is_unplaced = false;
    for (size_t i = 0; i < index->block_count; i++)
        if (makes_a_stream(&index->blocks[i]))
            has_any = has_stream[index->blocks[i].file] = true;
    for (size_t i = 0; i < index->file_count; i++)
        is_unplaced |= !has_any || (index->files[i].is_damaged && !has_stream[i]);
    free(has_stream);
    return is_unplaced;
}

/* One for each stream. `*ranges` stays NULL if there is none. */
static bool choose_ranges(struct ops_index *index, struct excerpt excerpt,
                          struct ops_range **ranges)
{
    size_t count = 0, capacity = 0;
    for (struct ops_stream stream = {0}; ops_stream_next(index, &stream);) {
        struct stream_blocks blocks = describe(index, stream);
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
    struct ops_range *ranges = NULL;
    size_t count = 0;
    name_table_init(&names);
    bool ok =
        ops_read_prepare(index, error) &&
        (!excerpt.max_bytes || choose_ranges(index, excerpt, &ranges) || error_no_memory(error));
    for (struct ops_stream stream = {0}; ok && ops_stream_next(index, &stream); count++) {
        struct stream_blocks blocks = describe(index, stream);
        if (ranges)
            narrow(index, &blocks, ranges[count]);
        ok = read_stream(index, &blocks, &names, sink, error);
    }
    if (ok && ops_has_unplaced_damage(index))
        ok = stream_send_empty(sink, 0, true) || error_no_memory(error);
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
    bool ok = true;
    zstd_load();
    ops_index_sort(index);
    for (struct ops_stream stream = {0}; ok && ops_stream_next(index, &stream);) {
        struct stream_blocks blocks = describe(index, stream);
        struct ops_stream_facts facts = {.id = blocks.id,
                                         .process = process_of(index, stream),
                                         .clock = blocks.clock,
                                         .next_clock_sequence = blocks.next_clock_sequence,
                                         .is_only_reduced = has_reduction(&blocks) &&
                                                            blocks.content == blocks.end};
        ok = take(context, &facts);
    }
    return ok;
}
