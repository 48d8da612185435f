/* Goes through the records in time order, keeping each account's blocks in step with its totals.
 *
 * An event's total is always believed. What the blocks fall short of it is unexplained. When it
 * shows that blocks were freed unseen, any that may be among them become unexplained too: to blame
 * a block that is gone would be worse than to name nobody. */
#include "analysis/memory_order.h"
#include "analysis/memory_state.h"
#include "base/array.h"

enum { CREDIT_AN_EVENT = 256 };

/* ---- Tallies ---- */

static void change(struct tally *tally, const struct device_state *device, int64_t bytes,
                   int64_t blocks)
{
    tally->at[AT_PEAK] = tally_at(tally, device, AT_PEAK);
    tally->peak_number = device->peak_number;
    tally->now.bytes += bytes;
    tally->now.blocks += blocks;
}

static bool find_holder(struct memory *memory, struct holder_key key, uint32_t *at)
{
    uint64_t hash = hash_mix((uint64_t)key.device << 34 | (uint64_t)key.grouping << 32, key.name);
    struct hash_search search = hash_search_for(hash);
    while (hash_index_next(&memory->holder_index, &search, at)) {
        struct holder_key held = memory->holders[*at].key;
        if (held.name == key.name && held.grouping == key.grouping && held.device == key.device)
            return true;
    }
    *at = (uint32_t)memory->holder_count;
    if (!ARRAY_RESERVE(memory->holders, memory->holder_capacity, memory->holder_count + 1) ||
        !hash_index_add(&memory->holder_index, hash, *at))
        return false;
    memory->holders[memory->holder_count++].key = key;
    return true;
}

/* ---- Blocks ----
 * These move bytes between a block's holders and the unexplained, and leave the total alone. */

static void count_block(struct memory *memory, struct account *account,
                        const struct live_block *block, int64_t sign)
{
    struct device_state *device = &memory->devices[account->device];
    for (size_t i = 0; i < COUNT_OF(block->tallies); i++)
        change(&memory->holders[block->tallies[i]].tally, device, sign * block->bytes, sign);
    change(&device->unexplained, device, -sign * block->bytes, 0);
    change(&account->total, device, 0, sign);
    account->unexplained_bytes -= sign * block->bytes;
}

static bool add_block(struct memory *memory, struct account *account,
                      const struct memory_record *record)
{
    const struct memory_context *context = &record->context;
    const uint32_t names[] = {
        [BY_SCOPE] = record->scope,
        [BY_LAYER] = context->layer,
        [BY_OPERATOR] = context->operator_name != NO_NAME ? context->operator_name : context->span};
    struct live_block block = {record->address, record->bytes, {0}};
    for (enum memory_grouping i = 0; i < COUNT_OF(names); i++)
        if (!find_holder(memory, (struct holder_key){account->device, i, names[i]},
                         &block.tallies[i]))
            return false;
    count_block(memory, account, &block, 1);
    return live_blocks_add(&account->blocks, block);
}

/* Returns its size, or 0 for NULL. */
static int64_t remove_block(struct memory *memory, struct account *account,
                            struct live_block *block)
{
    if (!block)
        return 0;
    int64_t bytes = block->bytes;
    count_block(memory, account, block, -1);
    live_blocks_remove(&account->blocks, block);
    return bytes;
}

static void forget_all(struct memory *memory, struct account *account)
{
    for (size_t i = 0; i < account->blocks.capacity; i++)
        if (account->blocks.slots[i].bytes)
            count_block(memory, account, &account->blocks.slots[i], -1);
    live_blocks_free(&account->blocks);
}

static void forget_up_to(struct memory *memory, struct account *account, int64_t most_bytes)
{
    for (size_t i = 0; i < account->blocks.capacity; i++) {
        struct live_block *slot = &account->blocks.slots[i];
        while (slot->bytes && slot->bytes <= most_bytes)
            remove_block(memory, account, slot);
    }
}

/* The largest block that `missing_bytes` could hold, if all else that it could hold is too little.
 * `spare_bytes` belongs to no block, and may have been freed too. */
