/* Hosts are taken one at a time, each against all the others as they stand. A meeting is summed up
 * by its last entry and its first exit, so a sweep over all hosts is linear in their collectives.
 */
#include "analysis/ranks/clocks.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/ranks/clock_line.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/heap.h"

#define RESOLUTION_NS 1000.0 /* some tools write whole microseconds */

enum { REPAIR_SWEEPS = 8, BOUNDING_SWEEPS = 3 };

/* From the last entry that others need, to the first exit that needs them. Either may be infinite.
 */
struct presence {
    double enter;
    double exit;
};

static const struct presence absence = {-INFINITY, INFINITY};
static const struct clock_band anywhere = {{-INFINITY, 0}, {INFINITY, 0}};

/* One host's ranks in one meeting. */
struct visit {
    uint32_t meeting;
    struct presence own;   /* from the start of its recording */
    struct presence later; /* of the hosts that come later in a sweep */
};

struct host {
    struct window recorded;
    double start; /* of that, from the first host's */
    struct visit *visits;
    size_t visit_count;
    size_t visit_capacity;

    struct clock_line line;
    struct clock_line best_line;
    struct clock_band band; /* where the others take it to be */
    struct violations violations;
    double uncertainty;

    uint32_t search;       /* the last that reached it */
    uint32_t found;        /* how many hosts that had reached before */
    uint32_t links;        /* meetings with the hosts that it has listed */
    uint32_t last_meeting; /* of those */
    bool is_listed;
    bool has_new_links;
    struct host *next_with_new_links;
};

/* A host that may be listed next. It has an entry for each time that it gained links. */
struct candidate {
    struct host *host;
    uint32_t links;
};

struct fit {
    const struct matching *matching;
    bool is_excerpt;
    uint32_t *host_of; /* by process */
    struct host *hosts;
    struct presence *presences; /* by meeting */
    uint32_t *searches;         /* by meeting: the last that went through it */
    uint32_t search_count;
    struct candidate *candidates; /* with room for every visit */
    struct evidence evidence;

    /* The group of hosts that is being fitted. */
    struct host *reference;
    struct host **order;
    size_t count;
    bool has_changed;
};

static struct presence both(struct presence a, struct presence b)
{
    return (struct presence){MAX(a.enter, b.enter), MIN(a.exit, b.exit)};
}

/* ---- Visits ---- */

static struct host *host_of(const struct fit *fit, struct part part)
{
    return &fit->hosts[fit->host_of[part.process]];
}

static struct presence presence_of(const struct fit *fit, struct part part)
{
    const struct rank_process *process = &fit->matching->set->processes[part.process];
    const struct collective *own = &process->collectives[part.collective];
    int64_t from_ns = host_of(fit, part)->recorded.from_ns;
    struct presence presence = absence;
    if (collective_is_needed(own, process->rank.number) &&
        !(fit->is_excerpt && own->enter_ns <= process->recorded.from_ns))
        presence.enter = (double)(own->enter_ns - from_ns);
    if (collective_needs_others(own, process->rank.number) && collective_is_complete(own) &&
        !(fit->is_excerpt && own->exit_ns >= process->recorded.to_ns))
        presence.exit = (double)(own->exit_ns - from_ns);
    return presence;
}

static bool is_evidence(const struct fit *fit, const struct meeting *meeting)
{
    const struct rank_set *set = fit->matching->set;
    const struct collective *first = part_collective(set, meeting->parts[0]);
    struct presence all = absence;
    bool spans_hosts = false;
    for (const struct part *part = meeting->parts; part < meeting->parts + meeting->part_count;
         part++) {
        if (part_collective(set, *part)->kind != first->kind && !collective_is_message(first))
            return false;
        spans_hosts |= host_of(fit, *part) != host_of(fit, meeting->parts[0]);
        all = both(all, presence_of(fit, *part));
    }
    return spans_hosts && isfinite(all.enter) && isfinite(all.exit);
}

static bool add_visit(struct host *host, uint32_t meeting, struct presence own)
{
    if (!host->visit_count || host->visits[host->visit_count - 1].meeting != meeting) {
        if (!ARRAY_RESERVE(host->visits, host->visit_capacity, host->visit_count + 1))
            return false;
        host->visits[host->visit_count++] = (struct visit){meeting, absence, absence};
    }
    struct visit *visit = &host->visits[host->visit_count - 1];
    visit->own = both(visit->own, own);
    return true;
}

