#include "harness.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/ranks/gather.h"
#include "event/stream.h"
#include "format/chrome/chrome_reader.h"
#include "format/ops/ops_reader.h"
#include "render/memory_render.h"
#include "render/ranks_render.h"
#include "render/stats_render.h"
#include "render/why_render.h"

void harness_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not so: %s\n", file, line, condition);
    abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    warnings_mute(true);
    REQUIRE(zstd_load());
    return 0;
}

int memory_file(const void *bytes, size_t size)
{
    int fd = memfd_create("trace", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && file_write_at(fd, 0, bytes, size));
    return fd;
}

static void name_descriptor(char path[PATH_MAX], int fd)
{
    REQUIRE(path_format(path, "/proc/self/fd/%d", fd));
}

static bool was_refused_as_reduced;

bool read_as_ops(int fd, struct sink *sink)
{
    char path[PATH_MAX];
    struct ops_index index = {0};
    struct error error;
    name_descriptor(path, fd);
    bool ok = ops_index_add(&index, path, &error) && ops_read(&index, sink, &error);
    was_refused_as_reduced = !ok && strstr(error.text, "is reduced, and has no events");
    ops_index_free(&index);
    return ok;
}

bool read_as_chrome(int fd, struct sink *sink)
{
    struct error error;
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    REQUIRE(own >= 0 && lseek(own, 0, SEEK_SET) == 0);
    struct input *input = input_open(own, "trace", &error);
    if (!input)
        return false;
    bool ok = chrome_read(input, sink, &error);
    input_close(input);
    return ok;
}

/* ---- A sink that checks what it passes on ---- */

struct checker {
    struct sink sink;
    struct sink *next;
};

static void check_event(const struct stream *stream, const struct event *event)
{
    REQUIRE(event->time_ns >= 0 && event->time_ns < EVENT_TIME_LIMIT_NS);
    if (event->kind == EVENT_SPAN) {
        REQUIRE(event->span.start_ns >= 0 && event->span.start_ns <= event->time_ns);
        REQUIRE(event->span.self_ns >= 0);
        REQUIRE(event->span.self_ns <= event->time_ns - event->span.start_ns);
    } else if (event->kind == EVENT_COUNTER) {
        REQUIRE(!event->counter.is_double || isfinite(event->counter.real));
    } else if (event->kind == EVENT_GAP) {
        REQUIRE(event->gap.start_ns >= 0 && event->gap.start_ns <= event->time_ns);
    }
    if (event->kind != EVENT_GAP && event->kind != EVENT_TRACK && event->kind != EVENT_TRACK_END)
        REQUIRE(event->name < stream->names->count);
}

static void check_events(struct sink *sink, const struct stream *stream, const struct track *track,
                         const struct event *events, size_t count)
{
    struct sink *next = CONTAINER_OF(sink, struct checker, sink)->next;
    for (size_t i = 0; i < count; i++)
        check_event(stream, &events[i]);
    next->write(next, stream, track, events, count);
}

static void pass_end(struct sink *sink, const struct stream *stream)
{
    struct sink *next = CONTAINER_OF(sink, struct checker, sink)->next;
    next->end(next, stream);
}

static bool pass_summary(struct sink *sink, struct cursor encoded)
{
    struct sink *next = CONTAINER_OF(sink, struct checker, sink)->next;
    return next->summary(next, encoded);
}

static bool read_checked(trace_reader *reader, int fd, struct sink *sink)
{
    struct checker checker = {{check_events, pass_end, sink->summary ? pass_summary : NULL,
                               .ignores_args = sink->ignores_args},
                              sink};
    return reader(fd, &checker.sink);
}

static struct stats *read_stats(trace_reader *reader, int fd)
{
    struct stats *stats = stats_create();
    REQUIRE(stats);
    if (read_checked(reader, fd, stats_sink(stats)))
        return stats;
    stats_destroy(stats);
    return NULL;
}

/* ---- The memory analysis ---- */

static void check_holders(const struct memory_holders *holders, int64_t total_bytes)
{
    for (size_t i = 0; i < holders->count; i++) {
        const struct memory_holder *holder = &holders->items[i];
        REQUIRE(holder->bytes > 0 && holder->blocks >= 0);
        REQUIRE(i == 0 || holder->bytes <= holder[-1].bytes);
        total_bytes -= holder->bytes;
    }
    REQUIRE(total_bytes == 0);
}

static void check_device(const struct memory_report *report, const struct memory_device *device)
{
    for (size_t moment = 0; moment < MEMORY_MOMENTS; moment++)
        for (size_t grouping = 0; grouping < MEMORY_GROUPINGS; grouping++)
            check_holders(&device->holders[moment][grouping], device->bytes[moment]);
    int64_t most_bytes = -1;
    for (size_t i = 0; i < device->point_count; i++)
        most_bytes = MAX(most_bytes, device->points[i].most_bytes);
    REQUIRE(device->point_count <= MEMORY_MAX_POINTS && most_bytes == device->bytes[AT_PEAK]);
    REQUIRE(report->from_ns <= device->peak_ns && device->peak_ns <= report->to_ns);
}

