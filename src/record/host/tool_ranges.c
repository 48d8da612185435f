#include "record/host/tool_ranges.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/os.h"
#include "record/host/producer.h"
#include "record/host/tool_names.h"

enum { MAX_RANGES = 1 << SPAN_RANGE_BITS };

/* Masks have a bit for each tool. */
struct range {
    _Alignas(64) _Atomic uint64_t span_word; /* word_of() its span, until that ends */
    _Atomic uint32_t next;                   /* plus one: in the free list, or of those put off */
    _Atomic uint32_t holders;                /* the span, and the stack while it is on one */
    _Atomic uint32_t generation;
    struct range *below; /* on its thread's stack; that thread's alone */

    struct lock lock; /* guards the rest, and is held while the tools are told */
    struct tool_name *name;
    struct tool_thread *thread; /* whose stack it is on, or NULL */
    uint64_t tokens[TOOLS];
    uint32_t color;
    uint8_t open;
    uint8_t bound;   /* of those, the ones that only its thread may end */
    uint8_t stacked; /* of those, the ones that must end in order */
    _Atomic bool has_ended;
};

static struct range *ranges;
static _Atomic uint32_t ranges_used;
static _Atomic uint64_t free_list; /* the first plus one, below a count of changes */
static _Atomic uint32_t put_off;   /* the first plus one, of spans that ended in a signal handler */
static _Atomic uint32_t foreign_ends;
static _Atomic bool is_closing;
static pthread_key_t exit_key;

static uint32_t number_of(const struct range *range)
{
    return (uint32_t)(range - ranges);
}

static uint64_t next_change(uint64_t list)
{
    return (list | UINT32_MAX) + 1;
}

static struct range *take(void)
{
    for (uint64_t list = free_list; (uint32_t)list;) {
        struct range *range = &ranges[(uint32_t)list - 1];
        if (atomic_compare_exchange_weak(&free_list, &list, next_change(list) | range->next))
            return range;
    }
    for (uint32_t used = ranges_used; used < MAX_RANGES;)
        if (atomic_compare_exchange_weak(&ranges_used, &used, used + 1))
            return &ranges[used];
    static atomic_bool has_warned;
    if (!atomic_exchange(&has_warned, true))
        warn("%d spans are open, so VTune and Nsight see no more until some end", MAX_RANGES);
    return NULL;
}

static void let_go(struct range *range)
{
    if (--range->holders)
        return;
    uint64_t list = free_list;
    do
        atomic_store_explicit(&range->next, (uint32_t)list, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&free_list, &list,
                                         next_change(list) | (number_of(range) + 1)));
}

/* These two need the range's lock. */
static void open_in(struct range *range, unsigned tools)
{
    for (int tool = 0; tool < TOOLS; tool++)
        if (tools >> tool & 1)
            range->tokens[tool] = bridges[tool]->begin(range->name->described[USE_RANGE][tool],
                                                       !(range->bound >> tool & 1), range->color);
    range->open |= tools;
}

static void close_in(struct range *range, unsigned tools)
{
    for (int tool = TOOLS; tool-- > 0;)
        if (tools >> tool & 1)
            bridges[tool]->end(range->name->described[USE_RANGE][tool], !(range->bound >> tool & 1),
                               range->tokens[tool]);
    range->open &= ~tools;
}

/* Ends these bound parts of the range at `*link`, and goes on with loose ones if its span does.
 * It leaves the stack with the last of them. Returns the link to the range below. */
static struct range **unbind(struct range **link, unsigned tools, bool goes_on)
{
    struct range *range = *link;
    if (!tools || !lock_acquire(&range->lock))
        return &range->below;
    close_in(range, tools);
    range->bound &= ~tools;
    range->stacked &= ~tools;
    if (goes_on && !range->has_ended) {
        range->name->is_unruly = true;
        open_in(range, tools);
    }
    bool stays = range->bound != 0;
    if (!stays)
        range->thread = NULL;
    lock_release(&range->lock);
    if (stays)
        return &range->below;
    *link = range->below;
    let_go(range);
    return link;
}