static bool list_visits(struct fit *fit, size_t host_count)
{
    const struct matching *matching = fit->matching;
    for (size_t i = 0; i < host_count; i++)
        fit->hosts[i].recorded = (struct window){EVENT_TIME_LIMIT_NS, 0};
    for (size_t i = 0; i < matching->set->process_count; i++) {
        struct window own = matching->set->processes[i].recorded;
        struct window *all = &fit->hosts[fit->host_of[i]].recorded;
        if (own.to_ns)
            *all = (struct window){MIN(all->from_ns, own.from_ns), MAX(all->to_ns, own.to_ns)};
    }
    for (size_t i = 0; i < host_count; i++) {
        struct window *recorded = &fit->hosts[i].recorded;
        recorded->from_ns = MIN(recorded->from_ns, recorded->to_ns);
        if (!ARRAY_RESERVE(fit->hosts[i].visits, fit->hosts[i].visit_capacity, 1))
            return false;
    }
    for (size_t i = 0; i < host_count; i++)
        fit->hosts[i].start =
            (double)(fit->hosts[i].recorded.from_ns - fit->hosts[fit->host_of[0]].recorded.from_ns);
    for (uint32_t i = 0; i < matching->meeting_count; i++) {
        const struct meeting *meeting = &matching->meetings[i];
        for (size_t at = is_evidence(fit, meeting) ? meeting->part_count : 0; at--;)
            if (!add_visit(host_of(fit, meeting->parts[at]), i,
                           presence_of(fit, meeting->parts[at])))
                return false;
    }
    size_t visit_count = 0;
    for (size_t i = 0; i < host_count; i++)
        visit_count += fit->hosts[i].visit_count;
    fit->candidates = calloc(visit_count + 1, sizeof *fit->candidates);
    return fit->candidates != NULL;
}

/* ---- Groups ---- */

struct search {
    uint32_t number;
    uint32_t found;
    struct host *with_new_links;
};

static void reach(struct search *search, struct host *host)
{
    if (host->search == search->number)
        return;
    host->search = search->number;
    host->found = search->found++;
    host->links = 0;
    host->is_listed = false;
}

static void link_members(struct fit *fit, struct search *search, uint32_t number)
{
    const struct meeting *meeting = &fit->matching->meetings[number];
    if (fit->searches[number] == search->number)
        return;
    fit->searches[number] = search->number;
    for (size_t i = 0; i < meeting->part_count; i++) {
        struct host *host = host_of(fit, meeting->parts[i]);
        reach(search, host);
        if (host->is_listed || (host->links && host->last_meeting == number))
            continue;
        host->links++;
        host->last_meeting = number;
        if (!host->has_new_links) {
            host->has_new_links = true;
            host->next_with_new_links = search->with_new_links;
            search->with_new_links = host;
        }
    }
}

static bool is_better_linked(struct candidate a, struct candidate b)
{
    return a.links != b.links ? a.links > b.links : a.host->found < b.host->found;
}

/* Lists the hosts that meetings link to one. Next comes the one that met those before it most
 * often: a barrier at the start makes all hosts neighbours, but says too little to place one by. */
static void find_group(struct fit *fit, struct host *reference)
{
    struct search search = {.number = ++fit->search_count};
    struct candidate *heap = fit->candidates;
    reach(&search, reference);
    fit->reference = reference;
    fit->count = 0;
    heap[0] = (struct candidate){reference, 0};
    for (size_t waiting = 1; waiting;) {
        struct host *host = heap[0].host;
        struct candidate last = heap[--waiting];
        HEAP_REPLACE_FIRST(heap, waiting, last, is_better_linked);
        if (host->is_listed)
            continue;
        host->is_listed = true;
        fit->order[fit->count++] = host;
        search.with_new_links = NULL;
        for (size_t at = 0; at < host->visit_count; at++)
            link_members(fit, &search, host->visits[at].meeting);
        for (struct host *other = search.with_new_links; other;
             other = other->next_with_new_links) {
            struct candidate candidate = {other, other->links};
            other->has_new_links = false;
            HEAP_ADD(heap, waiting, candidate, is_better_linked);
            waiting++;
        }
    }
}

/* ---- Sweeps ---- */

static void clear_meetings(struct fit *fit)
{
    for (size_t i = 0; i < fit->count; i++)
        for (size_t at = 0; at < fit->order[i]->visit_count; at++)
            fit->presences[fit->order[i]->visits[at].meeting] = absence;
}

static double corrected(const struct host *host, struct clock_line line, double at)
{
    return isinf(at) ? at : host->start + at + line_at(line, at);
}

