#include "analysis/ranks/progress.h"

bool collective_needs_attention(const struct rank_set *set, const struct collective *collective)
{
    return !(collective->flags & COLLECTIVE_BLOCKS) &&
           text_has_prefix(rank_set_text(set, collective->name), "MPI_");
}

static int64_t left_at(const struct collective *collective)
{
    return collective->flags & COLLECTIVE_UNFINISHED ? INT64_MAX : collective->exit_ns;
}

static void find_in_meeting(const struct meeting *meeting, struct rank_set *set)
{
    int64_t last_ns = 0, last_but_one_ns = 0; /* of the exits */
    for (const struct part *part = meeting->parts; part < meeting->parts + meeting->part_count;
         part++) {
        int64_t left_ns = left_at(part_collective(set, *part));
        last_but_one_ns = MAX(last_but_one_ns, MIN(last_ns, left_ns));
        last_ns = MAX(last_ns, left_ns);
    }
    for (const struct part *part = meeting->parts; part < meeting->parts + meeting->part_count;
         part++) {
        struct collective *own = &set->processes[part->process].collectives[part->collective];
        int64_t others_left_ns = left_at(own) == last_ns ? last_but_one_ns : last_ns;
        if (own->idle.to_ns == own->exit_ns && own->idle.from_ns <= others_left_ns &&
            own->idle.from_ns > own->enter_ns && collective_needs_attention(set, own))
            own->away_ns = own->idle.from_ns - own->enter_ns;
    }
}

void find_absences(const struct matching *matching, struct rank_set *set)
{
    for (size_t i = 0; i < matching->meeting_count; i++)
        if (meeting_joins_ranks(matching, &matching->meetings[i]))
            find_in_meeting(&matching->meetings[i], set);
}
