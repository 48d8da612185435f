#include "format/ops/ops_clocks.h"

#include "format/ops/ops_reader.h"

struct appender {
    const struct corrections *corrections;
    struct buffer blocks;
};

static bool add_block(void *context, const struct ops_stream_facts *facts)
{
    struct appender *appender = context;
    struct correction added =
        corrections_find(appender->corrections, facts->process.host, facts->process.rank);
    if (!correction_moves(&added))
        return true;
    struct correction clock = correction_then(facts->clock, added);
    struct buffer body = {0}, payload = {0};
    buffer_put_varint(&body, (uint64_t)clock.at_ns);
    buffer_put_signed(&body, clock.offset_ns);
    buffer_put_signed(&body, clock.drift_ppb);
    ops_put_record(&payload, OPS_CLOCK, &body);
    struct ops_block_header header = {
        .type = OPS_BLOCK_CLOCK, .stream_id = facts->id, .sequence = facts->next_clock_sequence};
    ops_put_block(&appender->blocks, header, &payload, NULL);
    buffer_free(&body);
    buffer_free(&payload);
    return !appender->blocks.failed;
}

bool ops_append_clocks(struct output *output, const char *path,
                       const struct corrections *corrections, struct error *error)
{
    struct ops_index index = {.skip_payload_check = true};
    struct appender appender = {.corrections = corrections};
    bool ok = ops_index_add(&index, path, error) &&
              (ops_list_streams(&index, add_block, &appender) || error_no_memory(error)) &&
              (output_append(output, appender.blocks.data, appender.blocks.size, 0) ||
               error_set(error, "%s", output->error.text));
    buffer_free(&appender.blocks);
    ops_index_free(&index);
    return ok;
}
