#include "format/convert.h"

#include "base/clock.h"
#include "base/os.h"
#include "base/progress.h"
#include "event/stream.h"
#include "format/ops/ops_index.h"
#include "format/parts.h"
#include "format/runtime_parts.h"
#include "format/writer.h"

/* Finds when a trace starts. It takes every summary, so an .ops file is hardly decoded. */
struct origin_finder {
    struct sink sink;
    int64_t origin_ns;
};

static void note_origin(struct sink *sink, const struct stream *stream)
{
    struct origin_finder *finder = CONTAINER_OF(sink, struct origin_finder, sink);
    finder->origin_ns = MIN(finder->origin_ns, stream->from_ns);
}

static bool rewrite(const char *const *paths, size_t count, struct read_options options,
                    const struct format *format, struct output *output, struct error *error)
{
    struct origin_finder finder = {
        {sink_ignore_events, note_origin, sink_ignore_summary, .ignores_args = true}, INT64_MAX};
    struct read_options first_look = {options.skips_parts, .is_fresh = true, .is_quiet = true};
    bool can_read_twice = true;
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        can_read_twice &=
            strcmp(paths[i], "-") != 0 && (stat(paths[i], &status) != 0 || S_ISREG(status.st_mode));
    }
    if (format == &chrome_format && can_read_twice) {
        warnings_mute(true);
        trace_read(paths, count, first_look, &finder.sink, NULL);
        warnings_mute(false);
    }
    struct writer_state state = {.stream_id = os_random_id(),
                                 .origin_ns = finder.origin_ns == INT64_MAX ? 0 : finder.origin_ns};
    struct writer *writer = writer_create(format, output, "", state);
    if (!writer)
        return error_no_memory(error);
    bool ok = trace_read(paths, count, options, &writer->sink, error);
    if (ok)
        format->finish(writer);
    format->destroy(writer);
    return ok;
}

/* Damaged bytes are not copied, and they may have been a stream's end or all of it. A stream that
 * has only a head keeps the result from passing for complete. */
static void mark_incomplete(struct output *output)
{
    struct buffer block = {0};
    ops_put_bare_head(&block, os_random_id(), 0);
    if (block.failed) {
        output->failed = true;
        error_no_memory(&output->error);
    } else {
        output_append(output, block.data, block.size, 0);
    }
    buffer_free(&block);
}

/* Copying keeps summaries, and whatever a later version has added. */
static void copy_blocks(struct ops_index *index, struct output *output)
{
    struct ops_file_header header = ops_file_header();
    bool ok = output_append(output, &header, sizeof header, 0);
    ops_index_sort(index);
    for (size_t i = 0; ok && i < index->block_count; i++) {
        const struct ops_block *block = &index->blocks[i];
        struct text stored;
        progress_show("copying", index->files[block->file].name, i, index->block_count);
        if (ops_index_read_stored(index, block, &stored))
            ok = output_append(output, &block->header, sizeof block->header, 0) &&
                 output_append(output, stored.data, stored.size, 0);
        else
            index->is_damaged = true;
    }
    progress_clear();
    if (ok && index->is_damaged)
        mark_incomplete(output);
}

static bool is_foreign_to_ops(const char *path)
{
    struct stat status;
    bool is_placeholder = parts_exist(path) && (stat(path, &status) != 0 || status.st_size == 0);
    return !is_placeholder && !trace_is_ops(trace_input_path(path));
}

static bool merge_as_ops(const char *const *paths, size_t count, struct read_options options,
                         struct output *output, struct error *error)
{
    struct ops_index index = {0};
    struct read_options alone = options;
    alone.skips_parts = true;
    bool ok = true;
    zstd_load();
    for (size_t i = 0; ok && i < count; i++)
        ok = (!is_foreign_to_ops(paths[i]) ||
              rewrite(&paths[i], 1, alone, &ops_format, output, error)) &&
             trace_index(paths[i], options, &index, error) &&
             (options.skips_parts || runtime_parts_write(paths[i], output, error));
    if (ok)
        copy_blocks(&index, output);
    ops_index_free(&index);
    return ok;
}

bool trace_convert(const char *const *paths, size_t count, struct read_options options,
                   const char *name, struct output *output, struct error *error)
{
    bool is_gzip;
    const struct format *format = format_for_path(name, &is_gzip, error);
    if (!format || (is_gzip && !output_start_gzip(output, error)))
        return false;
    bool ok = format == &ops_format ? merge_as_ops(paths, count, options, output, error)
                                    : rewrite(paths, count, options, format, output, error);
    if (ok && output->failed)
        *error = output->error;
    return ok && !output->failed;
}

bool trace_write_empty(struct output *output, bool is_damaged, struct error *error)
{
    struct writer *writer =
        writer_create(&ops_format, output, "", (struct writer_state){.stream_id = os_random_id()});
    bool ok = writer && stream_send_empty(&writer->sink, wall_ns(), is_damaged);
    if (writer)
        ops_format.destroy(writer);
    return ok || error_no_memory(error);
}