/* For a range on the calling thread's stack. Only that thread changes `bound` and `stacked`. */
static void take_off_stack(struct tool_thread *thread, struct range *range)
{
    struct range **link = &thread->innermost;
    while (*link != range) {
        unsigned crossed = (*link)->stacked & range->stacked;
        if (crossed && !(*link)->has_ended)
            range->name->is_unruly = true;
        link = unbind(link, crossed, true);
    }
    unbind(link, range->bound, false);
}

static void close_loose(struct range *range)
{
    close_in(range, range->open & ~range->bound);
}

static void finish(struct tool_thread *thread, struct range *range)
{
    if (!lock_acquire(&range->lock))
        return;
    close_loose(range);
    range->has_ended = true;
    const struct tool_thread *home = range->thread;
    lock_release(&range->lock);
    if (home == thread) {
        take_off_stack(thread, range);
    } else if (home) {
        range->name->is_unruly = true;
        foreign_ends++;
    }
    let_go(range);
}

static void empty_stack(struct tool_thread *thread, bool goes_on)
{
    for (struct range **link = &thread->innermost; *link;)
        link = unbind(link, (*link)->bound, goes_on);
}

void tool_ranges_catch_up(void)
{
    struct tool_thread *thread = &producer_self()->tools;
    if (is_closing)
        empty_stack(thread, false);
    for (uint32_t next = put_off ? atomic_exchange(&put_off, 0) : 0; next;) {
        struct range *range = &ranges[next - 1];
        next = range->next;
        finish(thread, range);
    }
    uint32_t ends = foreign_ends;
    if (ends == thread->foreign_ends_seen)
        return;
    thread->foreign_ends_seen = ends;
    for (struct range *range = thread->innermost, *below; range; range = below) {
        below = range->below;
        if (range->has_ended)
            take_off_stack(thread, range);
    }
}

/* It lets the other destructors go first, which may end spans. So may another thread, later. */
static void on_thread_exit(void *own)
{
    struct tool_thread *thread = own;
    struct tool_call call;
    thread->has_exit_hook = !thread->is_exiting && pthread_setspecific(exit_key, thread) == 0;
    thread->is_exiting = true;
    if (!thread->has_exit_hook && thread->innermost && tool_call_enter(&call)) {
        empty_stack(thread, true);
        tool_call_leave(&call);
    }
}

