/* What the fuzz targets share: files in memory, and checks on what a reader delivers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/stats.h"
#include "base/buffer.h"
#include "base/error.h"
#include "format/writer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : harness_fail(#condition, __FILE__, __LINE__))
_Noreturn void harness_fail(const char *condition, const char *file, int line);

/* The caller closes it. */
int memory_file(const void *bytes, size_t size);

/* Each reads the file from its start, and leaves it open. */
typedef bool trace_reader(int fd, struct sink *sink);
bool read_as_ops(int fd, struct sink *sink);
bool read_as_chrome(int fd, struct sink *sink);

/* Checks each event against the promises of event/event.h, and the memory analysis against those of
 * analysis/memory.h. NULL if the file is refused. */
struct stats *checked_stats(trace_reader *reader, int fd);

/* The statistics of a readable file once it has been written in `format`, which must read back.
 * NULL for a reduced file, which has no events to write. */
struct stats *stats_after_writing(trace_reader *reader, int fd, const struct format *format);

/* Appends them in one of the formats of `opscope stats`. */
void render(const struct stats *stats, const char *format, struct buffer *out);