static struct live_block *surely_freed(const struct live_blocks *blocks, int64_t missing_bytes,
                                       int64_t spare_bytes)
{
    struct live_block *largest = NULL;
    for (size_t i = 0; i < blocks->capacity; i++) {
        struct live_block *block = &blocks->slots[i];
        if (!block->bytes || block->bytes > missing_bytes)
            continue;
        spare_bytes += block->bytes;
        if (!largest || block->bytes > largest->bytes)
            largest = block;
    }
    return largest && spare_bytes - largest->bytes < missing_bytes ? largest : NULL;
}

static void forget_unseen_frees(struct memory *memory, struct account *account,
                                int64_t missing_bytes, int64_t spare_bytes)
{
    while (missing_bytes > 0) {
        if (account->search_credit < account->blocks.capacity) {
            forget_all(memory, account);
            return;
        }
        account->search_credit -= account->blocks.capacity;
        struct live_block *block = surely_freed(&account->blocks, missing_bytes, spare_bytes);
        if (!block) {
            forget_up_to(memory, account, missing_bytes);
            return;
        }
        missing_bytes -= remove_block(memory, account, block);
    }
}

/* ---- Totals ---- */

/* Leaves `room_bytes` of the total unexplained, for a new block. */
static void set_total(struct memory *memory, struct account *account, int64_t total_bytes,
                      int64_t room_bytes)
{
    struct device_state *device = &memory->devices[account->device];
    int64_t rise = total_bytes - account->total.now.bytes;
    if (account->unexplained_bytes + rise < room_bytes)
        forget_all(memory, account);
    account->unexplained_bytes += rise;
    device->total_bytes += rise;
    change(&device->unexplained, device, rise, 0);
    change(&account->total, device, rise, 0);
}

static bool apply_sample(struct memory *memory, struct account *account,
                         const struct memory_record *record)
{
    const struct device_state *device = &memory->devices[account->device];
    int64_t old_bytes = account->total.now.bytes, spare_bytes = account->unexplained_bytes;
    /* No sum can overflow, as none exceeds the device's total. */
    int64_t total_bytes = MIN(record->total_bytes, INT64_MAX - (device->total_bytes - old_bytes));
    int64_t added_bytes = record->kind == RECORD_ALLOCATION ? MIN(record->bytes, total_bytes) : 0;
    account->reported_bytes = record->total_bytes;
    account->search_credit += CREDIT_AN_EVENT;

    /* An allocation too ends the block that had its address. */
    int64_t freed_bytes = 0;
    if (record->kind != RECORD_TOTAL)
        freed_bytes =
            remove_block(memory, account, live_blocks_find(&account->blocks, record->address));
    if (record->kind == RECORD_FREE && !freed_bytes) {
        freed_bytes = MIN(record->bytes, spare_bytes);
        spare_bytes -= freed_bytes;
    }
    forget_unseen_frees(memory, account, old_bytes - freed_bytes - (total_bytes - added_bytes),
                        spare_bytes);
    set_total(memory, account, total_bytes, added_bytes);
    return !added_bytes || added_bytes < record->bytes || add_block(memory, account, record);
}

static void count_at_end(struct tally *tally, struct amount amount)
{
    tally->at[AT_END].bytes += amount.bytes;
    tally->at[AT_END].blocks += amount.blocks;
}

static void close_account(struct memory *memory, struct account *account)
{
    struct device_state *device = &memory->devices[account->device];
    int64_t *end_bytes = &device->result->bytes[AT_END];
    if (!account->is_superseded) {
        set_total(memory, account, MIN(account->total.now.bytes, INT64_MAX - *end_bytes), 0);
        *end_bytes += account->total.now.bytes;
        count_at_end(&account->total, account->total.now);
        count_at_end(&device->unexplained, (struct amount){account->unexplained_bytes, 0});
        for (size_t i = 0; i < account->blocks.capacity; i++) {
            const struct live_block *block = &account->blocks.slots[i];
            for (size_t j = 0; block->bytes && j < COUNT_OF(block->tallies); j++)
                count_at_end(&memory->holders[block->tallies[j]].tally,
                             (struct amount){block->bytes, 1});
        }
    }
    forget_all(memory, account);
    set_total(memory, account, 0, 0);
}