static void attend(struct fit *fit, const struct host *host, const struct visit *visit)
{
    struct presence *all = &fit->presences[visit->meeting];
    *all = both(*all, (struct presence){corrected(host, host->band.low, visit->own.enter),
                                        corrected(host, host->band.high, visit->own.exit)});
}

static void add_limit(struct limits *limits, double at, double others, bool is_mutual)
{
    if (isfinite(at) && isfinite(others))
        limits->items[limits->count++] = (struct limit){at, others - at, is_mutual};
}

static void take_evidence(struct fit *fit, const struct host *host)
{
    struct evidence *evidence = &fit->evidence;
    double own_stay = INFINITY, others_stay = INFINITY;
    evidence->floors.count = evidence->ceilings.count = 0;
    for (const struct visit *visit = host->visits; visit < host->visits + host->visit_count;
         visit++) {
        struct presence own = visit->own;
        struct presence others = both(fit->presences[visit->meeting], visit->later);
        bool is_mutual = isfinite(own.exit - own.enter) && isfinite(others.exit - others.enter);
        add_limit(&evidence->floors, own.exit, others.enter - host->start - RESOLUTION_NS,
                  is_mutual);
        add_limit(&evidence->ceilings, own.enter, others.exit - host->start + RESOLUTION_NS,
                  is_mutual);
        if (is_mutual) {
            own_stay = MIN(own_stay, MAX(own.exit - own.enter, 0));
            others_stay = MIN(others_stay, MAX(others.exit - others.enter, 0));
        }
    }
    evidence->earliness = isfinite(own_stay) ? own_stay - others_stay : 0;
}

/* Gives `judge` each host, with the evidence of all the others. It may change the host's band. */
static void sweep(struct fit *fit, void (*judge)(struct fit *fit, struct host *host))
{
    clear_meetings(fit);
    for (size_t i = fit->count; i--;) {
        struct host *host = fit->order[i];
        for (struct visit *visit = host->visits; visit < host->visits + host->visit_count;
             visit++) {
            visit->later = fit->presences[visit->meeting];
            attend(fit, host, visit);
        }
    }
    clear_meetings(fit);
    for (size_t i = 0; i < fit->count; i++) {
        struct host *host = fit->order[i];
        take_evidence(fit, host);
        judge(fit, host);
        for (size_t at = 0; at < host->visit_count; at++)
            attend(fit, host, &host->visits[at]);
    }
}

/* ---- Placing ---- */

static void place(struct host *host, struct clock_line line)
{
    host->line = line;
    host->band = (struct clock_band){line, line};
}

static bool is_placed(const struct host *host)
{
    return isfinite(host->band.low.offset);
}

static void know_only_reference(struct fit *fit)
{
    for (size_t i = 0; i < fit->count; i++)
        fit->order[i]->band = anywhere;
    place(fit->reference, (struct clock_line){0, 0});
}

static void place_if_unmoved(struct fit *fit, struct host *host)
{
    struct clock_line none = {0, 0};
    if (fit->evidence.floors.count + fit->evidence.ceilings.count &&
        !line_violations(none, &fit->evidence).count)
        place(host, none);
}

static void place_in_middle(struct fit *fit, struct host *host)
{
    if (!is_placed(host))
        place(host, line_fit(&fit->evidence));
}

/* In a ring of messages each link limits a clock from one side, and only all of them from both. */
static void place_closely(struct fit *fit, struct host *host)
{
    size_t floors = fit->evidence.floors.count, ceilings = fit->evidence.ceilings.count;
    if (!is_placed(host) && MAX(floors, ceilings) > 4 * MIN(floors, ceilings))
        place(host, line_along(&fit->evidence));
    place_in_middle(fit, host);
}

static void repair(struct fit *fit, struct host *host)
{
    struct violations before = line_violations(host->line, &fit->evidence);
    if (!before.count || host == fit->reference)
        return;
    struct clock_line line = line_fit(&fit->evidence);
    if (violations_are_far_fewer(line_violations(line, &fit->evidence), before)) {
        place(host, line);
        fit->has_changed = true;
    }
}

static void repair_if_moved(struct fit *fit, struct host *host)
{
    if (line_moves(host->line))
        repair(fit, host);
}

static void check(struct fit *fit, struct host *host)
{
    host->violations = line_violations(host->line, &fit->evidence);
}

struct outcome {
    size_t contradictions;
    size_t moved;
};