bool tool_ranges_init(void)
{
    ranges = mmap(NULL, MAX_RANGES * sizeof *ranges, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (ranges != MAP_FAILED && pthread_key_create(&exit_key, on_thread_exit) == 0)
        return true;
    warn("VTune and Nsight will see nothing of opscope's: out of memory");
    return false;
}

static void open_first(struct tool_thread *thread, struct range *range)
{
    unsigned tools = 0;
    bool may_bind = !range->name->is_unruly && thread->has_exit_hook;
    for (int tool = 0; tool < TOOLS; tool++) {
        if (!range->name->described[USE_RANGE][tool])
            continue;
        enum opscope_bridge_binding binding =
            may_bind ? bridges[tool]->bindings[range->name->range_kind] : OPSCOPE_BRIDGE_LOOSE;
        tools |= 1U << tool;
        range->bound |= (binding != OPSCOPE_BRIDGE_LOOSE) << tool;
        range->stacked |= (binding == OPSCOPE_BRIDGE_STACKED) << tool;
    }
    range->thread = range->bound ? thread : NULL;
    atomic_store_explicit(&range->holders, range->bound ? 2 : 1, memory_order_relaxed);
    if (range->bound) {
        range->below = thread->innermost;
        thread->innermost = range;
    }
    open_in(range, tools);
}

struct range *tool_range_begin(opscope_name name, uint32_t color)
{
    struct tool_call call;
    if (fork_generation() >= SPAN_SHOWN_GENERATIONS || !tool_call_enter(&call))
        return NULL;
    struct tool_thread *thread = &producer_self()->tools;
    if (!thread->has_exit_hook && !thread->is_exiting)
        thread->has_exit_hook = pthread_setspecific(exit_key, thread) == 0;
    struct tool_name *known = is_closing ? NULL : tool_name_describe(name, USE_RANGE);
    struct range *range = known ? take() : NULL;
    if (range && !lock_acquire(&range->lock))
        range = NULL;
    if (range) {
        range->name = known;
        range->color = color;
        atomic_store_explicit(&range->generation, fork_generation(), memory_order_relaxed);
        atomic_store_explicit(&range->has_ended, false, memory_order_relaxed);
        open_first(thread, range);
        lock_release(&range->lock);
    }
    tool_call_leave(&call);
    return range;
}

/* The same for every kind of end that the span may be given. */
static uint64_t word_of(opscope_span span)
{
    return record_word(RECORD_END, span.opaque[0] & OWNER_BITS,
                       span.opaque[0] >> RECORD_PAYLOAD_SHIFT);
}

/* A span that is not recorded has no owners. It still has a thread and a rising serial, by which
 * custom operators know theirs. */
opscope_span tool_range_attach(struct range *range, opscope_span recorded)
{
    opscope_span span = recorded;
    if (!span.opaque[0]) {
        struct tool_thread *thread = &producer_self()->tools;
        thread->tid = thread->tid ? thread->tid : os_thread_id();
        span.opaque[0] = record_word(RECORD_END, 0, thread->unrecorded_spans++);
        span.opaque[1] = (uint64_t)fork_generation() << 32 | (uint32_t)thread->tid;
    }
    span.opaque[1] |= SPAN_IS_SHOWN | (uint64_t)number_of(range) << SPAN_RANGE_SHIFT;
    atomic_store_explicit(&range->span_word, word_of(span), memory_order_release);
    return span;
}

void tool_range_end(opscope_span span)
{
    uint32_t number = span.opaque[1] >> SPAN_RANGE_SHIFT & (MAX_RANGES - 1);
    uint64_t word = word_of(span);
    if (number >= ranges_used ||
        !atomic_compare_exchange_strong(&ranges[number].span_word, &word, 0))
        return;
    struct tool_call call;
    if (tool_call_enter(&call)) {
        finish(&producer_self()->tools, &ranges[number]);
        tool_call_leave(&call);
        return;
    }
    uint32_t first = put_off;
    do
        ranges[number].next = first;
    while (!atomic_compare_exchange_weak(&put_off, &first, number + 1));
}

void tool_ranges_start_closing(void)
{
    is_closing = true;
    empty_stack(&producer_self()->tools, false);
}

static bool is_on_a_stack(struct range *range)
{
    if (range->generation != fork_generation() || !lock_acquire(&range->lock))
        return false;
    bool is_on_one = range->thread != NULL;
    lock_release(&range->lock);
    return is_on_one;
}

void tool_ranges_await_threads(int64_t deadline_ns)
{
    for (struct range *range = ranges + ranges_used; range-- > ranges;)
        while (monotonic_ns() < deadline_ns && is_on_a_stack(range))
            sleep_ns(NS_PER_MS);
}

void tool_ranges_close(void)
{
    for (struct range *range = ranges + ranges_used; range-- > ranges;)
        if (range->generation == fork_generation() && lock_acquire(&range->lock)) {
            close_loose(range);
            lock_release(&range->lock);
        }
}

/* What was open is the parent's to end. Those ranges are never used again here. */
void tool_ranges_after_fork(void)
{
    struct tool_thread *thread = &producer_self()->tools;
    if (!thread->is_calling) /* else a signal handler has forked, and the stack is in use */
        thread->innermost = NULL;
    thread->tid = 0;
    put_off = 0;
}
