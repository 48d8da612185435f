/* How long each rank waited in each meeting, whose fault that was, and how late each was.
 *
 * A rank may be late because it worked longer than the others since they were last in step, or
 * because it was kept waiting elsewhere meanwhile. The second is passed on to whoever kept it, so
 * meetings are taken in the order of their last arrivals. */
#include <stdlib.h>

#include "analysis/ranks/progress.h"
#include "analysis/ranks/study.h"
#include "analysis/saturate.h"

enum { MAX_LOOK_BACK = 256, UNKNOWN_WORK = -1 };

static void set_work_clock(const struct rank_process *process, struct arrival *arrivals,
                           struct keyed *by_idleness)
{
    size_t count = process->collective_count, next = 0;
    for (uint32_t i = 0; i < count; i++)
        by_idleness[i] = (struct keyed){process->collectives[i].idle.from_ns, i};
    qsort(by_idleness, count, sizeof *by_idleness, compare_keyed);
    int64_t idle_ns = 0, idle_until_ns = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t now_ns = process->collectives[i].enter_ns;
        for (; next < count && by_idleness[next].key < now_ns; next++) {
            struct window idle = process->collectives[by_idleness[next].index].idle;
            idle_ns += MAX(idle.to_ns - MAX(idle.from_ns, idle_until_ns), 0);
            idle_until_ns = MAX(idle_until_ns, idle.to_ns);
        }
        arrivals[i].worked_ns = collective_arrival_ns(&process->collectives[i]) -
                                (idle_ns - MAX(idle_until_ns - now_ns, 0));
    }
}

/* ---- One meeting ---- */

struct scene {
    struct study *study;
    const struct meeting *meeting;
    uint32_t since;
    struct part first;
    struct part last;
};

/* Its waits since it was last in step with the others, and the origin of the longest. */
struct hindrance {
    int64_t ns;
    struct part origin;
};

static const struct collective *own_of(const struct scene *scene, struct part part)
{
    return part_collective(scene->study->set, part);
}

static int64_t arrived_at(const struct scene *scene, struct part part)
{
    return collective_arrival_ns(own_of(scene, part));
}

static struct scene scene_of(struct study *study, const struct meeting *meeting)
{
    struct scene scene = {study, meeting, NO_MEETING, meeting->parts[0], meeting->parts[0]};
    for (size_t i = 1; i < meeting->part_count; i++) {
        int64_t arrived_ns = arrived_at(&scene, meeting->parts[i]);
        if (arrived_ns < arrived_at(&scene, scene.first))
            scene.first = meeting->parts[i];
        if (arrived_ns > arrived_at(&scene, scene.last))
            scene.last = meeting->parts[i];
    }
    return scene;
}

static bool was_held_up(const struct collective *own)
{
    return own->idle.to_ns - own->idle.from_ns >= (own->exit_ns - collective_arrival_ns(own)) / 2;
}

/* One that runs beside the work, as a bucket of gradients does, brings nobody into step. */
static bool brought_into_step(const struct scene *scene, uint32_t meeting)
{
    const struct part *of_first = study_earlier_part(scene->study, scene->first, meeting);
    const struct part *of_last = study_earlier_part(scene->study, scene->last, meeting);
    if (!of_first || !of_last)
        return false;
    const struct collective *own = own_of(scene, *of_last);
    return (collective_needs_all(own) || own->kind == COLLECTIVE_OTHER) &&
           (was_held_up(own) || was_held_up(own_of(scene, *of_first))) &&
           own->idle.to_ns <= own_of(scene, scene->last)->enter_ns &&
           own_of(scene, *of_first)->idle.to_ns <= own_of(scene, scene->first)->enter_ns;
}

static uint32_t find_since(const struct scene *scene, uint32_t number)
{
    const struct meeting *meetings = scene->study->matching.meetings;
    uint32_t reach = collective_is_message(own_of(scene, scene->last)) ? 1 : MAX_LOOK_BACK,
             back = 1;
    for (; back <= MIN(reach, number) && meetings[number - back].series == meetings[number].series;
         back++)
        if (brought_into_step(scene, number - back))
            return number - back;
    return back > 1 ? number - 1 : NO_MEETING;
}

static int64_t work_since(const struct scene *scene, struct part part)
{
    const struct part *earlier = study_earlier_part(scene->study, part, scene->since);
    return earlier ? arrival_of(scene->study, part)->worked_ns -
                         arrival_of(scene->study, *earlier)->worked_ns
                   : UNKNOWN_WORK;
}

