/* Byte strings that are put aside and fetched again in any order, in bounded memory. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

/* All zero is empty. */
struct spool {
    struct buffer recent; /* what is not yet in the file */
    uint64_t file_size;
    int fd; /* open if the file has a size */
    int failure;
    struct spool_page *pages;
    struct buffer fetched;
};

/* Returns where it is, which is never 0. After a failure it does nothing. */
uint64_t spool_put(struct spool *spool, const void *bytes, size_t size);

/* Valid until the next call. Empty after a failure. */
struct cursor spool_get(struct spool *spool, uint64_t place);

bool spool_check(const struct spool *spool, struct error *error);
void spool_free(struct spool *spool);
