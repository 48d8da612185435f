/* Numbers for collectives that were recorded without, such as most of torch.profiler's.
 *
 * Counting them is not enough: ranks start recording at different moments, and a file may lack
 * some. But the parts of one collective overlap, and end together. So each process's list is laid
 * along those before it, shifted by as much as its host's clock seems to be off. */
#pragma once

#include "analysis/ranks/match.h"

struct ticket {
    int64_t sequence;
    struct part part;
    uint32_t series;
};

/* The tickets are one series', by process and then by entry. False if there is no memory. */
bool number_tickets(const struct rank_set *set, struct ticket *tickets, size_t count);