static struct hindrance hindrance_of(const struct scene *scene, struct part part)
{
    const struct part *earlier = study_earlier_part(scene->study, part, scene->since);
    uint32_t reach = part.collective - (earlier ? earlier->collective + 1 : 0);
    const struct collective *own = own_of(scene, part);
    struct hindrance hindrance = {0, part};
    int64_t longest_ns = 0;
    /* A receive is often posted before a send, and awaited after it: look one round further. */
    const struct collective *start = earlier ? own_of(scene, *earlier) : own;
    uint32_t most = earlier && collective_is_message(own) ? 2 * reach + 1 : reach;
    for (uint32_t back = MIN(MIN(most, part.collective), MAX_LOOK_BACK); back; back--) {
        const struct arrival *each = arrival_of(scene->study, part) - back;
        if (back > reach && (own - back == start || (own - back)->idle.to_ns <= start->enter_ns))
            continue;
        hindrance.ns += each->waited_ns;
        if (each->waited_ns > longest_ns) {
            longest_ns = each->waited_ns;
            hindrance.origin = each->origin;
        }
    }
    return hindrance;
}

static void charge(const struct scene *scene, struct part waiter, struct part awaited,
                   struct hindrance hindrance)
{
    struct arrival *arrival = arrival_of(scene->study, waiter);
    int64_t own_ns = work_since(scene, waiter), their_ns = work_since(scene, awaited);
    int64_t excess_ns = own_ns == UNKNOWN_WORK ? 0 : MAX(their_ns - own_ns, 0);
    int64_t passed_ns = MIN(MAX(arrival->waited_ns - excess_ns, 0), hindrance.ns);
    if (hindrance.origin.process == waiter.process) /* nobody waits for itself */
        passed_ns = 0;
    saturating_add(&arrival_of(scene->study, awaited)->caused_ns, arrival->waited_ns - passed_ns);
    saturating_add(&arrival_of(scene->study, hindrance.origin)->caused_ns, passed_ns);
    arrival->origin = passed_ns > arrival->waited_ns / 2 ? hindrance.origin : awaited;
}

static const struct part *awaited_by(const struct scene *scene, struct part part)
{
    const struct collective *own = own_of(scene, part);
    return collective_is_complete(own)
               ? meeting_awaited_by(scene->study->set, scene->meeting, &scene->last, own)
               : NULL;
}

struct waiting {
    int64_t longest_ns;
    int64_t until_ns; /* the last arrival that was waited for */
};

/* A rank is late for a call with which a still later one is charged, if it would have held that
 * call nearly as long. Counting every such rank would drown a straggler in its fellows' noise. */
static bool is_most_of(struct window call, int64_t until_ns)
{
    return call.to_ns - until_ns <= (call.to_ns - call.from_ns) / 4;
}

static struct waiting charge_waits(const struct scene *scene)
{
    struct hindrance of_last = hindrance_of(scene, scene->last);
    struct waiting waiting = {0};
    for (size_t i = 0; i < scene->meeting->part_count; i++) {
        struct part part = scene->meeting->parts[i];
        const struct collective *own = own_of(scene, part);
        const struct part *awaited = awaited_by(scene, part);
        if (!awaited)
            continue;
        int64_t *counted_ns = &scene->study->processes[part.process].waited_until_ns;
        int64_t until_ns = MIN(arrived_at(scene, *awaited), own->idle.to_ns);
        int64_t waited_ns = until_ns - MAX(own->idle.from_ns, *counted_ns);
        bool is_last_met = arrival_of(scene->study, part)->awaited_ns != 0;
        if (until_ns > own->idle.from_ns && (is_last_met || is_most_of(own->idle, until_ns)))
            waiting = (struct waiting){MAX(waiting.longest_ns, until_ns - own->idle.from_ns),
                                       MAX(waiting.until_ns, arrived_at(scene, *awaited))};
        if (waited_ns <= 0 || !is_last_met)
            continue;
        *counted_ns = until_ns;
        arrival_of(scene->study, part)->waited_ns = waited_ns;
        charge(scene, part, *awaited,
               awaited == &scene->last ? of_last : hindrance_of(scene, *awaited));
    }
    return waiting;
}

/* Lateness counts only as far as the rank worked longer, so one that was merely slow to be woken
 * from the previous collective has none; and only as far as somebody waited for it. */
static struct part judge_lateness(const struct scene *scene, struct waiting waiting,
                                  struct keyed *scratch)
{
    const struct meeting *meeting = scene->meeting;
    size_t count = 0;
    for (uint32_t i = 0; i < meeting->part_count; i++)
        scratch[i] = (struct keyed){arrived_at(scene, meeting->parts[i]), i};
    struct keyed entry = sort_for_median(scratch, meeting->part_count);
    for (uint32_t i = 0; i < meeting->part_count; i++) {
        scratch[count] = (struct keyed){work_since(scene, meeting->parts[i]), i};
        count += scratch[count].key != UNKNOWN_WORK;
    }
    if (count < 2)
        return meeting->parts[entry.index];
    struct keyed work = sort_for_median(scratch, count);
    for (size_t i = (count + 1) / 2; i < count; i++) {
        struct part part = meeting->parts[scratch[i].index];
        int64_t *counted_ns = &scene->study->processes[part.process].late_until_ns;
        int64_t arrived_ns = arrived_at(scene, part);
        int64_t late_ns = MIN(arrived_ns - MAX(entry.key, *counted_ns),
                              MIN(scratch[i].key - work.key, waiting.longest_ns));
        if (late_ns > 0 && arrived_ns <= waiting.until_ns) {
            arrival_of(scene->study, part)->late_ns = late_ns;
            *counted_ns = arrived_ns;
        }
    }
    return meeting->parts[work.index];
}