static struct outcome outcome_of(struct fit *fit)
{
    struct outcome outcome = {0};
    sweep(fit, check);
    for (size_t i = 0; i < fit->count; i++) {
        outcome.contradictions += fit->order[i]->violations.count;
        outcome.moved += line_moves(fit->order[i]->line);
    }
    return outcome;
}

/* An early host's error may leave a later one no room. Those that were moved give way first. */
static struct outcome settle(struct fit *fit)
{
    struct outcome outcome = outcome_of(fit);
    for (int i = 0; outcome.contradictions && i < REPAIR_SWEEPS; i++) {
        fit->has_changed = false;
        sweep(fit, repair_if_moved);
        if (!fit->has_changed)
            sweep(fit, repair);
        if (!fit->has_changed)
            break;
        outcome = outcome_of(fit);
    }
    return outcome;
}

static struct outcome place_all(struct fit *fit, struct host *reference, bool closely)
{
    find_group(fit, reference);
    know_only_reference(fit);
    if (!closely)
        sweep(fit, place_if_unmoved);
    sweep(fit, closely ? place_closely : place_in_middle);
    return settle(fit);
}

static int compare_offsets(const void *left, const void *right)
{
    const struct host *a = *(struct host *const *)left, *b = *(struct host *const *)right;
    int order = COMPARE(a->line.offset, b->line.offset);
    return order ? order : COMPARE(a, b);
}

static struct host *keep_lines(struct fit *fit)
{
    for (size_t i = 0; i < fit->count; i++)
        fit->order[i]->best_line = fit->order[i]->line;
    return fit->reference;
}

/* The first host is the reference, unless it is the odd one out. */
static void place_group(struct fit *fit, struct host *first)
{
    struct outcome best = place_all(fit, first, false);
    struct host *reference = keep_lines(fit);
    if (best.moved > fit->count / 2) {
        qsort(fit->order, fit->count, sizeof(struct host *), compare_offsets);
        struct outcome other = place_all(fit, fit->order[fit->count / 2], false);
        if (other.moved < best.moved && other.contradictions <= best.contradictions) {
            best = other;
            reference = keep_lines(fit);
        }
    }
    if (best.contradictions &&
        2 * place_all(fit, reference, true).contradictions < best.contradictions)
        keep_lines(fit);
    find_group(fit, reference);
    for (size_t i = 0; i < fit->count; i++)
        place(fit->order[i], fit->order[i]->best_line);
    sweep(fit, check);
}

/* ---- What is left uncertain ---- */

static double length_of(const struct host *host)
{
    return (double)(host->recorded.to_ns - host->recorded.from_ns);
}

static double distance(struct clock_band band, struct clock_line line, double at)
{
    return MAX(line_at(band.high, at) - line_at(line, at),
               line_at(line, at) - line_at(band.low, at));
}

static void bound(struct fit *fit, struct host *host)
{
    if (host == fit->reference)
        return;
    struct presence seen = absence; /* backwards: its last entry or exit, and its first */
    for (const struct visit *visit = host->visits; visit < host->visits + host->visit_count;
         visit++) {
        if (isfinite(visit->own.enter))
            seen = both(seen, (struct presence){visit->own.enter, visit->own.enter});
        if (isfinite(visit->own.exit))
            seen = both(seen, (struct presence){visit->own.exit, visit->own.exit});
    }
    host->band =
        isinf(seen.enter) ? anywhere : line_band(host->line, &fit->evidence, seen.exit, seen.enter);
    host->band.low.offset -= host->violations.worst;
    host->band.high.offset += host->violations.worst;
    struct clock_band whole = line_band(host->line, &fit->evidence, 0, length_of(host));
    host->uncertainty =
        MAX(distance(whole, host->line, 0), distance(whole, host->line, length_of(host))) +
        host->violations.worst;
}

/* Each host counts as being anywhere in its band, so errors add up along a chain of hosts. Limits
 * may come from either end of one. */
static void bound_group(struct fit *fit)
{
    know_only_reference(fit);
    for (int i = 0; i < BOUNDING_SWEEPS; i++) {
        sweep(fit, bound);
        for (size_t low = 0, high = fit->count - 1; low < high; low++, high--) {
            struct host *swapped = fit->order[low];
            fit->order[low] = fit->order[high];
            fit->order[high] = swapped;
        }
    }
}

/* ---- Results ---- */

static int64_t whole_ns(double ns)
{
    return llround(MAX(-(double)EVENT_TIME_LIMIT_NS, MIN(ns, (double)EVENT_TIME_LIMIT_NS)));
}

