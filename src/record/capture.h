/* One owner's recording: its stream, its statistics and the file that it is writing. */
#pragma once

#include <stdbool.h>

#include "event/stream.h"
#include "format/writer.h"
#include "record/journal_layout.h"
#include "record/tally.h"

/* Where a capture stands in its file. Checkpoints hold it as it is. */
struct capture_position {
    uint8_t has_file;
    uint8_t is_ops;
    uint8_t numbers_earlier; /* a discrete dump has closed a file of this name */
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    struct writer_state writer;
    char path[PATH_MAX];
    char whole_path[PATH_MAX]; /* FILE, if `path` is one of its parts; else "" */
};

struct capture {
    struct sink sink;
    enum owner owner;
    const char *journal_path;
    int64_t origin_ns;
    struct capture_plan plan;
    struct stream *stream;
    struct tally tally;
    int64_t table_from_ns;

    struct writer *writer; /* NULL while there is no file */
    struct output output;
    char whole_path[PATH_MAX];
    struct output placeholder; /* FILE, kept locked while the program's capture writes its parts */
    bool numbers_earlier;
    bool is_file_whole;
    uint64_t summarized_size;
    int64_t segment_from_ns;     /* 0 until the segment has events */
    struct write_loss unwritten; /* while a file could not be opened */

    /* Names that it has left with their recordings unfinished, and must not replace. */
    char **own_paths;
    size_t own_path_count;
    size_t own_path_capacity;

    bool has_failed; /* since its owner was last told */
    bool has_warned;
    struct error failure;
};

bool capture_init(struct capture *capture, enum owner owner, const struct name_table *names,
                  const char *journal_path, int64_t origin_ns);
void capture_free(struct capture *capture);

/* It takes events, and has nowhere to write them yet. */
bool capture_wants_file(const struct capture *capture);

/* The file that a plan names, claimed and empty, with FILE itself if it is one of its parts. */
struct claimed_file {
    struct output output;
    struct output placeholder;
    const struct format *format;
    uint64_t stream_id;
    char whole_path[PATH_MAX];
};

bool capture_claim(struct capture *capture, const struct capture_plan *plan,
                   struct claimed_file *file, struct error *error);

/* Takes the file. Nothing is written until capture_attach(), so that a checkpoint can come
 * between them: a file is then either empty or known to the journal. */
bool capture_adopt(struct capture *capture, struct claimed_file *file, struct error *error);
void capture_attach(struct capture *capture);

/* Puts the file back if it was removed. Call before giving the stream any events. */
void capture_tend_file(struct capture *capture);

/* Writes what is waiting. `is_flush` is for a dump, a stop or the end. */
void capture_commit(struct capture *capture, bool is_flush);

/* With `is_finished`, a later recording may replace the file. */
void capture_close_file(struct capture *capture, bool is_finished);

/* Warns, the first time, and keeps the failure for the owner's next call. */
void capture_fail(struct capture *capture, const struct error *error);
bool capture_take_failure(struct capture *capture, struct error *error);

/* A copy, with the interval and the spans that are open now. NULL if there is no memory. */
struct stats *capture_copy_stats(struct capture *capture);
void capture_reset_stats(struct capture *capture);

void capture_get_position(const struct capture *capture, struct capture_position *position);

/* Cuts a dead process's file back to `position` and carries on. A file that is gone is left for
 * the next event to replace. */
bool capture_resume(struct capture *capture, const struct capture_position *position,
                    struct error *error);

/* keep_last. Starts the next segment with a summary of all before, if one is due or `is_last`.
 * On success, the caller saves a checkpoint and then gives `previous` to capture_retire(). */
bool capture_next_segment(struct capture *capture, bool is_last, struct output *previous);
void capture_retire(struct capture *capture, struct output *previous);