static void study_meeting(struct study *study, uint32_t number, struct keyed *scratch)
{
    struct scene scene = scene_of(study, &study->matching.meetings[number]);
    scene.since = find_since(&scene, number);
    struct waiting waiting = charge_waits(&scene);
    study->lead_ups[number] =
        (struct lead_up){scene.since, judge_lateness(&scene, waiting, scratch)};
    study->report->rows[study->processes[scene.last.process].row].last_count +=
        waiting.longest_ns > 0;
}

/* ---- All of them ---- */

static void note_awaited(const struct scene *scene)
{
    for (size_t i = 0; i < scene->meeting->part_count; i++) {
        struct part part = scene->meeting->parts[i];
        const struct part *awaited = awaited_by(scene, part);
        if (awaited)
            arrival_of(scene->study, part)->awaited_ns = MAX(arrived_at(scene, *awaited), 1);
    }
}

/* One call may end several requests at once. Only the last to be met is known to have held it. */
static void keep_last_met(const struct study *study, size_t number, struct keyed *by_idleness)
{
    const struct rank_process *process = &study->set->processes[number];
    struct arrival *arrivals = study->processes[number].arrivals;
    size_t count = 0;
    for (uint32_t i = 0; i < process->collective_count; i++) {
        const struct collective *own = &process->collectives[i];
        if (arrivals[i].awaited_ns <= own->idle.to_ns &&
            collective_needs_attention(study->set, own))
            by_idleness[count++] = (struct keyed){own->idle.from_ns, i};
    }
    qsort(by_idleness, count, sizeof *by_idleness, compare_keyed);
    struct arrival *last = NULL;
    int64_t call_end_ns = 0;
    for (size_t i = 0; i < count; i++) {
        struct arrival *each = &arrivals[by_idleness[i].index];
        if (!last || by_idleness[i].key >= call_end_ns) {
            last = each;
            call_end_ns = process->collectives[by_idleness[i].index].idle.to_ns;
        } else if (each->awaited_ns > last->awaited_ns) {
            last->awaited_ns = 0;
            last = each;
        } else {
            each->awaited_ns = 0;
        }
    }
}

static void add_up(struct study *study)
{
    for (size_t i = 0; i < study->set->process_count; i++) {
        struct rank_row *row = &study->report->rows[study->processes[i].row];
        for (size_t at = 0; at < study->set->processes[i].collective_count; at++) {
            const struct arrival *arrival = &study->processes[i].arrivals[at];
            saturating_add(&row->waited_ns, arrival->waited_ns);
            saturating_add(&row->caused_ns, arrival->caused_ns);
            saturating_add(&row->late_ns, arrival->late_ns);
            saturating_add(&study->report->waited_ns, arrival->waited_ns);
        }
    }
}

bool find_waits(struct study *study)
{
    const struct rank_set *set = study->set;
    const struct matching *matching = &study->matching;
    size_t room = set->process_count, count = 0;
    for (size_t i = 0; i < set->process_count; i++)
        room = MAX(room, set->processes[i].collective_count);
    struct keyed *scratch = calloc(room + 1, sizeof *scratch);
    struct keyed *order = calloc(matching->meeting_count + 1, sizeof *order);
    bool ok = scratch && order;
    if (ok) {
        for (size_t i = 0; i < set->process_count; i++)
            set_work_clock(&set->processes[i], study->processes[i].arrivals, scratch);
        for (uint32_t i = 0; i < matching->meeting_count; i++) {
            struct scene scene = scene_of(study, &matching->meetings[i]);
            order[count] = (struct keyed){arrived_at(&scene, scene.last), i};
            if (meeting_joins_ranks(matching, scene.meeting)) {
                note_awaited(&scene);
                count++;
            }
        }
        for (size_t i = 0; i < set->process_count; i++)
            keep_last_met(study, i, scratch);
        qsort(order, count, sizeof *order, compare_keyed);
        for (size_t i = 0; i < count; i++)
            study_meeting(study, order[i].index, scratch);
        excuse_workers(study, scratch);
        add_up(study);
    }
    free(scratch);
    free(order);
    return ok;
}
