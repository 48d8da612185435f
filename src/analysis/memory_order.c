#include "analysis/memory_order.h"

enum {
    DOUBT_NS = 1000,   /* stamps further apart than this are believed */
    SEARCH_STEPS = 256 /* for one choice */
};

/* An event that may come before the earliest one, though its stamp says otherwise. */
struct rival {
    uint64_t before_bytes; /* these wrap, in a hostile file */
    uint64_t after_bytes;
    uint32_t earlier_on_thread; /* a bit for each rival that it must follow */
    unsigned place;
};

struct search {
    struct rival rivals[ORDER_WINDOW];
    unsigned count;
    unsigned steps_left;
};

static struct memory_record *record_at(struct memory_order *order, unsigned place)
{
    return &order->window[(order->first + place) % ORDER_WINDOW];
}

static bool has_block(const struct memory_record *record)
{
    return record->kind == RECORD_ALLOCATION || record->kind == RECORD_FREE;
}

const struct memory_record *memory_order_peek(struct memory_order *order)
{
    for (const struct memory_record *next;
         order->count < ORDER_WINDOW && (next = sorter_next(order->sorter));)
        *record_at(order, order->count++) = *next;
    return order->count ? record_at(order, 0) : NULL;
}

static bool may_be_rival(const struct memory_record *record, const struct memory_record *earliest)
{
    return has_block(record) && record->account == earliest->account;
}

/* How many records are within doubt of the earliest. 0 if none is another thread's rival. */
static unsigned count_doubtful(struct memory_order *order)
{
    const struct memory_record *earliest = record_at(order, 0);
    bool is_contested = false;
    unsigned count = 1;
    for (; count < order->count; count++) {
        const struct memory_record *record = record_at(order, count);
        if (record->time_ns - earliest->time_ns > DOUBT_NS)
            break;
        is_contested |= may_be_rival(record, earliest) && record->tid != earliest->tid;
    }
    return is_contested ? count : 0;
}

static void list_rivals(struct memory_order *order, unsigned doubtful, struct search *search)
{
    search->count = 0;
    for (unsigned place = 0; place < doubtful; place++) {
        const struct memory_record *record = record_at(order, place);
        if (!may_be_rival(record, record_at(order, 0)))
            continue;
        uint64_t after = (uint64_t)record->total_bytes, bytes = (uint64_t)record->bytes;
        struct rival rival = {record->kind == RECORD_FREE ? after + bytes : after - bytes, after, 0,
                              place};
        for (unsigned i = search->count; i-- > 0 && !rival.earlier_on_thread;)
            if (record_at(order, search->rivals[i].place)->tid == record->tid)
                rival.earlier_on_thread = (uint32_t)1 << i;
        search->rivals[search->count++] = rival;
    }
}

/* The length of the longest chain of totals from here. Equal sizes are common, so the first event
 * that fits may lead to a dead end. Of chains that are as long, the stamps' own order wins. */
static unsigned longest_chain(struct search *search, uint64_t total_bytes, uint32_t taken,
                              unsigned *first_place)
{
    unsigned longest = 0, most = search->count - (unsigned)__builtin_popcount(taken), unused;
    for (unsigned i = 0; i < search->count && longest < most && search->steps_left; i++) {
        const struct rival *rival = &search->rivals[i];
        uint32_t bit = (uint32_t)1 << i;
        if (taken & bit || rival->earlier_on_thread & ~taken || rival->before_bytes != total_bytes)
            continue;
        search->steps_left--;
        unsigned length = 1 + longest_chain(search, rival->after_bytes, taken | bit, &unused);
        if (length > longest) {
            longest = length;
            *first_place = rival->place;
        }
    }
    return longest;
}

struct memory_record memory_order_take(struct memory_order *order, int64_t total_bytes)
{
    unsigned place = 0, doubtful = has_block(record_at(order, 0)) ? count_doubtful(order) : 0;
    if (doubtful) {
        struct search search;
        search.steps_left = SEARCH_STEPS;
        list_rivals(order, doubtful, &search);
        longest_chain(&search, (uint64_t)total_bytes, 0, &place);
    }
    struct memory_record taken = *record_at(order, place);
    for (; place > 0; place--)
        *record_at(order, place) = *record_at(order, place - 1);
    order->first++;
    order->count--;
    return taken;
}
