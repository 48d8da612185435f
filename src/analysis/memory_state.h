/* The inside of the memory analysis. memory.c collects records, memory_replay.c goes through them
 * in time order, and memory_report.c lists the result. */
#pragma once

#include "analysis/memory.h"
#include "analysis/memory_blocks.h"
#include "analysis/memory_context.h"
#include "base/sorter.h"

struct amount {
    int64_t bytes;
    int64_t blocks;
};

/* What one holder has. Nothing is copied at a new peak, of which there may be millions: a tally
 * saves its amount when it is first changed after one. */
struct tally {
    struct amount now;
    struct amount at[MEMORY_MOMENTS];
    uint64_t peak_number; /* the peak that at[AT_PEAK] is for. At any later one, it had `now` */
};

struct holder_key {
    uint32_t device;
    enum memory_grouping grouping;
    uint32_t name; /* or NO_NAME */
};

struct holder_tally {
    struct holder_key key;
    struct tally tally;
};

struct device_state {
    uint32_t name; /* whose category is the host */
    size_t latest_account_plus_one;
    int64_t total_bytes;
    uint64_t peak_number; /* how many times its peak has risen */
    struct tally unexplained;
    struct memory_device *result;
    size_t point_capacity;
    int64_t slice_end_ns; /* of its latest point */
};

struct process_state {
    int64_t pid;
    uint32_t name;
    int64_t to_ns;
    struct memory_frame frame; /* the latest to begin, as far as the replay has come */
};

/* One process's use of one device. Its blocks never add up to more than its total. */
struct account {
    uint32_t process;
    uint32_t device;
    int64_t first_ns;
    int64_t last_ns;
    bool is_superseded; /* the same pid goes on in another stream: after exec, or in a later file */

    int64_t reported_bytes; /* the latest event's total, before any limit */
    int64_t unexplained_bytes;
    struct tally total;
    struct live_blocks blocks;
    size_t search_credit; /* slots that may yet be searched, so that no file takes quadratic time */
};

/* What one of the stream's names is to the analysis. */
struct name_use {
    enum span_role role;
    uint32_t as_span;
    uint32_t as_scope_plus_one;
    uint32_t account_plus_one;
    bool is_memory_counter;
};

struct memory {
    struct sink sink;
    struct sorter *sorter;
    struct name_table names;
    bool out_of_memory;

    /* For the stream that is being read. */
    struct context_tracker tracker;
    struct name_use *uses;
    size_t use_capacity;
    uint64_t uses_names_uid;
    size_t first_account; /* those before it are earlier streams' */

    struct process_state *processes;
    size_t process_count;
    size_t process_capacity;
    struct account *accounts;
    size_t account_count;
    size_t account_capacity;
    struct device_state *devices;
    size_t device_count;
    size_t device_capacity;
    struct hash_index device_index;
    struct holder_tally *holders;
    size_t holder_count;
    size_t holder_capacity;
    struct hash_index holder_index;

    struct memory_report report;
};

static inline struct amount tally_at(const struct tally *tally, const struct device_state *device,
                                     enum memory_moment moment)
{
    bool is_unchanged = moment == AT_PEAK && tally->peak_number != device->peak_number;
    return is_unchanged ? tally->now : tally->at[moment];
}

/* NULL for NO_NAME. */
const char *memory_pass_of(const struct memory *memory, uint32_t layer);

/* Each returns false if there is no memory. */
bool memory_replay(struct memory *memory);
bool memory_list_holders(struct memory *memory);
