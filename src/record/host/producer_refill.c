/* The rest of a thread's side of the journal: getting chunks, waiting for them, and doing without.
 */
#include <errno.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/os.h"
#include "record/chunk_pool.h"
#include "record/host/lock.h"
#include "record/host/producer.h"
#include "record/host/session.h"
#include "record/host/switches.h"

/* When the journal is full no span begins, so this is room for the ends of those that are open. */
enum { SMALL_RESERVE_BYTES = 32 * sizeof(struct record), LARGE_RESERVE_BYTES = 2 * KIB };

/* A thread may lose the race for freed chunks many times over, which is no stall. */
enum { TIMEOUTS_IN_A_CROWD = 30 };

/* The drain's count of recyclings when a wait last timed out, plus one. Until that count moves,
 * nobody waits again. */
static _Atomic uint64_t stalled_at;

static struct record *next_record(const struct producer *self)
{
    return (struct record *)(void *)((char *)self->chunk + self->offset);
}

static void publish(struct producer *self, size_t count)
{
    self->offset += (uint32_t)(count * sizeof(struct record));
    atomic_store_explicit(&self->chunk->committed, self->offset, memory_order_release);
}

static bool has_parents_chunk(const struct producer *self)
{
    return self->chunk && self->identity >> 32 != fork_generation();
}

void producer_count_drop(unsigned owners)
{
    if (!owners || !session_has_journal())
        return;
    struct journal *journal = session_journal();
    if (!journal)
        return;
    struct journal_header *header = journal->header;
    uint64_t now = ordered_ticks(header->uses_cpu_counter), none = 0;
    if (!atomic_load_explicit(&header->first_drop_ticks, memory_order_relaxed))
        atomic_compare_exchange_strong(&header->first_drop_ticks, &none, now);
    atomic_store_explicit(&header->last_drop_ticks, now, memory_order_relaxed);
    for (int owner = 0; owner < OWNERS; owner++)
        if (owners >> owner & 1)
            header->dropped[owner]++;
}

static void warn_of_full_journal(void)
{
    static atomic_bool has_warned;
    if (!has_warned && session_has_journal() && hot_page.is_ours &&
        !atomic_exchange(&has_warned, true))
        warn_plain(
            !session_is_settled()
                ? "the journal is full, and events are dropped and counted: "
                  "only a span or a new name can start the thread that writes them"
                : "the journal is full, as events come faster than the disk takes them: they are "
                  "dropped and counted until there is room. See buffer_size and on_full");
}

static bool holds_large(const struct producer *self, const struct journal *journal)
{
    return self->chunk && chunk_size_of(journal, self->chunk) == CHUNK_LARGE;
}

/* An idle thread keeps its chunk, so only so many may have large ones. */
static struct chunk *take_chunk(const struct producer *self, struct journal *journal)
{
    _Atomic int32_t *holders = &journal->header->large_chunk_holders;
    int32_t most = (int32_t)journal->chunk_capacity[CHUNK_LARGE] / 2;
    if (holds_large(self, journal))
        return chunk_pool_take(journal, CHUNK_LARGE);
    if (!self->chunk || *holders >= most)
        return chunk_pool_take(journal, CHUNK_SMALL);
    bool has_place = ++*holders <= most;
    struct chunk *chunk = has_place ? chunk_pool_take(journal, CHUNK_LARGE) : NULL;
    *holders -= !chunk;
    return has_place ? chunk : chunk_pool_take(journal, CHUNK_SMALL);
}

static struct chunk *wait_for_chunk(const struct producer *self, struct journal *journal,
                                    uint32_t recycled, bool *has_waited)
{
    struct journal_header *header = journal->header;
    if (stalled_at == (uint64_t)recycled + 1)
        return NULL;
    chunk_pool_demand_draining(journal);
    int64_t timeout_ns = session_full_timeout_ns(), stalled_ns = 0, total_ns = 0;
    while (stalled_ns < timeout_ns && total_ns / TIMEOUTS_IN_A_CROWD < timeout_ns) {
        int64_t waited_ns = futex_wait_slice(&header->recycled, recycled, timeout_ns - stalled_ns);
        uint32_t now_recycled = header->recycled;
        stalled_ns = now_recycled == recycled ? stalled_ns + waited_ns : 0;
        total_ns += waited_ns;
        recycled = now_recycled;
        *has_waited = true;
        struct chunk *chunk = take_chunk(self, journal);
        if (chunk)
            return chunk;
        chunk_pool_demand_draining(journal);
    }
    stalled_at = (uint64_t)recycled + 1;
    return NULL;
}

static void write_name(struct producer *self, struct record *record)
{
    size_t size = strlen(self->name);
    record->word = record_word(RECORD_THREAD_NAME, 0, size);
    memcpy(record + 1, self->name, size);
}

static void move_to(struct producer *self, struct journal *journal, struct chunk *chunk)
{
    struct chunk *old = self->chunk;
    enum chunk_size size = chunk_size_of(journal, chunk);
    if (old) {
        chunk->sequence = old->sequence + 1;
        chunk->tid = old->tid;
    } else {
        uint32_t number = 0;
        while (!number)
            number = ++journal->header->threads_made;
        self->identity = (uint64_t)fork_generation() << 32 | number;
        self->end_word = record_word(RECORD_END, 0, 0);
        self->uses_cpu_counter = journal->header->uses_cpu_counter;
        chunk->sequence = 0;
        chunk->tid = os_thread_id();
    }
    chunk->thread = (uint32_t)self->identity;
    /* Threads are often named after they start, so it is read again with every chunk. */
    if (self->name || prctl(PR_GET_NAME, chunk->kernel_name) != 0)
        chunk->kernel_name[0] = '\0';
    atomic_store_explicit(&chunk->has_foreign, false, memory_order_relaxed);
    atomic_store_explicit(&chunk->committed, sizeof *chunk, memory_order_relaxed);
    if (old)
        atomic_store_explicit(&old->state, CHUNK_SEALED, memory_order_release);
    atomic_store_explicit(&chunk->state, CHUNK_OPEN, memory_order_release);

    self->chunk = chunk;
    self->offset = sizeof *chunk;
    self->limit = journal->chunk_bytes[size] -
                  (size == CHUNK_SMALL ? SMALL_RESERVE_BYTES : LARGE_RESERVE_BYTES);
    if (!old && self->name) {
        write_name(self, next_record(self));
        next_record(self)->ticks = journal->header->anchors[0].ticks;
        publish(self, 1 + records_for_text(strlen(self->name)));
    }
}

