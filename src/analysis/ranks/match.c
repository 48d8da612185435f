#include "analysis/ranks/match.h"

#include <stdlib.h>

#include "analysis/ranks/numbering.h"
#include "base/array.h"

struct matcher {
    struct matching *matching;
    size_t series_capacity;
    struct hash_index index;
    struct ticket *tickets;
    size_t ticket_count;
};

static struct series series_of(const struct collective *collective, uint32_t rank)
{
    struct series series = {collective->group, NO_PEER, NO_PEER, 0, COLLECTIVE_KINDS};
    bool is_message = collective_is_message(collective);
    if (is_message) {
        bool sends = collective->kind == COLLECTIVE_SEND;
        series.sender = sends ? (int32_t)rank : collective->peer;
        series.receiver = sends ? collective->peer : (int32_t)rank;
        series.tag = collective->tag;
    }
    /* With no peer it can meet nothing, and its number is one of several counts. */
    if (collective->sequence == NO_SEQUENCE || (is_message && collective->peer == NO_PEER))
        series.unnumbered_kind = is_message ? COLLECTIVE_SEND : collective->kind;
    return series;
}

static bool find_series(struct matcher *matcher, struct series series, uint32_t *number)
{
    struct matching *matching = matcher->matching;
    uint64_t hash = hash_text(0, (struct text){(const char *)&series, sizeof series});
    struct hash_search search = hash_search_for(hash);
    while (hash_index_next(&matcher->index, &search, number))
        if (memcmp(&matching->series[*number], &series, sizeof series) == 0)
            return true;
    *number = (uint32_t)matching->series_count;
    if (!ARRAY_RESERVE(matching->series, matcher->series_capacity, matching->series_count + 1))
        return false;
    matching->series[matching->series_count++] = series;
    return hash_index_add(&matcher->index, hash, *number);
}

/* Series are numbered as the sorted processes meet them, so not by the order of reading. */
static bool issue_tickets(struct matcher *matcher)
{
    const struct rank_set *set = matcher->matching->set;
    size_t total = 0;
    for (size_t i = 0; i < set->process_count; i++)
        total += set->processes[i].collective_count;
    if (total >= UINT32_MAX || !(matcher->tickets = calloc(total + 1, sizeof *matcher->tickets)))
        return false;
    for (uint32_t i = 0; i < set->process_count; i++) {
        const struct rank_process *process = &set->processes[i];
        for (uint32_t at = 0; at < process->collective_count; at++) {
            const struct collective *collective = &process->collectives[at];
            struct series series = series_of(collective, process->rank.number);
            struct ticket *ticket = &matcher->tickets[matcher->ticket_count++];
            *ticket =
                (struct ticket){series_is_numbered(&series) ? collective->sequence : 0, {i, at}, 0};
            if (!find_series(matcher, series, &ticket->series))
                return false;
        }
    }
    return true;
}

static int compare_tickets(const void *left, const void *right)
{
    const struct ticket *a = left, *b = right;
    int order = COMPARE(a->series, b->series);
    order = order ? order : COMPARE(a->sequence, b->sequence);
    order = order ? order : COMPARE(a->part.process, b->part.process);
    return order ? order : COMPARE(a->part.collective, b->part.collective);
}

static bool sort_tickets(struct matcher *matcher)
{
    const struct matching *matching = matcher->matching;
    struct ticket *tickets = matcher->tickets;
    qsort(tickets, matcher->ticket_count, sizeof *tickets, compare_tickets);
    for (size_t first = 0, end = 0; first < matcher->ticket_count; first = end) {
        while (end < matcher->ticket_count && tickets[end].series == tickets[first].series)
            end++;
        if (series_is_numbered(&matching->series[tickets[first].series]))
            continue;
        if (!number_tickets(matching->set, tickets + first, end - first))
            return false;
        qsort(tickets + first, end - first, sizeof *tickets, compare_tickets);
    }
    return true;
}

static bool are_together(const struct ticket *a, const struct ticket *b)
{
    return a->series == b->series && a->sequence == b->sequence;
}

/* A rank has one part in a meeting, unless it sends to itself. */
static bool is_repeated(const struct matching *matching, const struct ticket *ticket)
{
    if (series_is_solitary(&matching->series[ticket->series]))
        return matching->meetings[matching->meeting_count - 1].part_count > 1;
    return part_rank(matching->set, ticket[-1].part) == part_rank(matching->set, ticket->part);
}

static bool form_meetings(struct matcher *matcher)
{
    struct matching *matching = matcher->matching;
    const struct ticket *tickets = matcher->tickets;
    size_t count = 1;
    for (size_t i = 1; i < matcher->ticket_count; i++)
        count += !are_together(&tickets[i - 1], &tickets[i]);
    matching->meetings = calloc(count, sizeof *matching->meetings);
    matching->parts = calloc(matcher->ticket_count + 1, sizeof *matching->parts);
    if (!matching->meetings || !matching->parts)
        return false;
    for (size_t i = 0; i < matcher->ticket_count; i++) {
        const struct ticket *ticket = &tickets[i];
        if (!i || !are_together(ticket - 1, ticket)) {
            matching->meetings[matching->meeting_count++] =
                (struct meeting){ticket->series, 0, matching->parts + matching->part_count};
        } else if (is_repeated(matching, ticket)) {
            matching->repeated_count++;
            continue;
        }
        matching->parts[matching->part_count++] = ticket->part;
        matching->meetings[matching->meeting_count - 1].part_count++;
    }
    return true;
}

bool matching_make(struct matching *matching, struct rank_set *set)
{
    rank_set_sort(set);
    *matching = (struct matching){.set = set};
    struct matcher matcher = {.matching = matching};
    bool ok = issue_tickets(&matcher) && sort_tickets(&matcher) && form_meetings(&matcher);
    hash_index_free(&matcher.index);
    free(matcher.tickets);
    return ok;
}

void matching_free(struct matching *matching)
{
    free(matching->series);
    free(matching->meetings);
    free(matching->parts);
}

const struct part *meeting_part_of(const struct rank_set *set, const struct meeting *meeting,
                                   uint32_t rank)
{
    for (size_t low = 0, high = meeting->part_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        uint32_t found = part_rank(set, meeting->parts[middle]);
        if (found == rank)
            return &meeting->parts[middle];
        if (found < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* One that could have left without the last arrival, or without its root, waited for that only if
 * it was still there. */
const struct part *meeting_awaited_by(const struct rank_set *set, const struct meeting *meeting,
                                      const struct part *last, const struct collective *own)
{
    if (collective_needs_all(own) || own->kind == COLLECTIVE_RECEIVE ||
        own->exit_ns >= collective_arrival_ns(part_collective(set, *last)))
        return last;
    const struct part *root = own->peer == NO_PEER || collective_is_message(own)
                                  ? NULL
                                  : meeting_part_of(set, meeting, (uint32_t)own->peer);
    bool needs_root = own->kind == COLLECTIVE_BROADCAST || own->kind == COLLECTIVE_SCATTER;
    return root && (needs_root ||
                    own->exit_ns >= collective_arrival_ns(part_collective(set, *root)))
               ? root
               : NULL;
}
