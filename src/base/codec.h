/* zstd, zlib and CRC-32. The two libraries are loaded at run time, so that building needs none
 * of their headers and a profiled program gains no dependency. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Loads libzstd once. It takes the dynamic loader's lock. */
bool zstd_load(void);

struct zstd_compressor;

/* NULL unless zstd_load() has succeeded. */
struct zstd_compressor *zstd_compressor_create(void);
void zstd_compressor_destroy(struct zstd_compressor *compressor);

/* Appends one frame to `out`. */
bool zstd_compress(struct zstd_compressor *compressor, const void *bytes, size_t size,
                   struct buffer *out);

/* True if the frame holds exactly `out_size` bytes. */
bool zstd_decompress(const void *frame, size_t frame_size, void *out, size_t out_size);

/* The same for libz. Asking whether it has been loaded takes no lock. */
bool zlib_load(void);
bool zlib_is_loaded(void);

/* Appends one zlib stream to `out`. `level` is from 1, the quickest, to 9. */
bool zlib_compress(const void *bytes, size_t size, int level, struct buffer *out);

struct gzip_file;

/* Owns `fd`, even on failure. `mode` is "r" or "w". */
struct gzip_file *gzip_open(int fd, const char *mode, struct error *error);

/* 0 at the end, also of a file that was cut short; negative if the data is corrupt. */
ssize_t gzip_read(struct gzip_file *file, void *bytes, size_t size);
bool gzip_write(struct gzip_file *file, const void *bytes, size_t size);
bool gzip_close(struct gzip_file *file);

/* The CRC of gzip and PNG. */
uint32_t crc32_of(const void *bytes, size_t size);