static void report_group(const struct fit *fit, struct clocks *clocks)
{
    double lift = 0; /* files that count from their own starts must not be moved to before 0 */
    for (size_t i = 0; i < fit->count; i++)
        lift = MAX(lift, -((double)fit->order[i]->recorded.from_ns + fit->order[i]->line.offset));
    for (size_t i = 0; i < fit->count; i++) {
        const struct host *host = fit->order[i];
        struct clock_line line = {host->line.offset + lift, host->line.drift};
        size_t number = (size_t)(host - fit->hosts);
        bool is_known = fit->count > 1 && isfinite(host->uncertainty);
        clocks->corrections.items[number] = (struct correction){
            host->recorded.from_ns, whole_ns(line.offset), llround(line.drift * NS_PER_S)};
        clocks->hosts[number] = (struct host_clock){
            .reference = (uint32_t)(fit->reference - fit->hosts),
            .is_alone = fit->count == 1,
            .uncertainty_ns = is_known ? whole_ns(host->uncertainty) : UNKNOWN_UNCERTAINTY,
            .greatest_move_ns =
                whole_ns(MAX(fabs(line.offset), fabs(line_at(line, length_of(host))))),
            .contradictions = (int64_t)host->violations.count};
    }
}

static void fit_group(struct fit *fit, struct host *first, struct clocks *clocks)
{
    if (first->search)
        return;
    place_group(fit, first);
    bound_group(fit);
    report_group(fit, clocks);
}

static bool number_hosts(struct fit *fit, struct clocks *clocks)
{
    const struct rank_set *set = fit->matching->set;
    for (size_t i = 0; i < set->process_count; i++) {
        const struct rank_process *process = &set->processes[i];
        struct clock_name name = clock_name_of(rank_set_text(set, process->host), process->rank);
        if ((fit->host_of[i] = corrections_add(&clocks->corrections, name.text)) == NO_NAME)
            return false;
    }
    size_t count = clocks->corrections.clocks.count, room = fit->matching->meeting_count + 1;
    clocks->hosts = calloc(count + 1, sizeof *clocks->hosts);
    fit->hosts = calloc(count + 1, sizeof *fit->hosts);
    fit->order = calloc(count + 1, sizeof(struct host *));
    fit->presences = calloc(room, sizeof *fit->presences);
    fit->searches = calloc(room, sizeof *fit->searches);
    fit->evidence.floors.items = calloc(room, sizeof(struct limit));
    fit->evidence.ceilings.items = calloc(room, sizeof(struct limit));
    clocks->count = clocks->hosts && fit->hosts ? count : 0;
    return clocks->hosts && fit->hosts && fit->order && fit->presences && fit->searches &&
           fit->evidence.floors.items && fit->evidence.ceilings.items;
}

bool clocks_fit(struct clocks *clocks, const struct matching *matching, bool is_excerpt)
{
    size_t process_count = matching->set->process_count;
    struct fit fit = {.matching = matching,
                      .is_excerpt = is_excerpt,
                      .host_of = calloc(process_count + 1, sizeof *fit.host_of)};
    bool ok = fit.host_of && number_hosts(&fit, clocks) && list_visits(&fit, clocks->count);
    for (size_t i = 0; ok && i < process_count; i++)
        fit_group(&fit, &fit.hosts[fit.host_of[i]], clocks);
    for (size_t i = 0; fit.hosts && i < clocks->count; i++) {
        if (ok)
            fit_group(&fit, &fit.hosts[i], clocks);
        free(fit.hosts[i].visits);
    }
    free(fit.host_of);
    free(fit.hosts);
    free(fit.order);
    free(fit.presences);
    free(fit.searches);
    free(fit.candidates);
    free(fit.evidence.floors.items);
    free(fit.evidence.ceilings.items);
    return ok;
}

static int64_t move(void *correction, int64_t time_ns)
{
    return correction_move(correction, time_ns);
}

void clocks_apply(const struct clocks *clocks, struct rank_set *set)
{
    for (size_t i = 0; i < set->process_count; i++) {
        struct rank_process *process = &set->processes[i];
        struct correction correction = corrections_find(
            &clocks->corrections, rank_set_text(set, process->host), process->rank);
        if (correction_moves(&correction))
            rank_process_retime(process, move, &correction);
    }
}

void clocks_init(struct clocks *clocks)
{
    *clocks = (struct clocks){0};
    corrections_init(&clocks->corrections);
}

void clocks_free(struct clocks *clocks)
{
    corrections_free(&clocks->corrections);
    free(clocks->hosts);
}
