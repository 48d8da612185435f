/* The life of a capture's file: claiming it, keeping it, closing it, and resuming it after death.
 */
#pragma once

#include "record/capture.h"

/* Where a capture stands in its file. Checkpoints hold it as it is. */
struct capture_position {
    uint8_t has_file;
    uint8_t format;          /* its place in `formats` */
    uint8_t numbers_earlier; /* a file of this name was closed whole, and is to be kept */
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t unwritten_events;
    uint64_t folded_before_file;
    struct writer_state writer;
    char path[PATH_MAX];
    char whole_path[PATH_MAX]; /* FILE, if `path` is one of its parts; else "" */
};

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

/* Puts back a file that was removed. If its descriptor is gone too, its events are counted as
 * lost, and the capture is left to claim another. */
void capture_restore_file(struct capture *capture);

/* With `is_finished`, a later recording may replace the file. */
void capture_close_file(struct capture *capture, bool is_finished);

/* After closing and a checkpoint, which must not point to a part that is being moved. */
void capture_gather_parts(struct capture *capture);

void capture_get_position(const struct capture *capture, struct capture_position *position);

/* Cuts a dead process's file back to `position` and carries on. A file that is gone, or that was
 * already whole, is left for the next event to replace. */
bool capture_resume(struct capture *capture, const struct capture_position *position,
                    struct error *error);
