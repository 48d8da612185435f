#include "record/capture.h"

/* So that the table of a killed job needs little decoding. */
enum { SUMMARY_EVERY_BYTES = 16 * MIB };

static void write_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct capture *capture = CONTAINER_OF(sink, struct capture, sink);
    if (!capture->plan.is_armed)
        return;
    struct sink *stats = stats_sink(capture->tally.recent);
    stats->write(stats, stream, track, events, count);
    if (capture->writer) {
        capture->writer->sink.write(&capture->writer->sink, stream, track, events, count);
        if (!capture->segment_from_ns)
            capture->segment_from_ns = stream->to_ns;
    } else if (capture_wants_file(capture)) {
        for (size_t i = 0; i < count; i++)
            capture->unwritten.events += event_worth(&events[i]);
    }
}

bool capture_init(struct capture *capture, enum owner owner, const struct name_table *names,
                  const char *journal_path, int64_t origin_ns)
{
    memset(capture, 0, sizeof *capture);
    capture->sink.write = write_events;
    capture->owner = owner;
    capture->journal_path = journal_path;
    capture->origin_ns = capture->table_from_ns = origin_ns;
    capture->output.file.fd = capture->placeholder.file.fd = -1;
    capture->stream = stream_create(&capture->sink, names);
    if (capture->stream)
        stream_cover(capture->stream, origin_ns);
    return capture->stream && tally_init(&capture->tally);
}

void capture_free(struct capture *capture)
{
    if (!capture->sink.write)
        return;
    if (capture->writer)
        capture->writer->format->destroy(capture->writer);
    output_close(&capture->output);
    output_close(&capture->placeholder);
    stream_destroy(capture->stream);
    tally_free(&capture->tally);
}

void capture_fail(struct capture *capture, const struct error *error)
{
    if (!capture->has_warned)
        warn("%s. The program runs on, and events that cannot be written are counted as dropped",
             error->text);
    capture->has_warned = capture->has_failed = true;
    capture->failure = *error;
}

bool capture_take_failure(struct capture *capture, struct error *error)
{
    bool has_failed = capture->has_failed;
    if (has_failed)
        *error = capture->failure;
    capture->has_failed = false;
    return has_failed;
}

void capture_notice_write_failure(struct capture *capture)
{
    if (capture->output.failed)
        capture_fail(capture, &capture->output.error);
    capture->output.failed = false;
}

bool capture_wants_file(const struct capture *capture)
{
    return capture->plan.is_armed && !capture->writer &&
           strcmp(capture->plan.path, "/dev/null") != 0;
}

/* A summary would count events that a failed write lost, which the file counts as dropped.
 * keep_last cannot do without one, and waits only until the loss is reported. */
bool capture_summarize(struct capture *capture)
{
    struct writer *writer = capture->writer;
    bool is_needed = keep_last_is_set(capture->plan.keep_last);
    if (!capture->tally.is_wanted[TALLY_FILE] || (writer->state.ever_lost && !is_needed))
        return false;
    struct buffer encoded = {0};
    tally_encode_file_view(&capture->tally, &encoded);
    bool ok = writer->format->summarize(writer, capture->stream, &encoded);
    buffer_free(&encoded);
    capture->summarized_size = capture->output.size;
    return ok;
}

void capture_name_journal(struct capture *capture, bool is_named)
{
    struct writer *writer = capture->writer;
    if (writer && writer->names_journal != is_named) {
        writer->names_journal = is_named;
        writer->format->update_head(writer);
    }
}

bool capture_has_untold_loss(const struct capture *capture)
{
    if (capture->writer)
        return capture->writer->state.loss.events && !capture->output.size &&
               !capture->output.is_device;
    return capture->owner == OWNER_RUN && capture->unwritten.events;
}

void capture_commit(struct capture *capture, bool is_flush)
{
    struct writer *writer = capture->writer;
    if (!writer)
        return;
    bool is_whole = is_flush || !capture->plan.is_running;
    if (writer->is_dirty || writer->state.loss.events || (is_whole && !capture->is_file_whole) ||
        (is_flush && capture->plan.is_running)) {
        writer->format->commit(writer, capture->stream, is_whole);
        capture->is_file_whole = is_whole && !capture->output.failed;
    }
    if (capture->output.size - capture->summarized_size >= SUMMARY_EVERY_BYTES &&
        !keep_last_is_set(capture->plan.keep_last))
        capture_summarize(capture);
    capture_notice_write_failure(capture);
}

struct stats *capture_copy_stats(struct capture *capture)
{
    struct stats *stats = tally_copy(&capture->tally, TALLY_TABLE);
    if (!stats)
        return NULL;
    struct stream *stream = capture->stream;
    int64_t file_from_ns = stream->from_ns;
    stream->from_ns = MIN(capture->table_from_ns, stream->to_ns);
    uint64_t folded_in_file = stream->folded_names;
    stream->folded_names += capture->folded_before_file - capture->folded_before_table;
    stats_sink(stats)->end(stats_sink(stats), stream);
    stream->from_ns = file_from_ns;
    stream->folded_names = folded_in_file;
    return stats;
}

void capture_reset_stats(struct capture *capture)
{
    tally_restart(&capture->tally, TALLY_TABLE);
    capture->folded_before_table = capture->folded_before_file + capture->stream->folded_names;
    capture->table_from_ns = capture->plan.is_running ? capture->stream->to_ns : INT64_MAX;
}