static void check_memory(trace_reader *reader, int fd)
{
    struct error error;
    struct buffer text = {0};
    struct memory *memory = memory_create();
    REQUIRE(memory);
    if (read_checked(reader, fd, memory_sink(memory))) {
        struct memory_view view = {memory_finish(memory, &error), .top = 2, .width = 40};
        REQUIRE(view.report);
        for (size_t i = 0; i < view.report->device_count; i++)
            check_device(view.report, &view.report->devices[i]);
        render_memory_table(&view, &text);
        render_memory_json(&view, &text);
        render_memory_csv(&view, &text);
    }
    buffer_free(&text);
    memory_destroy(memory);
}

/* ---- What the waits were for ---- */

static void check_causes(const struct why_cause *causes, size_t count, int64_t total_ns)
{
    __int128_t sum_ns = 0;
    for (size_t i = 0; i < count; i++) {
        REQUIRE(causes[i].ns > 0);
        sum_ns += causes[i].ns;
    }
    REQUIRE(MIN(sum_ns, INT64_MAX) == total_ns);
}

static void check_why(trace_reader *reader, int fd)
{
    struct error error;
    struct buffer text = {0};
    struct why *why = why_create((struct why_options){0});
    REQUIRE(why);
    if (read_checked(reader, fd, why_sink(why))) {
        const struct why_report *report = why_finish(why, &error);
        REQUIRE(report && read_checked(reader, fd, why_path_sink(why, WHY_TYPICAL_STEP, &error)));
        REQUIRE(why_finish_path(why, &error));
        for (size_t i = 0; i < report->wait_count; i++)
            check_causes(report->waits[i].causes, report->waits[i].cause_count,
                         report->waits[i].total_ns);
        if (report->path)
            check_causes(report->path->parts, report->path->part_count,
                         report->path->window.to_ns - report->path->window.from_ns);
        struct why_view view = {report, .top = 2, .width = 40};
        render_why_table(&view, &text);
        render_why_json(&view, &text);
        render_why_csv(&view, &text);
    }
    buffer_free(&text);
    why_destroy(why);
}

/* ---- Who kept the others waiting ---- */

static void check_ranks(trace_reader *reader, int fd)
{
    struct error error;
    struct buffer text = {0};
    struct rank_set set;
    rank_set_init(&set);
    struct gatherer *gatherer = gatherer_create(&set, GATHER_ALL);
    REQUIRE(gatherer);
    if (read_checked(reader, fd, gatherer_sink(gatherer)) && gatherer_finish(gatherer, &error)) {
        struct ranks_report *report =
            ranks_analyse(&set, (struct ranks_options){.aligns_clocks = true}, &error);
        REQUIRE(report);
        for (const struct rank_row *row = report->rows; row < report->rows + report->row_count;
             row++)
            REQUIRE(row->waited_ns >= 0 && row->caused_ns >= 0 && row->late_ns >= 0);
        struct ranks_view view = {report, .top = 2, .width = 40};
        render_ranks_table(&view, &text);
        render_ranks_json(&view, &text);
        render_ranks_csv(&view, &text);
        ranks_report_destroy(report);
    }
    buffer_free(&text);
    gatherer_destroy(gatherer);
    rank_set_free(&set);
}

/* ---- What the targets call ---- */

struct stats *checked_stats(trace_reader *reader, int fd)
{
    struct stats *stats = read_stats(reader, fd);
    if (stats) {
        check_memory(reader, fd);
        check_why(reader, fd);
        check_ranks(reader, fd);
    }
    return stats;
}

struct stats *stats_after_writing(trace_reader *reader, int fd, const struct format *format)
{
    char path[PATH_MAX];
    struct held_file file;
    struct output output;
    int written = memory_file("", 0);
    name_descriptor(path, written);
    REQUIRE(held_file_open(&file, path, O_RDWR, 0));
    output_init(&output, file, path);
    struct writer *writer = writer_create(format, &output, "", (struct writer_state){0});
    REQUIRE(writer);
    bool is_read = read_checked(reader, fd, &writer->sink);
    REQUIRE(is_read || was_refused_as_reduced);
    format->finish(writer);
    format->destroy(writer);
    REQUIRE(output_close(&output));

    trace_reader *rereader = format == &ops_format ? read_as_ops : read_as_chrome;
    struct stats *stats = is_read ? read_stats(rereader, written) : NULL;
    REQUIRE(stats || !is_read);
    close(written);
    return stats;
}

void render(const struct stats *stats, const char *format, struct buffer *out)
{
    struct render_options options = {.format = format, .sort_by = "name", .width = 80};
    struct error error;
    REQUIRE(stats_render(stats, &options, out, &error));
}
