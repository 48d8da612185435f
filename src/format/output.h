/* The file under a writer. An append lands whole or not at all, so the file is valid between
 * appends whatever the disk does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/codec.h"
#include "base/error.h"
#include "base/file.h"

struct output {
    struct held_file file;
    struct gzip_file *gzip; /* if set, nothing can be taken back or patched */
    bool is_device;
    uint64_t size;           /* of what is final */
    uint64_t size_with_tail; /* of the file */
    bool failed;             /* stays until the owner clears it */
    struct error error;
    char path[PATH_MAX];
};

/* Takes an open, empty file. */
void output_init(struct output *output, struct held_file file, const char *path);

/* Compresses all that follows. */
bool output_start_gzip(struct output *output, struct error *error);

/* The last `tail_size` bytes are provisional: the next append overwrites them.
 * After a failure, the caller must write its tail again. */
bool output_append(struct output *output, const void *bytes, size_t size, size_t tail_size);

/* Overwrites bytes in place, which needs no more room on the disk. */
bool output_patch(struct output *output, uint64_t offset, const void *bytes, size_t size);

/* Cuts the file back to what is final. */
bool output_truncate(struct output *output);

/* Whether the file has lost its name, or we have lost both that and its descriptor. */
bool output_was_removed(const struct output *output);

/* Puts a removed file back, folders and all, from the descriptor that we still hold. */
bool output_restore(struct output *output);

/* False if a write has failed, now or since `failed` was last cleared. */
bool output_close(struct output *output);
