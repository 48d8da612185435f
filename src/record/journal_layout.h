/* What is in a journal: a sparse file, mapped shared, that outlives its process.
 *
 *     header | names | checkpoint | checkpoint | reply | small chunks | large chunks
 *
 * Only a build with the same JOURNAL_VERSION reads it. Flags are bytes, not bools, because a dead
 * process's journal is as untrusted as any other file. */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/compiler.h"
#include "format/parts.h"
#include "record/tick_clock.h"

#define JOURNAL_MAGIC "opsjrnl"

enum {
    JOURNAL_VERSION = 2,

    JOURNAL_HEADER_BYTES = 64 * KIB,
    JOURNAL_NAMES_BYTES = 32 * MIB,
    JOURNAL_CHECKPOINT_BYTES = 16 * MIB,
    JOURNAL_REPLY_BYTES = 16 * MIB,
    JOURNAL_SMALL_CHUNKS_BYTES = 32 * MIB,

    JOURNAL_NAMES_AT = JOURNAL_HEADER_BYTES,
    JOURNAL_CHECKPOINTS_AT = JOURNAL_NAMES_AT + JOURNAL_NAMES_BYTES,
    JOURNAL_REPLY_AT = JOURNAL_CHECKPOINTS_AT + 2 * JOURNAL_CHECKPOINT_BYTES,
    JOURNAL_SMALL_CHUNKS_AT = JOURNAL_REPLY_AT + JOURNAL_REPLY_BYTES,
    JOURNAL_LARGE_CHUNKS_AT = JOURNAL_SMALL_CHUNKS_AT + JOURNAL_SMALL_CHUNKS_BYTES,

    SMALL_CHUNK_MIN_BYTES = 4 * KIB, /* or a page, if that is more */
    LARGE_CHUNK_BYTES = 64 * KIB,
    JOURNAL_MIN_BUFFER = 4 * LARGE_CHUNK_BYTES,
    JOURNAL_MAX_BUFFER = 1 << 30,
    POOL_MAX_CHUNKS = JOURNAL_MAX_BUFFER / LARGE_CHUNK_BYTES,
    JOURNAL_MAX_NAMES = 1 << 20,

    RECORD_MAX_STRING_BYTES = 2048,
    RECORD_MAX_THREAD_NAME_BYTES = 1024,
};

/* `opscope run` owns one capture and the program the other. A record has a bit for each. */
enum owner { OWNER_PROGRAM, OWNER_RUN, OWNERS };
enum { OWNER_BITS = (1 << OWNERS) - 1 };

/* ---- Records: 16 bytes, or a few times that ---- */

enum record_kind {
    RECORD_BEGIN,       /* payload: name. Its serial is the number of earlier begins */
    RECORD_END,         /* payload: serial */
    RECORD_FOREIGN_END, /* payload: serial. Then an operand with the thread that began it */
    RECORD_ARG,         /* payload: serial. Then an operand, then a string's bytes */
    RECORD_SAMPLE,      /* payload: name. Then an operand with the value and its type */
    RECORD_INSTANT,     /* payload: name, and above it the scope */
    RECORD_THREAD_NAME, /* payload: size. Then the bytes */
    RECORD_WAIT_END,    /* an end, of the wait for room in the journal */
    RECORD_ALLOCATION,  /* payload: name, and above it the scope. Then a block_operand */
    RECORD_FREE,        /* the same */
    RECORD_FLOW,        /* payload: name. Then an operand with the id, and the phase as its type */
    RECORD_REPORT,      /* payload: name, and above it the track's. Then a report_operand */
    RECORD_JOB,         /* payload: name, and above it the stream's. Then a job_operand */
    RECORD_INPUTS, /* payload: a name whose text is the shapes, and whose device the dtypes; above
                    * it the low 32 bits of a serial */
    RECORD_APART_END, /* an end, of a span that takes no time from those around it */
};

/* `word` is the payload, above 6 bits of kind, above the owners' bits. */
struct record {
    uint64_t word;
    uint64_t ticks;
};

struct operand {
    uint64_t value; /* a string's size */
    uint32_t thread;
    uint32_t key : 24;
    uint32_t type : 8;
};

struct block_operand {
    uint64_t address;
    uint64_t total;
    uint64_t bytes : 63;
    uint64_t is_reused : 1;
    uint64_t spare_bytes : 40; /* that it takes beyond those */
    uint64_t label : 24;
};

#define MAX_SPARE_BYTES (((uint64_t)1 << 40) - 1)

struct report_operand {
    int64_t start_ns; /* by the monotonic clock */
    int64_t end_ns;
    int64_t value;
    uint64_t key; /* 0 if it has no argument */
};

struct job_operand {
    int64_t start_ns; /* by the monotonic clock */
    int64_t end_ns;
    int64_t submitted_ns; /* 0 if it is not known */
    uint64_t flow;        /* its id, above the owners that have its submission */
};

enum {
    JOB_RECORDS = 1 + sizeof(struct job_operand) / sizeof(struct record),
    ALLOCATION_RECORDS = 1 + sizeof(struct block_operand) / sizeof(struct record),
    REPORT_RECORDS = 1 + sizeof(struct report_operand) / sizeof(struct record),
};

