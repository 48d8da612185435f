#include "record/capture_segments.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "format/ops/ops_reader.h"

enum { SEGMENTS_KEPT = 16 };

bool segment_create(const char *whole_path, uint64_t stream_id, uint64_t segment,
                    struct output *output, struct error *error)
{
    char path[PATH_MAX];
    struct held_file file;
    int flags = O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW;
    if (!part_path(path, whole_path, stream_id, segment) ||
        !(held_file_open(&file, path, flags, 0666) ||
          (errno == ENOENT && path_make_parents(path) && held_file_open(&file, path, flags, 0666))))
        return error_set_errno(error, errno, "cannot create '%s'", path);
    file_try_lock(file.fd);
    output_init(output, file, path);
    return true;
}

static bool is_segment_due(const struct capture *capture, bool is_last)
{
    struct keep_last keep = capture->plan.keep_last;
    if (!capture->writer || !capture->whole_path[0] || !keep_last_is_set(keep) ||
        !capture->segment_from_ns || capture->writer->state.loss.events ||
        !capture->tally.is_wanted[TALLY_FILE])
        return false;
    /* A segment is never mostly summary, however small the limit. */
    uint64_t events_size = capture->output.size - capture->summarized_size;
    return is_last ||
           (keep.bytes &&
            events_size >= MAX(keep.bytes / SEGMENTS_KEPT, capture->summarized_size)) ||
           (keep.ns &&
            capture->stream->to_ns - capture->segment_from_ns >= keep.ns / SEGMENTS_KEPT);
}

bool capture_next_segment(struct capture *capture, bool is_last, struct output *previous)
{
    if (!is_segment_due(capture, is_last))
        return false;
    struct writer *writer = capture->writer;
    uint64_t summarized_size = capture->summarized_size;
    struct error error;
    *previous = capture->output;
    if (!segment_create(capture->whole_path, writer->state.stream_id, writer->state.segment + 1,
                        &capture->output, &error)) {
        capture_fail(capture, &error);
        return false;
    }
    writer->state.segment++;
    if (capture_summarize(capture)) {
        capture->segment_from_ns = 0;
        return true;
    }
    capture_notice_write_failure(capture);
    unlink(capture->output.path);
    output_close(&capture->output);
    capture->output = *previous;
    capture->summarized_size = summarized_size;
    writer->state.segment--;
    return false;
}

void capture_retire(struct capture *capture, struct output *previous)
{
    struct writer *writer = capture->writer;
    bool names_journal = writer->names_journal;
    writer->output = previous;
    writer->state.segment--;
    writer->format->finish(writer);
    writer->state.segment++;
    writer->output = &capture->output;
    writer->names_journal = names_journal;
    output_close(previous);
    parts_prune(capture->whole_path, capture->plan.keep_last, capture->stream->to_ns);
}

void capture_reload_segments(struct capture *capture, const struct writer_state *state)
{
    struct part_list parts;
    struct ops_index index = {0};
    bool ok = parts_list(capture->whole_path, &parts, NULL);
    for (size_t i = 0; ok && i < parts.count; i++) {
        if (parts.items[i].stream_id != state->stream_id)
            continue;
        if (parts.items[i].segment > state->segment) /* begun after the checkpoint */
            unlink(parts.items[i].path);
        else
            ok = ops_index_add(&index, parts.items[i].path, NULL);
    }
    capture->tally.is_wanted[TALLY_FILE] =
        ok && !state->loss.events && ops_read(&index, stats_sink(capture->tally.recent), NULL);
    capture->segment_from_ns = capture->stream->to_ns;
    ops_index_free(&index);
    part_list_free(&parts);
}
