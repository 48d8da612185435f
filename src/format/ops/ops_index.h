/* Where the sound blocks of some .ops files are, in stream order, each once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "event/correction.h"
#include "format/ops/ops_layout.h"

struct ops_block {
    struct ops_block_header header;
    size_t file;
    uint64_t payload_offset;
};

/* All zero is empty. */
struct ops_index {
    bool skip_payload_check;               /* for files that were written a moment ago */
    const struct corrections *corrections; /* for reading, on top of its own. May be NULL */
    bool is_damaged;                       /* some bytes belong to no sound block */
    bool has_told_of_deletion;
    bool is_quiet;       /* about blocks, which will be read again */
    uint64_t sound_size; /* of the last file added, up to the end of its last sound block */

    struct ops_indexed_file {
        char *path;
        char *name; /* for messages */
        bool is_damaged;
    } * files;
    size_t file_count;
    size_t file_capacity;
    struct ops_block *blocks;
    size_t block_count;
    size_t block_capacity;

    bool has_open_file; /* only one at a time: a job may have thousands */
    size_t open_file;
    int fd;
    struct buffer stored;
    struct buffer raw;
};

/* Also knows a file whose start is damaged, by a block that follows. */
bool ops_file_is_recognized(int fd);

/* Warns about damage. Fails only if the file cannot be read or is of a newer version. */
bool ops_index_add(struct ops_index *index, const char *path, struct error *error);

/* The same for a copy or a descriptor's path, which the user knows by another name. */
bool ops_index_add_as(struct ops_index *index, const char *path, const char *name,
                      struct error *error);

/* Moves the files and blocks of `from` after those of `into`. False without memory. */
bool ops_index_absorb(struct ops_index *into, struct ops_index *from);

/* Call after the last file. Drops the copies that an interrupted merge leaves. */
void ops_index_sort(struct ops_index *index);

/* Both are valid until the next call. They warn when they fail. */
bool ops_index_read_stored(struct ops_index *index, const struct ops_block *block,
                           struct text *stored);
bool ops_index_read_payload(struct ops_index *index, const struct ops_block *block,
                            struct cursor *payload);

void ops_index_warn(const struct ops_index *index, const struct ops_block *block, const char *what);

/* The same blocks with a descriptor and buffers of their own, for another thread to read. */
struct ops_index ops_index_view(const struct ops_index *index);

/* Gives those back, until the next reading. It is all the freeing that a view needs. */
void ops_index_close(struct ops_index *index);

void ops_index_free(struct ops_index *index);
