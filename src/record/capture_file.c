#include "record/capture_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/os.h"
#include "format/gather.h"
#include "format/trace_file.h"
#include "record/capture_segments.h"
#include "record/file_pattern.h"
#include "record/launcher.h"

static uint64_t *find_own_path(struct capture *capture, const char *path)
{
    uint64_t hash = hash_text(0, text_of(path)) | 1;
    for (size_t i = 0; i < COUNT_OF(capture->own_paths); i++)
        if (capture->own_paths[i] == hash)
            return &capture->own_paths[i];
    return NULL;
}

static void set_own_path(struct capture *capture, const char *path, bool is_own)
{
    uint64_t *found = find_own_path(capture, path);
    if (found && !is_own)
        *found = 0;
    else if (!found && is_own)
        capture->own_paths[capture->own_paths_added++ % COUNT_OF(capture->own_paths)] =
            hash_text(0, text_of(path)) | 1;
}

static bool claim_named_file(struct capture *capture, const struct capture_plan *plan,
                             struct claimed_file *file, struct error *error)
{
    const struct process *process = &capture->stream->process;
    char path[PATH_MAX];
    bool is_gzip;
    if (!pattern_expand(
            path, plan->path,
            &(struct pattern_values){process->pid, process->host, process->rank.number}))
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
                          .goes_beside = plan->goes_beside && !pattern_has(plan->path, 'p'),
                          .numbers_earlier = find_own_path(capture, plan->path) ||
                                             (capture->numbers_earlier &&
                                              strcmp(plan->path, capture->plan.path) == 0),
                          .pid = process->pid};
    if (rank_has_company(process->rank)) {
        claim.is_of_a_job = true;
        claim.job_start_ns = launcher_start_ns();
        if (!claim.goes_beside && !pattern_has(plan->path, 'r'))
            claim.rank = process->rank;
    }
    return trace_claim(&claim, &file->output, error);
}

/* A process may first record long after its run has ended, when FILE is another run's. With no
 * marker but a living launcher, it is only that someone has removed the folder. */
static bool is_run_over(const struct capture_plan *plan)
{
    char path[PATH_MAX], id[sizeof plan->run_id] = "", found[sizeof id];
    text_copy(id, sizeof id, (struct text){plan->run_id, strnlen(plan->run_id, sizeof id)});
    if (parts_file_path(path, plan->path, PARTS_RUN) && file_read_line(path, found, sizeof found))
        return strcmp(found, id) != 0;
    pid_t launcher = (pid_t)strtol(id, NULL, 10);
    return launcher > 0 && kill(launcher, 0) != 0 && errno == ESRCH;
}

static bool claim_beside_run(struct capture *capture, const struct capture_plan *plan,
                             struct claimed_file *file, struct error *error)
{
    char path[PATH_MAX];
    if (!path_format(path, text_has_suffix(plan->path, ".ops") ? "%s" : "%s.ops", plan->path))
        return error_set_errno(error, errno, "cannot create '%s'", plan->path);
    struct claim claim = {path, .goes_beside = true, .pid = capture->stream->process.pid};
    return trace_claim(&claim, &file->output, error);
}

