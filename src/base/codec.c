#include "base/codec.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { GZIP_STEP_BYTES = 1 << 30 };

/* zstd's own numbers. Timings repeat little and are skewed, so what pays is coding bytes by their
 * frequency, not searching for matches: this takes half the time of level 1, for 2% more bytes. */
enum { ZSTD_SET_LEVEL = 100, ZSTD_SET_MIN_MATCH = 105, ZSTD_SET_LITERAL_CODING = 1002 };
enum { ZSTD_HASTY_LEVEL = -7, ZSTD_PLAIN_LEVEL = 1, ZSTD_LONG_MATCH = 7, ZSTD_ON = 1 };

struct import {
    const char *symbol;
    void *function_pointer;
};

static bool import_all(const char *soname, const struct import *imports, size_t count)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; library && i < count; i++) {
        void *address = dlsym(library, imports[i].symbol);
        if (!address)
            return false;
        memcpy(imports[i].function_pointer, &address, sizeof address);
    }
    return library != NULL;
}

static struct {
    atomic_bool loaded;
    struct zstd_compressor *(*create)(void);
    size_t (*destroy)(struct zstd_compressor *);
    size_t (*bound)(size_t);
    size_t (*set)(struct zstd_compressor *, int, int);
    size_t (*compress)(struct zstd_compressor *, void *, size_t, const void *, size_t);
    size_t (*decompress)(void *, size_t, const void *, size_t);
    unsigned (*is_error)(size_t);
} zstd;

static void import_zstd(void)
{
    const struct import imports[] = {
        {"ZSTD_createCCtx", &zstd.create},     {"ZSTD_freeCCtx", &zstd.destroy},
        {"ZSTD_compressBound", &zstd.bound},   {"ZSTD_compress2", &zstd.compress},
        {"ZSTD_CCtx_setParameter", &zstd.set}, {"ZSTD_decompress", &zstd.decompress},
        {"ZSTD_isError", &zstd.is_error},
    };
    zstd.loaded = import_all("libzstd.so.1", imports, COUNT_OF(imports));
}

bool zstd_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, import_zstd);
    return zstd.loaded;
}

struct zstd_compressor *zstd_compressor_create(void)
{
    struct zstd_compressor *compressor = zstd.loaded ? zstd.create() : NULL;
    if (!compressor)
        return NULL;
    /* Hasty levels leave bytes uncoded unless this is set, and a library may not know it. */
    bool codes_bytes = !zstd.is_error(zstd.set(compressor, ZSTD_SET_LITERAL_CODING, ZSTD_ON));
    zstd.set(compressor, ZSTD_SET_LEVEL, codes_bytes ? ZSTD_HASTY_LEVEL : ZSTD_PLAIN_LEVEL);
    zstd.set(compressor, ZSTD_SET_MIN_MATCH, ZSTD_LONG_MATCH);
    return compressor;
}

void zstd_compressor_destroy(struct zstd_compressor *compressor)
{
    if (compressor)
        zstd.destroy(compressor);
}

bool zstd_compress(struct zstd_compressor *compressor, const void *bytes, size_t size,
                   struct buffer *out)
{
    size_t room = zstd.bound(size);
    char *end = buffer_reserve(out, room);
    if (!end)
        return false;
    size_t written = zstd.compress(compressor, end, room, bytes, size);
    if (zstd.is_error(written))
        return false;
    out->size += written;
    return true;
}

bool zstd_decompress(const void *frame, size_t frame_size, void *out, size_t out_size)
{
    return zstd_load() && zstd.decompress(out, out_size, frame, frame_size) == out_size;
}

static struct {
    atomic_bool loaded;
    unsigned long (*bound)(unsigned long);
    int (*compress)(void *, unsigned long *, const void *, unsigned long, int);
    struct gzip_file *(*open)(int, const char *);
    int (*read)(struct gzip_file *, void *, unsigned);
    int (*write)(struct gzip_file *, const void *, unsigned);
    int (*close)(struct gzip_file *);
} zlib;

static void import_zlib(void)
{
    const struct import imports[] = {
        {"compressBound", &zlib.bound}, {"compress2", &zlib.compress}, {"gzdopen", &zlib.open},
        {"gzread", &zlib.read},         {"gzwrite", &zlib.write},      {"gzclose", &zlib.close},
    };
    zlib.loaded = import_all("libz.so.1", imports, COUNT_OF(imports));
}

bool zlib_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, import_zlib);
    return zlib.loaded;
}

bool zlib_is_loaded(void)
{
    return zlib.loaded;
}

bool zlib_compress(const void *bytes, size_t size, int level, struct buffer *out)
{
    unsigned long room = zlib.loaded ? zlib.bound(size) : 0;
    char *end = room ? buffer_reserve(out, room) : NULL;
    if (!end || zlib.compress(end, &room, bytes, size, level) != 0)
        return false;
    out->size += room;
    return true;
}

struct gzip_file *gzip_open(int fd, const char *mode, struct error *error)
{
    /* Level 3 is several times faster than the default, for a file a fifth larger. */
    struct gzip_file *file = zlib_load() ? zlib.open(fd, mode[0] == 'w' ? "w3" : "r") : NULL;
    if (!file) {
        close(fd);
        if (zlib.loaded)
            error_no_memory(error);
        else
            error_set(error, "gzip needs libz.so.1: install zlib (zlib1g on Debian and Ubuntu)");
    }
    return file;
}

ssize_t gzip_read(struct gzip_file *file, void *bytes, size_t size)
{
    return zlib.read(file, bytes, (unsigned)MIN(size, GZIP_STEP_BYTES));
}

bool gzip_write(struct gzip_file *file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += GZIP_STEP_BYTES)
        if (zlib.write(file, (const char *)bytes + done,
                       (unsigned)MIN(size - done, GZIP_STEP_BYTES)) <= 0)
            return false;
    return true;
}

bool gzip_close(struct gzip_file *file)
{
    return zlib.close(file) == 0;
}

/* Our own rather than zlib's, because a trace must be written even where zlib is missing.
 * Table n advances a byte through n more bytes, so eight are taken at a time. */
static uint32_t crc_tables[8][256];

static void fill_crc_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (size_t table = 0; table < 8; table++) {
            for (int bit = 0; bit < 8; bit++)
                crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
            crc_tables[table][byte] = crc;
        }
    }
}

uint32_t crc32_of(const void *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_crc_tables);
    const uint8_t *at = bytes;
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= crc_tables[7 - i][(word >> (8 * i)) & 0xff];
    }
    for (; size > 0; at++, size--)
        crc = (crc >> 8) ^ crc_tables[0][(crc ^ *at) & 0xff];
    return ~crc;
}
