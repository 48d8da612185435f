#include "record/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/os.h"
#include "format/gather.h"
#include "format/ops/ops_reader.h"
#include "format/trace_file.h"
#include "record/file_pattern.h"

enum {
    SUMMARY_EVERY_BYTES = 16 * MIB, /* so that the table of a killed job needs little decoding */
    SEGMENTS_KEPT = 16,
};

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

static void drop_writer(struct capture *capture)
{
    if (capture->writer)
        capture->writer->format->destroy(capture->writer);
    capture->writer = NULL;
}

void capture_free(struct capture *capture)
{
    if (!capture->sink.write)
        return;
    drop_writer(capture);
    output_close(&capture->output);
    output_close(&capture->placeholder);
    stream_destroy(capture->stream);
    tally_free(&capture->tally);
    for (size_t i = 0; i < capture->own_path_count; i++)
        free(capture->own_paths[i]);
    free(capture->own_paths);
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

static void notice_write_failure(struct capture *capture)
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

static char **find_own_path(const struct capture *capture, const char *path)
{
    for (size_t i = 0; i < capture->own_path_count; i++)
        if (strcmp(capture->own_paths[i], path) == 0)
            return &capture->own_paths[i];
    return NULL;
}

static void set_own_path(struct capture *capture, const char *path, bool is_own)
{
    enum { MOST_REMEMBERED = 1024 };
    char **found = find_own_path(capture, path);
    if (!found && is_own && capture->own_path_count == MOST_REMEMBERED)
        found = capture->own_paths;
    if (found) {
        free(*found);
        capture->own_path_count--;
        memmove(found, found + 1,
                (size_t)(capture->own_paths + capture->own_path_count - found) * sizeof *found);
    }
    char *copy = is_own ? strdup(path) : NULL;
    if (copy &&
        ARRAY_RESERVE(capture->own_paths, capture->own_path_capacity, capture->own_path_count + 1))
        capture->own_paths[capture->own_path_count++] = copy;
    else
        free(copy);
}

static bool create_segment(const char *whole_path, uint64_t stream_id, uint64_t segment,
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

static bool claim_named_file(struct capture *capture, const struct capture_plan *plan,
                             struct claimed_file *file, struct error *error)
{
    const struct process *process = &capture->stream->process;
    char path[PATH_MAX];
    bool is_gzip;
    if (!pattern_expand(path, plan->path,
                        &(struct pattern_values){process->pid, process->host, plan->rank}))
        return error_set_errno(error, errno, "cannot create '%s'", plan->path);
    file->format = format_for_path(path, &is_gzip, error);
    if (!file->format)
        return false;
    if (is_gzip)
        return error_set(error,
                         "cannot record into '%s', as a gzip file cannot be kept valid while "
                         "it grows: use .ops, or `opscope run` or `opscope convert`",
                         path);
    if (keep_last_is_set(plan->keep_last) && file->format != &ops_format)
        return error_set(error, "keep_last needs a filename that ends in .ops, not '%s'", path);
    struct claim claim = {.path = path,
                          .goes_beside = plan->goes_beside && !pattern_has_pid(plan->path),
                          .numbers_earlier = find_own_path(capture, plan->path) ||
                                             (capture->numbers_earlier &&
                                              strcmp(plan->path, capture->plan.path) == 0),
                          .pid = process->pid};
    return trace_claim(&claim, &file->output, error);
}

bool capture_claim(struct capture *capture, const struct capture_plan *plan,
                   struct claimed_file *file, struct error *error)
{
    memset(file, 0, sizeof *file);
    file->placeholder.file.fd = -1;
    file->format = &ops_format;
    file->stream_id = os_random_id();
    if (capture->owner == OWNER_RUN) {
        memcpy(file->whole_path, plan->path, PATH_MAX);
    } else if (!claim_named_file(capture, plan, file, error)) {
        return false;
    } else if (!keep_last_is_set(plan->keep_last)) {
        return true;
    } else {
        file->placeholder = file->output;
        memcpy(file->whole_path, file->output.path, PATH_MAX);
    }
    if (create_segment(file->whole_path, file->stream_id, 0, &file->output, error))
        return true;
    output_close(&file->placeholder);
    return false;
}

static bool start_writer(struct capture *capture, const struct format *format,
                         struct writer_state state, struct error *error)
{
    capture->writer = writer_create(format, &capture->output, capture->journal_path, state);
    capture->is_file_whole = false;
    capture->summarized_size = capture->output.size;
    capture->segment_from_ns = 0;
    if (capture->writer)
        return true;
    output_close(&capture->output);
    output_close(&capture->placeholder);
    return error_no_memory(error);
}

bool capture_adopt(struct capture *capture, struct claimed_file *file, struct error *error)
{
    struct writer_state state = {.stream_id = file->stream_id, .origin_ns = capture->origin_ns};
    if (capture->unwritten.events)
        writer_count_loss(&state, capture->unwritten.events, capture->stream->from_ns,
                          capture->stream->to_ns);
    capture->unwritten.events = 0;
    capture->output = file->output;
    capture->placeholder = file->placeholder;
    memcpy(capture->whole_path, file->whole_path, PATH_MAX);
    capture->tally.is_wanted[TALLY_FILE] = file->format->summarize != NULL;
    if (capture->tally.is_wanted[TALLY_FILE])
        tally_restart(&capture->tally, TALLY_FILE);
    return start_writer(capture, file->format, state, error);
}

void capture_attach(struct capture *capture)
{
    capture->writer->format->attach(capture->writer, capture->stream);
}

void capture_tend_file(struct capture *capture)
{
    struct output *output = &capture->output;
    if (!capture->writer || !output_was_removed(output))
        return;
    /* Until it is back, events still go to the nameless file, and the next pass tries again. */
    if (output_restore(output) && !capture->has_warned)
        warn("'%s' was removed while it was being recorded, and has been put back", output->path);
    capture->has_warned |= !output->failed;
    notice_write_failure(capture);
}

/* A summary would count events that a failed write lost, which the file counts as dropped.
 * keep_last cannot do without one, and waits only until the loss is reported. */
static bool summarize(struct capture *capture)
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
        summarize(capture);
    notice_write_failure(capture);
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
    if (!create_segment(capture->whole_path, writer->state.stream_id, writer->state.segment + 1,
                        &capture->output, &error)) {
        capture_fail(capture, &error);
        return false;
    }
    writer->state.segment++;
    if (summarize(capture)) {
        capture->segment_from_ns = 0;
        return true;
    }
    notice_write_failure(capture);
    unlink(capture->output.path);
    output_close(&capture->output);
    capture->output = *previous;
    capture->summarized_size = summarized_size;
    writer->state.segment--;
    return false;
}

void capture_retire(struct capture *capture, struct output *previous)
{
    output_close(previous);
    parts_prune(capture->whole_path, capture->plan.keep_last);
}

static void gather_own_parts(struct capture *capture)
{
    struct error error;
    size_t left;
    if (!trace_gather(capture->whole_path, &left, &error))
        capture_fail(capture, &error);
}

void capture_close_file(struct capture *capture, bool is_finished)
{
    struct writer *writer = capture->writer;
    if (writer) {
        writer->sink.end(&writer->sink, capture->stream);
        if (capture->output.size != capture->summarized_size &&
            !keep_last_is_set(capture->plan.keep_last))
            summarize(capture);
        writer->format->finish(writer);
        drop_writer(capture);
        output_close(&capture->output);
        notice_write_failure(capture);
        if (capture->owner == OWNER_PROGRAM && capture->whole_path[0])
            gather_own_parts(capture);
        output_close(&capture->placeholder);
        capture->stream->from_ns = capture->stream->to_ns;
        capture->tally.is_wanted[TALLY_FILE] = false;
    }
    if (writer || is_finished)
        set_own_path(capture, capture->plan.path, !is_finished);
}

struct stats *capture_copy_stats(struct capture *capture)
{
    struct stats *stats = tally_copy(&capture->tally, TALLY_TABLE);
    if (!stats)
        return NULL;
    struct stream *stream = capture->stream;
    int64_t file_from_ns = stream->from_ns;
    stream->from_ns = MIN(capture->table_from_ns, stream->to_ns);
    stats_sink(stats)->end(stats_sink(stats), stream);
    stream->from_ns = file_from_ns;
    return stats;
}

void capture_reset_stats(struct capture *capture)
{
    tally_restart(&capture->tally, TALLY_TABLE);
    capture->table_from_ns = capture->plan.is_running ? capture->stream->to_ns : INT64_MAX;
}

void capture_get_position(const struct capture *capture, struct capture_position *position)
{
    memset(position, 0, sizeof *position);
    position->numbers_earlier = capture->numbers_earlier;
    if (!capture->writer)
        return;
    position->has_file = true;
    position->is_ops = capture->writer->format == &ops_format;
    position->device = capture->output.file.device;
    position->inode = capture->output.file.inode;
    position->size = capture->output.size;
    position->writer = capture->writer->state;
    memcpy(position->path, capture->output.path, PATH_MAX);
    memcpy(position->whole_path, capture->whole_path, PATH_MAX);
}

/* The dead process's statistics died with it, but its segments can give them again. */
static void reload_file_stats(struct capture *capture, const struct writer_state *state)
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

bool capture_resume(struct capture *capture, const struct capture_position *position,
                    struct error *error)
{
    struct held_file file = {-1, position->device, position->inode};
    struct stat status;
    capture->numbers_earlier = position->numbers_earlier;
    if (!position->has_file)
        return true;
    if (!held_file_revive(&file, position->path) && errno != ENOENT && errno != ESTALE)
        return error_set_errno(error, errno, "cannot open '%s'", position->path);
    if (!held_file_stat(&file, &status) ||
        (S_ISREG(status.st_mode) && (uint64_t)status.st_size < position->size)) {
        held_file_close(&file);
        capture->stream->damaged = true;
        capture->plan.goes_beside = path_exists(position->path); /* it is someone else's now */
        return true;
    }
    output_init(&capture->output, file, position->path);
    capture->output.size = position->size;
    memcpy(capture->whole_path, position->whole_path, PATH_MAX);
    if (!output_truncate(&capture->output)) {
        *error = capture->output.error;
        return false;
    }
    if (!start_writer(capture, position->is_ops ? &ops_format : &chrome_format, position->writer,
                      error))
        return false;
    if (position->is_ops && capture->whole_path[0] && keep_last_is_set(capture->plan.keep_last))
        reload_file_stats(capture, &position->writer);
    capture_attach(capture);
    return true;
}
