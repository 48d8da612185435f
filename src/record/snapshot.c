#include "record/snapshot.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/os.h"
#include "record/chunk_pool.h"

/* How far another core's counter may be ahead of ours. */
enum { HORIZON_MARGIN_TICKS = 1 << 20 };

void snapshot_init(struct snapshot *snapshot, struct journal *journal, bool is_live)
{
    *snapshot = (struct snapshot){.journal = journal, .is_live = is_live};
    name_table_init(&snapshot->names);
    tick_clock_init(&snapshot->clock, journal->header->anchors[0], journal->header->anchors[1]);
    snapshot->clock.is_stopped = !is_live;
    snapshot->is_damaged = !is_live && journal->header->is_partly_private;
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->thread_count; i++)
        free(snapshot->threads[i].name);
    free(snapshot->threads);
    free(snapshot->views);
    name_table_free(&snapshot->names);
}

static bool read_name_entries(struct snapshot *snapshot, uint32_t size)
{
    const char *names = journal_at(snapshot->journal, JOURNAL_NAMES_AT);
    while (snapshot->names_read_bytes < size) {
        struct name_entry entry;
        uint32_t left = size - snapshot->names_read_bytes;
        const char *at = names + snapshot->names_read_bytes;
        memcpy(&entry, at, MIN(left, sizeof entry));
        if (left < sizeof entry || name_entry_bytes(&entry) > left) {
            snapshot->is_damaged = true;
            snapshot->names_read_bytes = size;
            break;
        }
        struct name_key key = {.category = {at + sizeof entry, entry.category_size},
                               .symbolic = entry.is_symbolic};
        key.name = (struct text){key.category.data + key.category.size, entry.name_size};
        key.device = (struct text){key.name.data + key.name.size, entry.device_size};
        if (name_table_append(&snapshot->names, key) == NO_NAME)
            return false;
        snapshot->names_read_bytes += (uint32_t)name_entry_bytes(&entry);
    }
    return true;
}

bool snapshot_read_names(struct snapshot *snapshot)
{
    struct journal *journal = snapshot->journal;
    uint32_t size = atomic_load_explicit(&journal->header->names_size, memory_order_acquire);
    if (size > JOURNAL_NAMES_BYTES ||
        (!snapshot->is_live && !journal_is_readable(journal, JOURNAL_NAMES_AT, size))) {
        snapshot->is_damaged = true;
        size = 0;
    }
    if (!read_name_entries(snapshot, size))
        return false;
    /* Whatever is missing, there must be a name to fall back on. */
    struct name_key folded = {text_of(CATEGORY_PROFILER), text_of(NAME_FOLDED), text_of(""), false};
    while (snapshot->names.count <= NAME_INDEX_FOLDED)
        if (name_table_append(&snapshot->names, folded) == NO_NAME)
            return false;
    return true;
}

static bool view_chunk(struct snapshot *snapshot, enum chunk_size size, uint32_t index)
{
    struct journal *journal = snapshot->journal;
    size_t offset = journal_chunk_offset(journal, size, index);
    if (!snapshot->is_live && !journal_is_readable(journal, offset, journal->chunk_bytes[size])) {
        snapshot->is_damaged = true;
        return true;
    }
    struct chunk *chunk = (struct chunk *)(void *)journal_at(journal, offset);
    /* The state is read first, so a sealed chunk's length is its last. Both loads pair with the
     * producer's release stores. */
    uint32_t state = atomic_load_explicit(&chunk->state, memory_order_acquire);
    if (state == CHUNK_FREE)
        return true;
    uint32_t committed = atomic_load_explicit(&chunk->committed, memory_order_acquire);
    if (committed < sizeof *chunk || committed > journal->chunk_bytes[size] ||
        committed % sizeof(struct record) || !chunk->thread) {
        snapshot->is_damaged = true;
        return true;
    }
    if (!ARRAY_RESERVE(snapshot->views, snapshot->view_capacity, snapshot->view_count + 1))
        return false;
    snapshot->views[snapshot->view_count++] =
        (struct chunk_view){chunk,
                            chunk->thread,
                            chunk->sequence,
                            committed,
                            state == CHUNK_SEALED,
                            atomic_load_explicit(&chunk->has_foreign, memory_order_relaxed)};
    return true;
}

static bool view_pool(struct snapshot *snapshot, enum chunk_size size)
{
    struct chunk_pool *pool = &snapshot->journal->header->pools[size];
    uint32_t claimed = atomic_load(&pool->claimed);
    claimed = MIN(claimed, snapshot->journal->chunk_capacity[size]);
    for (uint32_t index = 0; index < claimed; index++)
        if (atomic_load(&pool->ready[index / 64]) >> index % 64 & 1 &&
            !view_chunk(snapshot, size, index))
            return false;
    return true;
}

/* Sequences are compared by their difference, so that they may wrap. */
static int32_t sequence_distance(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b);
}

static int compare_views(const void *left, const void *right)
{
    const struct chunk_view *a = left, *b = right;
    if (a->thread != b->thread)
        return COMPARE(a->thread, b->thread);
    return COMPARE(sequence_distance(a->sequence, b->sequence), 0);
}

