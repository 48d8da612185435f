#include "base/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/temporary_file.h"

enum { RECENT_BYTES = 4 * MIB, PAGE_BYTES = 8 * KIB, PAGES = 512 };

struct spool_page {
    uint64_t number_plus_one;
    char bytes[PAGE_BYTES];
};

/* Whole pages only, so that the file is never read short. */
static void write_recent(struct spool *spool)
{
    struct buffer *recent = &spool->recent;
    size_t size = recent->size - recent->size % PAGE_BYTES;
    if (!spool->file_size && (spool->fd = temporary_file_open()) < 0) {
        spool->failure = errno;
        return;
    }
    if (!file_write_at(spool->fd, spool->file_size, recent->data, size))
        spool->failure = errno;
    spool->file_size += size;
    memmove(recent->data, recent->data + size, recent->size -= size);
}

uint64_t spool_put(struct spool *spool, const void *bytes, size_t size)
{
    uint64_t place = spool->file_size + spool->recent.size + 1, stored_size = size;
    if (spool->failure)
        return place;
    buffer_append(&spool->recent, &stored_size, sizeof stored_size);
    buffer_append(&spool->recent, bytes, size);
    if (spool->recent.failed)
        spool->failure = ENOMEM;
    else if (spool->recent.size >= RECENT_BYTES)
        write_recent(spool);
    return place;
}

static const char *load_page(struct spool *spool, uint64_t number)
{
    if (!spool->pages && !(spool->pages = calloc(PAGES, sizeof *spool->pages))) {
        spool->failure = ENOMEM;
        return NULL;
    }
    struct spool_page *page = &spool->pages[number % PAGES];
    if (page->number_plus_one != number + 1 &&
        !file_read_at(spool->fd, number * PAGE_BYTES, page->bytes, PAGE_BYTES)) {
        spool->failure = errno;
        return NULL;
    }
    page->number_plus_one = number + 1;
    return page->bytes;
}

static void copy_out(struct spool *spool, uint64_t offset, char *to, size_t size)
{
    while (size && offset < spool->file_size) {
        const char *page = load_page(spool, offset / PAGE_BYTES);
        size_t within = offset % PAGE_BYTES, taken = MIN(size, PAGE_BYTES - within);
        if (!page)
            return;
        to = mempcpy(to, page + within, taken);
        offset += taken;
        size -= taken;
    }
    if (size)
        memcpy(to, spool->recent.data + (offset - spool->file_size), size);
}

struct cursor spool_get(struct spool *spool, uint64_t place)
{
    uint64_t size = 0;
    if (!spool->failure)
        copy_out(spool, place - 1, (char *)&size, sizeof size);
    char *bytes = spool->failure ? NULL : buffer_reserve(&spool->fetched, size);
    if (bytes)
        copy_out(spool, place - 1 + sizeof size, bytes, size);
    else if (!spool->failure)
        spool->failure = ENOMEM;
    return spool->failure ? cursor_over("", 0) : cursor_over(bytes, size);
}

bool spool_check(const struct spool *spool, struct error *error)
{
    return !spool->failure || temporary_file_error(error, spool->failure);
}

void spool_free(struct spool *spool)
{
    if (spool->file_size)
        close(spool->fd);
    buffer_free(&spool->recent);
    buffer_free(&spool->fetched);
    free(spool->pages);
    *spool = (struct spool){0};
}