static bool fits_in_reserve(const struct producer *self, const struct journal *journal,
                            size_t bytes)
{
    return self->chunk &&
           self->offset + bytes <= journal->chunk_bytes[chunk_size_of(journal, self->chunk)];
}

/* So that the time is not charged to whatever span the thread was in. */
static void record_wait(struct producer *self, const struct journal *journal, unsigned owners,
                        uint64_t start_ticks)
{
    if (!fits_in_reserve(self, journal, 2 * sizeof(struct record)))
        return;
    struct record *record = next_record(self);
    record[0] =
        (struct record){record_word(RECORD_BEGIN, owners, NAME_INDEX_JOURNAL_FULL), start_ticks};
    record[1] = (struct record){
        record_word(RECORD_WAIT_END, owners, self->end_word >> RECORD_PAYLOAD_SHIFT),
        ordered_ticks(self->uses_cpu_counter)};
    self->end_word += 1 << RECORD_PAYLOAD_SHIFT;
    publish(self, 2);
}

static bool refill(struct producer *self, size_t bytes, unsigned owners, bool is_end)
{
    struct journal *journal = session_journal();
    if (!journal)
        return false;
    uint32_t recycled = journal->header->recycled;
    struct chunk *chunk = take_chunk(self, journal);
    if (chunk) {
        move_to(self, journal, chunk);
        return true;
    }
    if (is_end && fits_in_reserve(self, journal, bytes))
        return true;
    bool has_waited = false;
    uint64_t start_ticks = ordered_ticks(journal->header->uses_cpu_counter);
    chunk = wait_for_chunk(self, journal, recycled, &has_waited);
    if (chunk)
        move_to(self, journal, chunk);
    if (has_waited)
        record_wait(self, journal, owners, start_ticks);
    return chunk != NULL;
}

/* Until there is a drain, every begin must take the slow path, for its chance to start one. */
static void leave(struct producer *self)
{
    bool may_be_fast =
        self->uses_cpu_counter && session_is_settled() && !self->is_in_custom_operator;
    uint32_t limit = may_be_fast ? self->limit : 0;
    atomic_signal_fence(memory_order_seq_cst);
    self->fast_limit = limit;
}

struct record *producer_reserve_unstamped(struct producer *self, size_t count, unsigned owners,
                                          bool is_end)
{
    if (producer_is_busy(self)) {
        producer_count_drop(owners);
        return NULL;
    }
    self->fast_limit = PRODUCER_BUSY;
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(has_parents_chunk(self))) {
        self->chunk = NULL;
        self->offset = sizeof(struct chunk);
        self->identity = self->limit = 0;
    }
    size_t bytes = count * sizeof(struct record);
    if (self->offset + bytes > self->limit) {
        int saved_errno = errno;
        bool has_room = refill(self, bytes, owners, is_end);
        errno = saved_errno;
        if (!has_room) {
            producer_count_drop(owners);
            warn_of_full_journal();
            leave(self);
            return NULL;
        }
    }
    struct record *record = next_record(self);
    record->ticks = 0;
    return record;
}

void producer_stamp(struct producer *self, struct record *record)
{
    record->ticks = ordered_ticks(self->uses_cpu_counter);
}

struct record *producer_reserve(struct producer *self, size_t count, unsigned owners, bool is_end)
{
    struct record *record = producer_reserve_unstamped(self, count, owners, is_end);
    if (record)
        producer_stamp(self, record);
    return record;
}

void producer_commit(struct producer *self, size_t count)
{
    publish(self, count);
    leave(self);
}

bool producer_knows(opscope_span span)
{
    unsigned kind = record_kind_of(span.opaque[0]);
    return span.opaque[0] & OWNER_BITS && (kind == RECORD_END || kind == RECORD_APART_END) &&
           span_identity(span) >> 32 == fork_generation() && hot_page.is_ours;
}

bool producer_owns(struct producer *self, opscope_span span)
{
    bool is_own = span_identity(span) == self->identity;
    if (!is_own)
        atomic_store_explicit(&self->chunk->has_foreign, true, memory_order_relaxed);
    return is_own;
}

void producer_set_name(const char *name)
{
    struct producer *self = producer_self();
    self->name = name;
    if (!name || !self->chunk || has_parents_chunk(self) || !hot_page.is_ours)
        return;
    size_t count = 1 + records_for_text(strlen(name));
    struct record *record = producer_reserve(self, count, 0, false);
    if (record) {
        write_name(self, record);
        producer_commit(self, count);
    }
}

/* The rest waits for the next record: fork() may be in a signal handler that has interrupted one.
 */
void producer_after_fork(void)
{
    struct producer *self = producer_self();
    if (!producer_is_busy(self))
        self->fast_limit = 0;
    memset(self->custom_operators, 0, sizeof self->custom_operators);
    stalled_at = 0;
}
