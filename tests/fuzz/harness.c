#include "harness.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "event/stream.h"
#include "format/chrome/chrome_reader.h"
#include "format/ops/ops_reader.h"
#include "render/stats_render.h"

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

bool read_as_ops(int fd, struct sink *sink)
{
    char path[PATH_MAX];
    struct ops_index index = {0};
    struct error error;
    name_descriptor(path, fd);
    bool ok = ops_index_add(&index, path, &error) && ops_read(&index, sink, &error);
    ops_index_free(&index);
    return ok;
}

bool read_as_chrome(int fd, struct sink *sink)
{
    struct error error;
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    REQUIRE(own >= 0 && lseek(own, 0, SEEK_SET) == 0);
    return chrome_read(own, "trace", sink, &error);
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
    struct checker checker = {{check_events, pass_end, sink->summary ? pass_summary : NULL}, sink};
    return reader(fd, &checker.sink);
}

struct stats *checked_stats(trace_reader *reader, int fd)
{
    struct stats *stats = stats_create();
    REQUIRE(stats);
    if (read_checked(reader, fd, stats_sink(stats)))
        return stats;
    stats_destroy(stats);
    return NULL;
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
    REQUIRE(writer && read_checked(reader, fd, &writer->sink));
    format->finish(writer);
    format->destroy(writer);
    REQUIRE(output_close(&output));

    struct stats *stats =
        checked_stats(format == &ops_format ? read_as_ops : read_as_chrome, written);
    REQUIRE(stats);
    close(written);
    return stats;
}

void render(const struct stats *stats, const char *format, struct buffer *out)
{
    struct render_options options = {.format = format, .sort_by = "name", .width = 80};
    struct error error;
    REQUIRE(stats_render(stats, &options, out, &error));
}
