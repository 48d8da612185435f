#include "analysis/ranks/study.h"

#include <stdlib.h>

const struct part *study_earlier_part(const struct study *study, struct part part, uint32_t meeting)
{
    if (meeting == NO_MEETING)
        return NULL;
    const struct part *found = meeting_part_of(study->set, &study->matching.meetings[meeting],
                                               part_rank(study->set, part));
    return found && found->process == part.process && found->collective < part.collective ? found
                                                                                          : NULL;
}

int64_t step_at(const struct rank_process *process, int64_t time_ns)
{
    size_t low = 0, high = process->step_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (process->steps[middle].end_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < process->step_count && time_ns >= process->first_step_ns
               ? process->steps[low].number
               : NO_STEP;
}

struct meeting_label study_label(const struct study *study, struct part part)
{
    const struct collective *own = part_collective(study->set, part);
    return (struct meeting_label){
        rank_set_text(study->set, own->name), rank_set_text(study->set, own->group), own->sequence,
        step_at(&study->set->processes[part.process], own->enter_ns), own->tag};
}

int compare_keyed(const void *left, const void *right)
{
    const struct keyed *a = left, *b = right;
    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->index, b->index);
}

struct keyed sort_for_median(struct keyed *items, size_t count)
{
    qsort(items, count, sizeof *items, compare_keyed);
    return items[(count - 1) / 2];
}