/* ---- The peak and the series ---- */

static const char *text_or_null(const struct memory *memory, uint32_t name)
{
    return name == NO_NAME ? NULL : memory->names.names[name].name;
}

static void note_peak(const struct memory *memory, const struct account *account,
                      const struct memory_record *record)
{
    struct device_state *device = &memory->devices[account->device];
    const struct process_state *process = &memory->processes[account->process];
    struct memory_context context = record->context;
    bool is_in_frame = record->time_ns <= process->frame.end_ns;
    uint32_t frame = is_in_frame ? process->frame.name : NO_NAME;
    /* A frame that never ended has no record, and no number. */
    if (!is_in_frame && context.span != NO_NAME &&
        text_has_suffix(memory->names.names[context.span].category, CATEGORY_FRAME_SUFFIX))
        frame = context.span;
    device->peak_number++;
    device->result->bytes[AT_PEAK] = device->total_bytes;
    device->result->peak_ns = record->time_ns;
    device->result->at_peak = (struct memory_activity){
        .pid = process->pid,
        .tid = record->tid,
        .process_name = text_or_null(memory, process->name),
        .frame = text_or_null(memory, frame),
        .frame_number = is_in_frame ? process->frame.number : -1,
        .span = context.span == frame ? NULL : text_or_null(memory, context.span),
        .layer = text_or_null(memory, context.layer),
        .pass = memory_pass_of(memory, context.layer),
        .operator_name = text_or_null(memory, context.operator_name),
    };
}

static bool add_point(const struct memory_report *report, struct device_state *device,
                      int64_t time_ns)
{
    struct memory_device *result = device->result;
    struct memory_point point = {time_ns, device->total_bytes, device->total_bytes};
    if (time_ns >= device->slice_end_ns) {
        if (!ARRAY_RESERVE(result->points, device->point_capacity, result->point_count + 1))
            return false;
        int64_t slice_ns = (report->to_ns - report->from_ns) / MEMORY_MAX_POINTS + 1;
        device->slice_end_ns = time_ns - (time_ns - report->from_ns) % slice_ns + slice_ns;
        result->points[result->point_count++] = point;
    }
    struct memory_point *last = &result->points[result->point_count - 1];
    if (point.most_bytes > last->most_bytes)
        *last = point;
    last->last_bytes = point.last_bytes;
    return true;
}

/* ---- The whole ---- */

static bool apply(struct memory *memory, struct account *account,
                  const struct memory_record *record)
{
    struct device_state *device = &memory->devices[account->device];
    struct memory_device *result = device->result;
    if (record->kind == RECORD_ACCOUNT_END) {
        close_account(memory, account);
        /* The series ends at what was left, not at the nothing that follows the trace. */
        return record->time_ns == memory->report.to_ns ||
               add_point(&memory->report, device, record->time_ns);
    }
    result->allocation_count += record->kind == RECORD_ALLOCATION;
    result->free_count += record->kind == RECORD_FREE;
    if (!apply_sample(memory, account, record))
        return false;
    if (!device->peak_number || device->total_bytes > result->bytes[AT_PEAK])
        note_peak(memory, account, record);
    return add_point(&memory->report, device, record->time_ns);
}

bool memory_replay(struct memory *memory)
{
    struct memory_order order = {.sorter = memory->sorter};
    for (const struct memory_record *next; (next = memory_order_peek(&order));) {
        struct account *account =
            next->kind == RECORD_FRAME ? NULL : &memory->accounts[next->account];
        int64_t now_ns = next->time_ns; /* also for an event that is taken ahead of its stamp */
        struct memory_record record =
            memory_order_take(&order, account ? account->reported_bytes : 0);
        record.time_ns = now_ns;
        if (!account)
            memory->processes[record.process].frame = record.frame;
        else if (!apply(memory, account, &record))
            return false;
    }
    return true;
}