static size_t thread_position(const struct snapshot *snapshot, uint32_t id)
{
    size_t low = 0, high = snapshot->thread_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (snapshot->threads[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct journal_thread *snapshot_find_thread(const struct snapshot *snapshot, uint32_t id)
{
    size_t at = thread_position(snapshot, id);
    return at < snapshot->thread_count && snapshot->threads[at].id == id ? &snapshot->threads[at]
                                                                         : NULL;
}

struct journal_thread *snapshot_add_thread(struct snapshot *snapshot, uint32_t id, int32_t tid)
{
    if (snapshot_find_thread(snapshot, id) ||
        !ARRAY_RESERVE(snapshot->threads, snapshot->thread_capacity, snapshot->thread_count + 1))
        return NULL;
    size_t at = thread_position(snapshot, id);
    struct journal_thread *thread = &snapshot->threads[at];
    memmove(thread + 1, thread, (snapshot->thread_count++ - at) * sizeof *thread);
    *thread = (struct journal_thread){.id = id, .tid = tid, .offset = sizeof(struct chunk)};
    return thread;
}

/* Gives a thread the unbroken run of chunks that starts at its cursor. */
static void assign_views(struct snapshot *snapshot, struct journal_thread *thread,
                         struct chunk_view *view, struct chunk_view *end)
{
    while (view < end && sequence_distance(view->sequence, thread->sequence) < 0)
        view++;
    thread->view = thread->views_end = view;
    for (uint32_t wanted = thread->sequence; view < end && view->sequence == wanted; wanted++) {
        thread->views_end = ++view;
        if (!view[-1].is_sealed)
            break;
    }
    /* A live thread may have moved on while we looked. A dead one cannot have. */
    snapshot->is_damaged |= !snapshot->is_live && view < end;
}

static bool assign_all_views(struct snapshot *snapshot)
{
    struct chunk_view *views = snapshot->views;
    if (snapshot->view_count)
        qsort(views, snapshot->view_count, sizeof *views, compare_views);
    for (size_t first = 0, end = 0; first < snapshot->view_count; first = end) {
        while (end < snapshot->view_count && views[end].thread == views[first].thread)
            end++;
        struct journal_thread *thread = snapshot_find_thread(snapshot, views[first].thread);
        if (!thread)
            thread = snapshot_add_thread(snapshot, views[first].thread, views[first].chunk->tid);
        if (!thread)
            return false;
        assign_views(snapshot, thread, views + first, views + end);
    }
    return true;
}

static void forget_views(struct snapshot *snapshot)
{
    snapshot->view_count = 0;
    for (size_t i = 0; i < snapshot->thread_count; i++)
        snapshot->threads[i].view = snapshot->threads[i].views_end = NULL;
}

/* Later than every stamp taken so far, even where the counter is coarse. */
static uint64_t next_tick(bool use_cpu_counter)
{
    uint64_t now = ordered_ticks(use_cpu_counter), next = now;
    for (unsigned spins = 0; next == now && spins < 1 << 20; spins++)
        next = ordered_ticks(use_cpu_counter);
    cpu_counter_fence();
    return next;
}

bool snapshot_take(struct snapshot *snapshot)
{
    struct journal_header *header = snapshot->journal->header;
    forget_views(snapshot);
    snapshot->cutoff_ticks = snapshot->horizon_ticks = UINT64_MAX;
    if (snapshot->is_live) {
        header->backlog_bytes = 0;
        snapshot->cutoff_ticks = next_tick(header->uses_cpu_counter);
    }
    bool ok = view_pool(snapshot, CHUNK_SMALL) && view_pool(snapshot, CHUNK_LARGE) &&
              assign_all_views(snapshot) && snapshot_read_names(snapshot);
    if (snapshot->is_live) {
        struct anchor now = anchor_take(header->uses_cpu_counter, header->epoch_offset_ns);
        tick_clock_advance(&snapshot->clock, now);
        snapshot->horizon_ticks = MAX(now.ticks, snapshot->cutoff_ticks) + HORIZON_MARGIN_TICKS;
    }
    if (!ok)
        forget_views(snapshot);
    return ok;
}

static bool is_read_to_end(const struct journal_thread *thread)
{
    const struct chunk *chunk = thread->view->chunk;
    return atomic_load_explicit(&chunk->state, memory_order_acquire) == CHUNK_OPEN &&
           atomic_load_explicit(&chunk->committed, memory_order_acquire) == thread->offset;
}

/* Asking the kernel, rather than hooking a thread's exit, needs nothing of the thread: it may
 * record from its very last destructor, or make its first event in a signal handler. */
void snapshot_notice_exits(struct snapshot *snapshot)
{
    for (size_t i = 0; snapshot->is_live && i < snapshot->thread_count; i++) {
        struct journal_thread *thread = &snapshot->threads[i];
        if (thread->view == thread->views_end || !is_read_to_end(thread) ||
            os_thread_exists(thread->tid) || !is_read_to_end(thread))
            continue;
        if (chunk_size_of(snapshot->journal, thread->view->chunk) == CHUNK_LARGE)
            snapshot->journal->header->large_chunk_holders--;
        thread->has_exited = true;
        thread->sequence++;
        thread->view = thread->views_end;
    }
}

void snapshot_recycle(struct snapshot *snapshot)
{
    bool has_freed = false;
    for (size_t i = 0; i < snapshot->view_count; i++) {
        const struct chunk_view *view = &snapshot->views[i];
        const struct journal_thread *thread = snapshot_find_thread(snapshot, view->thread);
        if (sequence_distance(view->sequence, thread->sequence) < 0) {
            chunk_pool_give_back(snapshot->journal, view->chunk);
            has_freed = true;
        }
    }
    forget_views(snapshot);
    if (has_freed)
        futex_signal(&snapshot->journal->header->recycled);

    size_t kept = 0;
    for (size_t i = 0; i < snapshot->thread_count; i++) {
        struct journal_thread *thread = &snapshot->threads[i];
        if (thread->has_exited && !thread->tracks[OWNER_PROGRAM] && !thread->tracks[OWNER_RUN])
            free(thread->name);
        else
            snapshot->threads[kept++] = *thread;
    }
    snapshot->thread_count = kept;
}
