#include "analysis/ranks/numbering.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLED_PAIRS = 63 };

/* A collective, as the first process that had it saw it. */
struct slot {
    struct window time;
    int64_t id;
};

struct numbering {
    const struct rank_set *set;
    struct slot *slots; /* in order */
    struct slot *spare;
    size_t slot_count;
    struct ticket *tickets; /* of the process that is being laid along them */
    size_t ticket_count;
};

static struct window time_of(const struct numbering *numbering, size_t ticket, int64_t shift_ns)
{
    const struct collective *own = part_collective(numbering->set, numbering->tickets[ticket].part);
    int64_t enter_ns = MIN(own->enter_ns + shift_ns, EVENT_TIME_LIMIT_NS - 1);
    int64_t exit_ns = MIN(own->exit_ns + shift_ns, EVENT_TIME_LIMIT_NS - 1);
    return (struct window){MAX(enter_ns, 0), MAX(exit_ns, 0)};
}

static bool overlap(struct window a, struct window b)
{
    return a.from_ns <= b.to_ns && b.from_ns <= a.to_ns;
}

/* `next` overlaps `other` too, and is far more likely than `first` to be the same collective. */
static bool fits_better(struct window next, struct window first, struct window other)
{
    return overlap(next, other) &&
           imaxabs(next.to_ns - other.to_ns) < imaxabs(first.to_ns - other.to_ns) / 4;
}

/* Negative if the slot has no ticket, positive if the ticket has no slot, or else 0. */
static int compare_at(const struct numbering *numbering, size_t slot, size_t ticket,
                      int64_t shift_ns)
{
    if (slot == numbering->slot_count || ticket == numbering->ticket_count)
        return ticket == numbering->ticket_count ? -1 : 1;
    struct window theirs = numbering->slots[slot].time, own = time_of(numbering, ticket, shift_ns);
    if (!overlap(theirs, own))
        return COMPARE(theirs.to_ns, own.to_ns);
    bool has_slot = slot + 1 < numbering->slot_count;
    bool has_ticket = ticket + 1 < numbering->ticket_count;
    struct window their_next = has_slot ? numbering->slots[slot + 1].time : theirs;
    struct window own_next = has_ticket ? time_of(numbering, ticket + 1, shift_ns) : own;
    if (has_slot && has_ticket && overlap(their_next, own_next) && overlap(their_next, theirs) &&
        overlap(own_next, own))
        return 0; /* two are under way at once, and may end in any order */
    return fits_better(their_next, theirs, own) ? -1 : fits_better(own_next, own, theirs);
}

static size_t count_pairs(const struct numbering *numbering, int64_t shift_ns)
{
    size_t pairs = 0;
    for (size_t slot = 0, ticket = 0;
         slot < numbering->slot_count && ticket < numbering->ticket_count;) {
        int order = compare_at(numbering, slot, ticket, shift_ns);
        pairs += order == 0;
        slot += order <= 0;
        ticket += order >= 0;
    }
    return pairs;
}

static int compare_shifts(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* The usual distance between exits, if the two lists start together, or else end together. */
static int64_t shift_in_order(const struct numbering *numbering, bool from_end)
{
    size_t shared = MIN(numbering->slot_count, numbering->ticket_count);
    size_t count = MIN(shared, SAMPLED_PAIRS);
    size_t slot = from_end ? numbering->slot_count - shared : 0;
    size_t ticket = from_end ? numbering->ticket_count - shared : 0;
    int64_t shifts[SAMPLED_PAIRS];
    for (size_t i = 0; i < count; i++) {
        size_t at = i * shared / count;
        shifts[i] =
            numbering->slots[slot + at].time.to_ns - time_of(numbering, ticket + at, 0).to_ns;
    }
    qsort(shifts, count, sizeof *shifts, compare_shifts);
    return shifts[count / 2];
}

/* A shift must pair nearly all of them: any shift pairs some. */
static int64_t choose_shift(const struct numbering *numbering, bool shares_clock, size_t *pairs)
{
    size_t shared = MIN(numbering->slot_count, numbering->ticket_count);
    int64_t best_ns = 0;
    *pairs = count_pairs(numbering, 0);
    for (int from_end = 0; from_end < 2 && !shares_clock && *pairs < shared; from_end++) {
        int64_t shift_ns = shift_in_order(numbering, from_end);
        size_t count = count_pairs(numbering, shift_ns);
        if (count > *pairs && count >= shared - shared / 4) {
            best_ns = shift_ns;
            *pairs = count;
        }
    }
    return best_ns;
}

static void lay_along(struct numbering *numbering, bool shares_clock)
{
    size_t pairs, count = 0;
    int64_t shift_ns = choose_shift(numbering, shares_clock, &pairs);
    /* Drift may part a few pairs, and a root may leave before the others come. */
    const struct collective *first = part_collective(numbering->set, numbering->tickets->part);
    bool must_overlap = collective_needs_all(first) || first->kind == COLLECTIVE_OTHER;
    bool goes_by_order = numbering->slot_count == numbering->ticket_count &&
                         (!must_overlap || (!shares_clock && shift_ns));
    int64_t next_id = (int64_t)numbering->slot_count;
    for (size_t slot = 0, ticket = 0;
         slot < numbering->slot_count || ticket < numbering->ticket_count; count++) {
        int order = goes_by_order ? 0 : compare_at(numbering, slot, ticket, shift_ns);
        numbering->spare[count] =
            order <= 0 ? numbering->slots[slot++]
                       : (struct slot){time_of(numbering, ticket, shift_ns), next_id++};
        if (order >= 0)
            numbering->tickets[ticket++].sequence = numbering->spare[count].id;
    }
    struct slot *merged = numbering->spare;
    numbering->spare = numbering->slots;
    numbering->slots = merged;
    numbering->slot_count = count;
}

bool number_tickets(const struct rank_set *set, struct ticket *tickets, size_t count)
{
    struct numbering numbering = {.set = set,
                                  .slots = calloc(count, sizeof *numbering.slots),
                                  .spare = calloc(count, sizeof *numbering.spare)};
    bool ok = numbering.slots && numbering.spare;
    const struct rank_process *first = &set->processes[tickets->part.process];
    for (size_t start = 0, end = 0; ok && start < count; start = end) {
        const struct rank_process *process = &set->processes[tickets[start].part.process];
        while (end < count && tickets[end].part.process == tickets[start].part.process)
            end++;
        numbering.tickets = tickets + start;
        numbering.ticket_count = end - start;
        lay_along(&numbering, process->host == first->host && *rank_set_text(set, first->host));
    }
    for (size_t i = 0; ok && i < numbering.slot_count; i++)
        numbering.spare[numbering.slots[i].id].id = (int64_t)i;
    for (size_t i = 0; ok && i < count; i++)
        tickets[i].sequence = numbering.spare[tickets[i].sequence].id;
    free(numbering.slots);
    free(numbering.spare);
    return ok;
}