enum { RECORD_KIND_SHIFT = OWNERS, RECORD_PAYLOAD_SHIFT = 8, NAME_INDEX_BITS = 24 };
enum { NAME_INDEX_MASK = (1 << NAME_INDEX_BITS) - 1 };

_Static_assert(sizeof(struct operand) == sizeof(struct record), "they share an array");

static inline uint64_t record_word(enum record_kind kind, unsigned owners, uint64_t payload)
{
    return payload << RECORD_PAYLOAD_SHIFT | (unsigned)kind << RECORD_KIND_SHIFT | owners;
}

static inline unsigned record_kind_of(uint64_t word)
{
    return (uint8_t)word >> RECORD_KIND_SHIFT;
}

static inline size_t records_for_text(size_t size)
{
    return (size + sizeof(struct record) - 1) / sizeof(struct record);
}

/* ---- Chunks: one thread appends, the drain reads ---- */

enum chunk_state { CHUNK_FREE, CHUNK_OPEN, CHUNK_SEALED };
enum chunk_size { CHUNK_SMALL, CHUNK_LARGE, CHUNK_SIZES };

struct chunk {
    _Atomic uint32_t committed; /* bytes from the start of the chunk */
    _Atomic uint32_t state;
    _Atomic uint32_t has_foreign; /* a record here is about another thread's span */
    uint32_t thread;              /* the journal's own number for it, never reused */
    uint32_t sequence;            /* among that thread's chunks */
    int32_t tid;
    char kernel_name[16];
    char padding[24];
};

_Static_assert(sizeof(struct chunk) % sizeof(struct record) == 0, "records follow it");

struct chunk_pool {
    uint32_t chunk_bytes;
    uint32_t capacity;
    _Atomic uint32_t claimed;                     /* chunks from here on have never been touched */
    _Atomic uint64_t ready[POOL_MAX_CHUNKS / 64]; /* has memory behind it */
    _Atomic uint64_t free[POOL_MAX_CHUNKS / 64];
};

/* ---- Names: appended in the order of their numbers ---- */

enum {
    NAME_INDEX_FOLDED = 1,
    NAME_INDEX_JOURNAL_FULL,
    NAME_INDEX_SHAPES,
    NAME_INDEX_DTYPES,
    NAME_INDEX_JOB_ARROW,
    NAME_INDEX_JOB_KEYS, /* and on, in the order of enum job_key */
};

/* The three strings follow, then padding to a multiple of four bytes. */
struct name_entry {
    uint32_t category_size;
    uint32_t name_size;
    uint32_t device_size;
    uint32_t is_symbolic;
    uint32_t request; /* the last two are the interner's own */
    uint32_t result;
};

static inline uint64_t name_entry_bytes(const struct name_entry *entry)
{
    uint64_t text_size = (uint64_t)entry->category_size + entry->name_size + entry->device_size;
    return sizeof *entry + (text_size + 3) / 4 * 4;
}

/* ---- The header ---- */

/* What a capture is to do with its events. */
struct capture_plan {
    uint8_t is_armed;   /* it takes events, and opens a file when the first one comes */
    uint8_t is_running; /* or paused: its interval is growing */
    uint8_t is_discrete;
    uint8_t goes_beside; /* the name is a parent's */
    int64_t period_ns;
    struct keep_last keep_last;
    char run_id[40];     /* starts with the launcher's pid */
    char path[PATH_MAX]; /* absolute. A pattern for the program; FILE itself for `run` */
};

/* One request at a time from `opscope ctl` or `top`, who take turns by a lock on the file. */
struct mailbox {
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    uint32_t reply_size;
    uint32_t reply_is_error;
    char request[2 * PATH_MAX];
};

struct journal_header {
    char magic[8];
    uint32_t version;
    uint8_t uses_cpu_counter;
    _Atomic uint8_t is_partly_private; /* room ran out, so some of it died with the process */
    _Atomic uint8_t is_closed;         /* all is written: only the file's removal remains */
    int64_t pid;
    char host[72];
    char process_name[256];
    int32_t rank; /* or -1 */
    int32_t world_size;
    int64_t epoch_offset_ns; /* from the monotonic clock, fixed for the life of the process */
    struct anchor anchors[2];
    struct capture_plan plans[OWNERS]; /* until there is a checkpoint */

    _Atomic uint32_t checkpoint; /* 0 for none, or which of the two, from 1 */
    uint32_t checkpoint_sizes[2];
    _Atomic uint32_t names_size;
    _Atomic int64_t alive_ns; /* once a second, so that the length of a fatal hang is known */
    _Atomic uint64_t folded_names;

    _Alignas(64) _Atomic uint64_t dropped[OWNERS];
    _Atomic uint64_t first_drop_ticks; /* since the drain last looked; 0 if none */
    _Atomic uint64_t last_drop_ticks;

    _Alignas(64) _Atomic uint32_t wake_drain; /* a futex */
    _Atomic uint32_t recycled;                /* a futex: the drain has freed chunks */
    _Atomic uint32_t backlog_bytes;           /* taken since the drain last looked */
    _Atomic uint32_t threads_made;
    _Atomic int32_t large_chunk_holders;
    struct chunk_pool pools[CHUNK_SIZES];

    struct mailbox mailbox;
};

_Static_assert(sizeof(struct journal_header) <= JOURNAL_HEADER_BYTES, "it fits its region");
