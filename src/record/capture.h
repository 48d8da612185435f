/* One owner's recording: its stream, its statistics and the file that it is writing. */
#pragma once

#include <stdbool.h>

#include "event/stream.h"
#include "format/writer.h"
#include "record/journal_layout.h"
#include "record/tally.h"

struct capture {
    struct sink sink;
    enum owner owner;
    const char *journal_path;
    int64_t origin_ns;
    struct capture_plan plan;
    struct stream *stream;
    struct tally tally;
    int64_t table_from_ns;
    uint64_t folded_before_table;
    uint64_t folded_before_file;

    struct writer *writer; /* NULL while there is no file */
    struct output output;
    char whole_path[PATH_MAX];
    struct output placeholder; /* FILE, kept locked while the program's capture writes its parts */
    bool numbers_earlier;
    bool is_file_whole;
    uint64_t summarized_size;
    int64_t segment_from_ns;     /* 0 until the segment has events */
    struct write_loss unwritten; /* while a file could not be opened */

    /* Hashes of the latest names that it left with their recordings unfinished. */
    uint64_t own_paths[1024];
    size_t own_paths_added;

    bool has_failed; /* since its owner was last told */
    bool has_warned;
    struct error failure;
};

bool capture_init(struct capture *capture, enum owner owner, const struct name_table *names,
                  const char *journal_path, int64_t origin_ns);
void capture_free(struct capture *capture);

/* It takes events, and has nowhere to write them yet. */
bool capture_wants_file(const struct capture *capture);

/* Writes what is waiting. `is_flush` is for a dump, a stop or the end. */
void capture_commit(struct capture *capture, bool is_flush);

/* A file names the journal while that may hold more for it, which tells readers that they may not
 * have everything, keeps new recordings off it, and lets recovery cut it back. */
void capture_name_journal(struct capture *capture, bool is_named);

/* Events were lost, and the file does not exist or is too full even to say so. */
bool capture_has_untold_loss(const struct capture *capture);

/* Stores the statistics of the file so far in it, if its format can hold them. */
bool capture_summarize(struct capture *capture);

/* Warns, the first time, and keeps the failure for the owner's next call. */
void capture_fail(struct capture *capture, const struct error *error);
void capture_notice_write_failure(struct capture *capture);
bool capture_take_failure(struct capture *capture, struct error *error);

/* A copy, with the interval and the spans that are open now. NULL if there is no memory. */
struct stats *capture_copy_stats(struct capture *capture);
void capture_reset_stats(struct capture *capture);
