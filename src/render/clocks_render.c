#include "render/clocks_render.h"

#include <inttypes.h>
#include <stdio.h>

#include "analysis/saturate.h"
#include "render/display.h"
#include "render/units.h"

enum { NAME_WIDTH = 40 };

/* Hosts of one sort. */
struct some {
    size_t count;
    size_t first;
    int64_t most_ns;
};

static void count_in(struct some *some, size_t host, int64_t ns)
{
    some->first = some->count++ ? some->first : host;
    some->most_ns = MAX(some->most_ns, ns);
}

static void put_host(struct buffer *out, const struct clocks *clocks, size_t host)
{
    display_put(out, clocks_name(clocks, host), NAME_WIDTH);
}

static void put_some(struct buffer *out, const struct clocks *clocks, struct some some)
{
    put_host(out, clocks, some.first);
    if (some.count > 1)
        buffer_printf(out, " and %s more", format_count((int64_t)some.count - 1).text);
}

void clocks_put_summary(struct buffer *out, const struct clocks *clocks)
{
    struct some moved = {0}, references = {0}, alone = {0}, bounded = {0}, unbounded = {0};
    int64_t contradictions = 0;
    for (size_t i = 0; i < clocks->count; i++) {
        const struct host_clock *host = &clocks->hosts[i];
        if (correction_moves(&clocks->corrections.items[i]))
            count_in(&moved, i, host->greatest_move_ns);
        count_in(host->is_alone                                ? &alone
                 : host->reference == i                        ? &references
                 : host->uncertainty_ns == UNKNOWN_UNCERTAINTY ? &unbounded
                                                               : &bounded,
                 i, host->uncertainty_ns);
        saturating_add(&contradictions, host->contradictions);
    }
    if (moved.count) {
        buffer_put_text(out, "Moved the times of ");
        put_some(out, clocks, moved);
        buffer_printf(out, " by up to %s, to agree with the collectives.",
                      format_duration(moved.most_ns).text);
    } else {
        buffer_put_text(out, "No host's times were moved.");
    }
    if (bounded.count) {
        buffer_printf(out, " %s within %s of ",
                      bounded.count + 1 == clocks->count ? "Every clock is" : "Linked clocks are",
                      format_duration(bounded.most_ns).text);
        if (references.count == 1)
            put_host(out, clocks, references.first);
        buffer_put_text(out, references.count == 1 ? "'s." : "their group's reference.");
    }
    if (references.count > 1)
        buffer_printf(out,
                      " The error between %s groups of hosts is unknown: they have no collective "
                      "in common.",
                      format_count((int64_t)references.count).text);
    if (alone.count) {
        buffer_put_text(out, " The error of ");
        put_some(out, clocks, alone);
        buffer_put_text(out, " is unknown: no collective in common with another host.");
    }
    if (unbounded.count) {
        buffer_put_text(out, " The error of ");
        put_some(out, clocks, unbounded);
        buffer_put_text(out, " is unknown: data went only one way.");
    }
    if (contradictions)
        buffer_printf(out,
                      " Entries and exits that are still out of order: %s. A clock may have "
                      "changed its pace, or some matches are false.",
                      format_count(contradictions).text);
}

static struct figure format_offset(int64_t ns)
{
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%c%.30s", ns < 0 ? '-' : '+',
             format_duration(imaxabs(ns)).text);
    return figure;
}

static struct figure format_drift(int64_t ppb)
{
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%+.1f ppm", (double)ppb / 1000);
    return figure;
}

bool clocks_make_grid(struct grid *grid, const struct clocks *clocks, size_t top)
{
    *grid = (struct grid){.columns = {{"Moved by", 3}, {"Drift", 1}, {"Uncertainty", 2}},
                          .column_count = 3};
    size_t count = 0;
    for (size_t i = 0; i < clocks->count; i++) {
        const struct correction *correction = &clocks->corrections.items[i];
        int64_t uncertainty_ns = clocks->hosts[i].uncertainty_ns;
        if (!correction_moves(correction))
            continue;
        if (!count++)
            grid_add_heading(grid, "Clock");
        if (!top || count <= top)
            grid_add_line(grid, clocks_name(clocks, i),
                          (struct figure[GRID_MAX_COLUMNS]){format_offset(correction->offset_ns),
                                                            format_drift(correction->drift_ppb),
                                                            uncertainty_ns == UNKNOWN_UNCERTAINTY
                                                                ? (struct figure){"unknown"}
                                                                : format_duration(uncertainty_ns)});
    }
    if (top && count > top)
        grid_take_rest(grid, &(struct buffer){0}, count - top, NULL);
    return count;
}
