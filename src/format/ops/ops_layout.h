/* The numbers of the .ops format. docs/ops-format.md is its specification: what is here may be
 * added to, and never changed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/text.h"

#define OPS_MAGIC "\x89OPS\r\n\x1a\n"
#define OPS_BLOCK_MAGIC "\xb1OPB"

enum {
    OPS_VERSION = 1,
    OPS_MAX_BLOCK_BYTES = 256 << 20,
};

struct ops_file_header {
    char magic[8];
    uint32_t version;
    uint32_t crc; /* of the bytes before it, so that damage is not taken for a newer version */
};

struct ops_block_header {
    char magic[4];
    uint8_t type;
    uint8_t codec;
    uint16_t reserved;
    uint32_t stored_size;
    uint32_t raw_size;
    uint64_t stream_id;
    uint64_t sequence;
    uint32_t payload_crc;
    uint32_t crc; /* of the bytes before it */
};

_Static_assert(sizeof(struct ops_file_header) == 16, "the layout is fixed");
_Static_assert(sizeof(struct ops_block_header) == 40, "the layout is fixed");

/* Events and summaries share a stream's sequence numbers. Every other type has its own. */
enum ops_block_type { OPS_BLOCK_HEAD = 1, OPS_BLOCK_EVENTS, OPS_BLOCK_SUMMARY, OPS_BLOCK_CLOCK };

enum ops_codec { OPS_CODEC_NONE, OPS_CODEC_ZSTD };

enum ops_record {
    OPS_PADDING,
    OPS_PROCESS,
    OPS_INTERVAL,
    OPS_NAME,
    OPS_TRACK,
    OPS_OPEN_SPAN,
    OPS_RUN,
    OPS_SUMMARY,
    OPS_JOURNAL,
    OPS_LOSS,
    OPS_CLOCK,
    OPS_REDUCED,
    OPS_RANKS,
};

enum ops_code { OPS_CODE_END, OPS_CODE_EXTRA, OPS_CODE_FIRST_NAME };

enum ops_extra {
    OPS_EXTRA_SELECT = 1,
    OPS_EXTRA_ARG,
    OPS_EXTRA_END_DETACHED,
    OPS_EXTRA_ABANDON,
    OPS_EXTRA_COUNTER,
    OPS_EXTRA_INSTANT,
    OPS_EXTRA_GAP,
    OPS_EXTRA_TRACK_END,
    OPS_EXTRA_ALLOCATION,
    OPS_EXTRA_FLOW,
    OPS_EXTRA_REPORTED,
};

/* What the extras of a run are written as steps from. All zero at its start. */
struct ops_previous {
    int64_t time_ns;
    uint64_t address;
    uint64_t total_bytes;
    uint64_t flow;
};

enum { OPS_PROCESS_SLOW_CLOCK = 1, OPS_PROCESS_RANKED = 2, OPS_PROCESS_GUEST = 4 };
enum { OPS_INTERVAL_WHOLE = 1, OPS_INTERVAL_DAMAGED = 2, OPS_INTERVAL_EMPTY = 4 };
enum { OPS_NAME_SYMBOLIC = 1 };
enum { OPS_OPEN_DETACHED = 1 };
enum { OPS_ALLOCATION_FREE = 1, OPS_ALLOCATION_REUSED = 2 };

/* The body of OPS_LOSS. Its size is fixed, so that it can be rewritten on a full disk. */
struct ops_loss {
    uint64_t events;
    int64_t from_ns;
    int64_t to_ns;
};

struct ops_file_header ops_file_header(void);
bool ops_has_magic(struct text head);

/* Appends a record or an extra, and empties `body`. */
void ops_put_record(struct buffer *out, unsigned type, struct buffer *body);

struct zstd_compressor;

/* Appends a whole block. `header` gives its type, stream and sequence. `compressor` may be NULL. */
void ops_put_block(struct buffer *out, struct ops_block_header header, const struct buffer *payload,
                   struct zstd_compressor *compressor);

/* Appends a head that reports no loss and names no journal. */
void ops_put_bare_head(struct buffer *out, uint64_t stream_id, uint64_t sequence);

bool ops_block_header_is_valid(const struct ops_block_header *header);