bool capture_claim(struct capture *capture, const struct capture_plan *plan,
                   struct claimed_file *file, struct error *error)
{
    memset(file, 0, sizeof *file);
    file->placeholder.file.fd = -1;
    file->format = &ops_format;
    file->stream_id = os_random_id();
    if (capture->owner == OWNER_RUN && is_run_over(plan))
        return claim_beside_run(capture, plan, file, error);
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
    if (segment_create(file->whole_path, file->stream_id, 0, &file->output, error))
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

/* Earlier segments may have gone too, or not, so there the number is unknown. */
static void count_lost_file(struct capture *capture, const struct writer_state *state)
{
    capture->stream->damaged |= state->segment > 0;
    capture->unwritten.events += state->loss.events + (state->segment ? 0 : state->written);
}

void capture_restore_file(struct capture *capture)
{
    struct output *output = &capture->output;
    struct stat status;
    if (held_file_stat(&output->file, &status)) {
        /* Until it is back, events still go to the nameless file, and the next pass tries again. */
        if (output_restore(output) && !capture->has_warned)
            warn("'%s' was removed while it was being recorded, and has been put back",
                 output->path);
        capture->has_warned |= !output->failed;
        capture_notice_write_failure(capture);
        return;
    }
    if (!capture->has_warned)
        warn("'%s' was removed while it was being recorded: its events are counted as dropped, in "
             "a new one",
             output->path);
    capture->has_warned = true;
    count_lost_file(capture, &capture->writer->state);
    capture->writer->format->destroy(capture->writer);
    capture->writer = NULL;
    output_close(&capture->placeholder);
    path_make_parents(capture->whole_path[0] ? capture->whole_path : output->path);
}

void capture_gather_parts(struct capture *capture)
{
    struct error error;
    size_t left;
    if (capture->owner == OWNER_PROGRAM && capture->whole_path[0] &&
        !trace_gather(capture->whole_path, &left, &error))
        capture_fail(capture, &error);
    output_close(&capture->placeholder);
}

void capture_close_file(struct capture *capture, bool is_finished)
{
    struct writer *writer = capture->writer;
    if (writer) {
        writer->sink.end(&writer->sink, capture->stream);
        if (capture->output.size != capture->summarized_size &&
            !keep_last_is_set(capture->plan.keep_last))
            capture_summarize(capture);
        writer->format->finish(writer);
        writer->format->destroy(writer);
        capture->writer = NULL;
        output_close(&capture->output);
        capture_notice_write_failure(capture);
        capture->folded_before_file += capture->stream->folded_names;
        capture->stream->folded_names = 0;
        capture->stream->from_ns = capture->stream->to_ns;
        capture->tally.is_wanted[TALLY_FILE] = false;
    }
    if (writer || is_finished)
        set_own_path(capture, capture->plan.path, !is_finished || capture->plan.is_discrete);
}

void capture_get_position(const struct capture *capture, struct capture_position *position)
{
    memset(position, 0, sizeof *position);
    position->numbers_earlier = capture->numbers_earlier;
    position->unwritten_events = capture->unwritten.events;
    position->folded_before_file = capture->folded_before_file;
    if (!capture->writer)
        return;
    position->has_file = true;
    while (formats[position->format] != capture->writer->format)
        position->format++;
    position->device = capture->output.file.device;
    position->inode = capture->output.file.inode;
    position->size = capture->output.size;
    position->writer = capture->writer->state;
    memcpy(position->path, capture->output.path, PATH_MAX);
    memcpy(position->whole_path, capture->whole_path, PATH_MAX);
}

enum found { FOUND_OURS, FOUND_WHOLE, FOUND_NOTHING };

/* Goes by the journal that the file names, which holds when it is copied or its volume is mounted
 * again, and which a later file with the same inode cannot share. */
static enum found inspect(const struct capture *capture, const struct capture_position *position,
                          const struct held_file *file)
{
    struct stat status;
    char journal[PATH_MAX];
    if (!held_file_stat(file, &status))
        return FOUND_NOTHING;
    bool is_same = file->device == position->device && file->inode == position->inode;
    if (!S_ISREG(status.st_mode) || (!position->size && !status.st_size))
        return is_same ? FOUND_OURS : FOUND_NOTHING;
    if ((uint64_t)status.st_size < position->size)
        return FOUND_NOTHING;
    file_use(position->path, journal);
    if (strcmp(path_base_name(journal), path_base_name(capture->journal_path)) == 0)
        return FOUND_OURS;
    return is_same && !journal[0] ? FOUND_WHOLE : FOUND_NOTHING;
}

bool capture_resume(struct capture *capture, const struct capture_position *position,
                    struct error *error)
{
    struct held_file file = {.fd = -1};
    capture->numbers_earlier = position->numbers_earlier;
    capture->unwritten.events = position->unwritten_events;
    capture->folded_before_file = position->folded_before_file;
    if (!position->has_file)
        return true;
    if (!held_file_open(&file, position->path, O_RDWR, 0) && errno != ENOENT && errno != ENOTDIR)
        return error_set_errno(error, errno, "cannot open '%s'", position->path);
    enum found found = inspect(capture, position, &file);
    if (found != FOUND_OURS) {
        held_file_close(&file);
        capture->numbers_earlier = found == FOUND_WHOLE;
        capture->plan.goes_beside |= found == FOUND_NOTHING && path_exists(position->path);
        if (found == FOUND_NOTHING && capture->plan.is_running) {
            capture->stream->damaged |= position->size > 0;
            capture->unwritten.events += position->writer.loss.events;
        }
        return true;
    }
    file_try_lock(file.fd);
    output_init(&capture->output, file, position->path);
    capture->output.size = position->size;
    memcpy(capture->whole_path, position->whole_path, PATH_MAX);
    if (!output_truncate(&capture->output)) {
        *error = capture->output.error;
        return false;
    }
    const struct format *format = formats[position->format % FORMAT_COUNT];
    if (!start_writer(capture, format, position->writer, error))
        return false;
    if (format == &ops_format && capture->whole_path[0] &&
        keep_last_is_set(capture->plan.keep_last))
        capture_reload_segments(capture, &position->writer);
    capture_attach(capture);
    return true;
}
