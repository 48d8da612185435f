#include "format/input.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/codec.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/temporary_file.h"

enum { HELD_BYTES = 64 * KIB };
enum encoding { UTF8, UTF16_LITTLE, UTF16_BIG };

struct held {
    size_t at;
    size_t size;
    char bytes[HELD_BYTES];
};

struct input {
    int fd;
    struct gzip_file *gzip; /* if set, it owns the descriptor */
    const char *path;
    struct error *error;
    uint64_t file_size; /* 0 for a pipe */
    uint64_t given;
    enum encoding encoding;
    struct held wide; /* UTF-16 that is not yet turned */
    struct held head;
};

static ssize_t read_stored(struct input *input, char *bytes, size_t size)
{
    ssize_t got;
    do {
        errno = 0;
        got = input->gzip ? gzip_read(input->gzip, bytes, size) : read(input->fd, bytes, size);
    } while (got < 0 && errno == EINTR && !input->gzip);
    if (got < 0 && errno)
        error_set_errno(input->error, errno, "cannot read '%s'", input->path);
    else if (got < 0)
        error_set(input->error, "cannot read '%.800s': after byte %llu: the gzip data is corrupt",
                  input->path, (unsigned long long)input->given);
    return got;
}

/* Keeps what is unread, and adds to it until it is full or there is no more. */
static bool fill(struct input *input, struct held *held,
                 ssize_t (*source)(struct input *, char *, size_t))
{
    memmove(held->bytes, held->bytes + held->at, held->size -= held->at);
    held->at = 0;
    ssize_t got = 1;
    while (got > 0 && HELD_BYTES - held->size >= UTF8_MAX_BYTES &&
           (got = source(input, held->bytes + held->size, HELD_BYTES - held->size)) > 0)
        held->size += (size_t)got;
    return got >= 0;
}

static uint32_t unit_at(const struct input *input, size_t at)
{
    const uint8_t *bytes = (const uint8_t *)input->wide.bytes + at;
    return input->encoding == UTF16_BIG ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

static ssize_t read_utf16(struct input *input, char *bytes, size_t size)
{
    struct held *wide = &input->wide;
    char *at = bytes;
    while (size - (size_t)(at - bytes) >= UTF8_MAX_BYTES) {
        if (wide->size - wide->at < 4 && !fill(input, wide, read_stored))
            return -1;
        if (wide->size - wide->at < 2)
            break;
        uint32_t first = unit_at(input, wide->at);
        uint32_t point =
            utf16_decode(first, wide->size - wide->at < 4 ? 0 : unit_at(input, wide->at + 2));
        wide->at += point > 0xffff ? 4 : 2;
        at = utf8_write(at, point);
    }
    return at - bytes;
}

static bool starts_with(const struct held *held, const char *start)
{
    return held->size >= strlen(start) && memcmp(held->bytes, start, strlen(start)) == 0;
}

/* JSON starts in ASCII, so even with no mark, half of its first four bytes give UTF-16 away. */
static enum encoding encoding_of(const struct held *head)
{
    const char *bytes = head->bytes;
    bool has_four = head->size >= 4;
    if (starts_with(head, "\xff\xfe") ||
        (has_four && bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
        return UTF16_LITTLE;
    if (starts_with(head, "\xfe\xff") ||
        (has_four && !bytes[0] && bytes[1] && !bytes[2] && bytes[3]))
        return UTF16_BIG;
    return UTF8;
}

static bool read_head(struct input *input)
{
    if (!fill(input, &input->head, read_stored))
        return false;
    input->encoding = encoding_of(&input->head);
    if (input->encoding != UTF8) {
        input->wide = input->head;
        input->head.size = 0;
        if (!fill(input, &input->head, read_utf16))
            return false;
    }
    if (starts_with(&input->head, "\xef\xbb\xbf"))
        input->head.at = 3;
    return true;
}

/* A pipe cannot be looked at and put back, but zlib passes plain data through. */
static bool needs_zlib(int fd)
{
    off_t start = lseek(fd, 0, SEEK_CUR);
    char magic[2];
    if (start < 0)
        return zlib_load();
    return pread(fd, magic, sizeof magic, start) == sizeof magic &&
           memcmp(magic, "\x1f\x8b", sizeof magic) == 0;
}

struct input *input_open(int fd, const char *path, struct error *error)
{
    struct input *input = calloc(1, sizeof *input);
    struct stat status;
    if (!input) {
        close(fd);
        error_no_memory(error);
        return NULL;
    }
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        input->file_size = (uint64_t)status.st_size;
    if (needs_zlib(fd) && !(input->gzip = gzip_open(fd, "r", error))) {
        free(input);
        return NULL;
    }
    input->fd = fd;
    input->path = path;
    input->error = error;
    if (read_head(input))
        return input;
    input_close(input);
    return NULL;
}

void input_close(struct input *input)
{
    if (input->gzip)
        gzip_close(input->gzip);
    else
        close(input->fd);
    free(input);
}

struct text input_head(const struct input *input)
{
    return (struct text){input->head.bytes + input->head.at, input->head.size - input->head.at};
}

ssize_t input_read(struct input *input, char *bytes, size_t size)
{
    struct text head = input_head(input);
    ssize_t got = (ssize_t)MIN(head.size, size);
    memcpy(bytes, head.data, (size_t)got);
    input->head.at += (size_t)got;
    if (!got)
        got = (input->encoding == UTF8 ? read_stored : read_utf16)(input, bytes, size);
    input->given += (uint64_t)MAX(got, 0);
    uint64_t done = input->file_size ? (uint64_t)lseek(input->fd, 0, SEEK_CUR) : input->given;
    progress_show("reading", input->path, done, input->file_size);
    return got;
}

int input_copy_to_file(struct input *input)
{
    char bytes[HELD_BYTES];
    int fd = temporary_file_open();
    bool is_written = fd >= 0;
    ssize_t got = 0;
    for (uint64_t size = 0; is_written && (got = input_read(input, bytes, sizeof bytes)) > 0;
         size += (uint64_t)got)
        is_written = file_write_at(fd, size, bytes, (size_t)got);
    if (!is_written)
        temporary_file_error(input->error, errno);
    if (is_written && got == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

const char *input_path(const struct input *input)
{
    return input->path;
}
