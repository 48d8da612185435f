/* The findings, in words. Each function says what the trace supports on one subject, or nothing.
 * To add one, list it at the end of this file. */
#include <ctype.h>
#include <inttypes.h>

#include "render/html/writer.h"
#include "render/ranks_render.h"
#include "render/why_render.h"

enum {
    MEMORY_FINDINGS = 2,
    MINOR_WAIT_PARTS = 20, /* a wait for less than one such part of the trace does not lead */
};

/* The first sentence is the finding, and what follows bears it out. */
static void start(struct buffer *out, const char *subject, const char *section)
{
    if (section)
        buffer_printf(out, "<li><a class=\"subject\" href=\"#%s\">%s</a>", section, subject);
    else
        buffer_printf(out, "<li class=\"warning\"><span class=\"subject\">%s</span>", subject);
    buffer_put_text(out, "<p><strong>");
}

static void go_on(struct buffer *out)
{
    buffer_put_text(out, "</strong>");
}

static void finish(struct buffer *out)
{
    buffer_put_text(out, "</p></li>\n");
}

/* ---- Whether the trace can be trusted ---- */

static void warning(struct buffer *out, const char *finding, const char *more)
{
    start(out, "Incomplete", NULL);
    buffer_put_text(out, finding);
    go_on(out);
    buffer_printf(out, " %s", more);
    finish(out);
}

static void say_losses(const struct page_writer *page, struct buffer *out)
{
    const struct stats *stats = page->content->stats;
    if (stats->dropped) {
        start(out, "Incomplete", NULL);
        buffer_printf(out, "%s %s dropped, in %s.", html_counted(stats->dropped, "event").text,
                      stats->dropped == 1 ? "was" : "were",
                      html_counted(stats->gap_count, "gap").text);
        go_on(out);
        buffer_put_text(out, " Counts and totals are too low. A larger <code>buffer_size</code> "
                             "gives the recorder more room.");
        finish(out);
    }
    if (stats->damaged)
        warning(out, "The trace is damaged, cut short or not yet whole.",
                "Events are missing, and their number is unknown.");
    if (page->content->lacks_start)
        warning(out, "The start of the run is not in this report.",
                "<code>keep_last</code> deleted its events. <code>opscope stats</code> still has "
                "their totals.");
    if (stats->folded_names)
        warning(out, "Some names were folded into <bdi class=\"name\">" NAME_FOLDED "</bdi>.",
                "The trace has more than are kept apart. When recording, <code>max_names</code> "
                "sets the limit.");
}

static void say_unfinished(const struct page_writer *page, struct buffer *out)
{
    struct unfinished_work work = find_unfinished_work(page->content->stats);
    if (!work.longest)
        return;
    start(out, "Unfinished", NULL);
    buffer_printf(out, "%s %s still open when the trace ended.",
                  html_counted(work.span_count, "span").text,
                  work.span_count == 1 ? "was" : "were");
    go_on(out);
    buffer_printf(out, " %s thread had been in %s for %s. Unfinished spans are in no total.",
                  work.thread_count == 1 ? "The" : "One", html_name(work.longest->row->name).text,
                  html_duration(work.longest->open_ns).text);
    finish(out);
}

/* ---- Waits ---- */

static void say_cause(struct buffer *out, const struct why_cause *cause,
                      const struct why_wait *wait)
{
    buffer_printf(out, " %s (%s) ", html_duration(cause->ns).text,
                  html_share(cause->ns, wait->total_ns).text);
    if (cause->kind == WHY_IDLE && why_idle_meaning(wait)) {
        buffer_printf(out, "was spent %s.", why_idle_meaning(wait));
        return;
    }
    if (cause->kind != WHY_WORK) {
        buffer_put_text(out, cause->kind == WHY_IDLE
                                 ? "passed with no job that it waited for running."
                                 : "cannot be told from this trace.");
        return;
    }
    buffer_printf(out, "was spent on %s", html_name(cause->name).text);
    if (cause->way_count && cause->ways[0].place[0])
        buffer_printf(out, ", which ran on %s", html_name(cause->ways[0].place).text);
    buffer_put_char(out, '.');
}

static void say_waits(const struct page_writer *page, bool if_minor, struct buffer *out)
{
    const struct why_report *why = page->content->why;
    if (!why || !why->wait_count || !why->waits[0].cause_count)
        return;
    const struct why_wait *wait = &why->waits[0];
    int64_t interval_ns = why->interval.to_ns - why->interval.from_ns;
    bool is_minor = !wait->unfinished_count && wait->total_ns < interval_ns / MINOR_WAIT_PARTS;
    if (is_minor != if_minor)
        return;
    start(out, "Waits", timeline_section.id);
    buffer_printf(out, "%s was blocked for %s%s", html_name(wait->name).text,
                  wait->unfinished_count ? "at least " : "", html_duration(wait->total_ns).text);
    if (wait->causes[0].kind == WHY_WORK)
        buffer_printf(out, ", %s by %s",
                      wait->causes[0].ns > wait->total_ns / 2 ? "mostly" : "first of all",
                      html_name(wait->causes[0].name).text);
    buffer_put_char(out, '.');
    go_on(out);
    buffer_printf(out, " That is in %s", html_counted(wait->count, "call").text);
    if (why->is_bounded)
        buffer_printf(out, ", counting only the first %s of the trace",
                      html_duration(interval_ns).text);
    if (is_minor)
        buffer_printf(out, ", and is just %s of the time",
                      html_share(wait->total_ns, interval_ns).text);
    buffer_put_char(out, '.');
    for (size_t i = 0; i < MIN(wait->cause_count, LEADER_COUNT); i++)
        say_cause(out, &wait->causes[i], wait);
    buffer_put_text(out, " <code>opscope why</code> has the rest.");
    finish(out);
}

static void say_major_waits(const struct page_writer *page, struct buffer *out)
{
    say_waits(page, false, out);
}

static void say_minor_waits(const struct page_writer *page, struct buffer *out)
{
    say_waits(page, true, out);
}

/* ---- Time ---- */

static void say_leaders(struct buffer *out, const struct leaders *leaders, const char *whose)
{
    const struct stats_row *first = leaders->rows[0];
    buffer_printf(out, "%s takes %s of %s.", html_name(first->name).text,
                  html_share(first->spans.self_ns, leaders->self_ns).text, whose);
    go_on(out);
    buffer_printf(out, " That is %s of %s, in %s.", html_duration(first->spans.self_ns).text,
                  html_duration(leaders->self_ns).text,
                  html_counted(first->spans.count, "call").text);
    for (size_t i = 1; i < LEADER_COUNT && leaders->rows[i]; i++) {
        bool is_last = i + 1 == LEADER_COUNT || !leaders->rows[i + 1];
        buffer_printf(out, "%s %s (%s)%s",
                      i > 1     ? " and"
                      : is_last ? " Next is"
                                : " Next are",
                      html_name(leaders->rows[i]->name).text,
                      html_share(leaders->rows[i]->spans.self_ns, leaders->self_ns).text,
                      is_last ? "." : "");
    }
}

static void say_host_time(const struct page_writer *page, struct buffer *out)
{
    const struct time_use *use = &page->time_use;
    const struct leaders *leaders = use->host.rows[0]     ? &use->host
                                    : use->labels.rows[0] ? &use->labels
                                                          : &use->waits;
    if (!leaders->rows[0])
        return;
    start(out, use->device.rows[0] ? "CPU time" : "Time", spans_section.id);
    say_leaders(out, leaders, use->device.rows[0] ? "the traced CPU time" : "the traced time");
    const struct stats_row *operator_row = use->operators.rows[0];
    if (operator_row && operator_row != leaders->rows[0])
        buffer_printf(out, " Among operators %s leads, with %s of their %s.",
                      html_name(operator_row->name).text,
                      html_share(operator_row->spans.self_ns, use->operators.self_ns).text,
                      html_duration(use->operators.self_ns).text);
    if (leaders == &use->host && use->labels.self_ns > use->host.self_ns / 4)
        buffer_printf(out,
                      " Another %s passed in layers or annotations with nothing traced within, "
                      "the largest part in %s.",
                      html_duration(use->labels.self_ns).text,
                      html_name(use->labels.rows[0]->name).text);
    if (leaders != &use->waits && use->waits.rows[0])
        buffer_printf(out, " Waiting is not counted, such as %s in %s.",
                      html_duration(use->waits.rows[0]->spans.self_ns).text,
                      html_name(use->waits.rows[0]->name).text);
    finish(out);
}

static void say_device_time(const struct page_writer *page, struct buffer *out)
{
    const struct time_use *use = &page->time_use;
    if (!use->device.rows[0])
        return;
    start(out, "GPU time", spans_section.id);
    say_leaders(out, &use->device, "the GPU time");
    if (use->copy_ns > use->device.self_ns / 10)
        buffer_printf(out, " Copies and fills are %s in all.",
                      html_share(use->copy_ns, use->device.self_ns).text);
    finish(out);
}

static void say_slow_layer(const struct page_writer *page, struct buffer *out)
{
    struct slow_layer slow = find_slow_layer(page->content->layers);
    if (!slow.layer || page->content->is_sifted)
        return;
    const struct layer_figures *figures = &slow.layer->figures[IN_WHOLE_TRACE];
    start(out, "Layers", layers_section.id);
    bool is_number = isdigit((unsigned char)slow.layer->row->name[0]); /* as in a Sequential */
    buffer_printf(out, "%s%s is the slowest%s, with %s of the model\u2019s time.",
                  is_number ? "Layer " : "", html_name(slow.layer->row->name).text,
                  is_number ? "" : " layer", html_share(slow.own_ns, slow.all_ns).text);
    go_on(out);
    int64_t calls = MAX(figures->calls, 1);
    buffer_printf(out, " %s takes %s forward", figures->calls ? "On average, a call" : "It",
                  html_duration(figures->own[LAYER_FORWARD_NS] / calls).text);
    if (figures->own[LAYER_BACKWARD_NS])
        buffer_printf(out, " and %s backward",
                      html_duration(figures->own[LAYER_BACKWARD_NS] / calls).text);
    bool has_children = layer_time_ns(figures->total) > slow.own_ns;
    buffer_put_text(out, has_children ? ", not counting the layers within it." : ".");
    finish(out);
}

/* ---- Steps ---- */

static void put_step(struct buffer *out, const struct step *step, int64_t median_ns)
{
    buffer_printf(out, "step %" PRId64 " took %s", step->number,
                  html_duration(step_duration_ns(step)).text);
    if (median_ns)
        buffer_printf_c(out, ", %.1f times the median",
                        (double)step_duration_ns(step) / (double)median_ns);
}

static void say_steps(const struct page_writer *page, struct buffer *out)
{
    const struct step_times *steps = page->content->steps;
    if (!steps->count)
        return;
    start(out, "Steps", steps_section.id);
    if (steps->count == 2)
        buffer_printf(out, "The quicker of two steps takes %s, and the slower %s.",
                      html_duration(steps->min_ns).text, html_duration(steps->max_ns).text);
    else
        buffer_printf(out, "The %s step takes %s.", steps->count == 1 ? "only" : "median",
                      html_duration(steps->median_ns).text);
    go_on(out);
    if (steps->count > 2) {
        if (steps->warm_up_count)
            buffer_printf(out, " Warm-up aside, %s of",
                          format_count((int64_t)steps->later_count).text);
        buffer_printf(out, " %s %s steps", steps->warm_up_count ? "the" : "The",
                      format_count((int64_t)steps->count).text);
        if (steps->process_count > 1)
            buffer_printf(out, " of %s processes",
                          format_count((int64_t)steps->process_count).text);
        buffer_printf(out, " range from %s to %s.", html_duration(steps->min_ns).text,
                      html_duration(steps->max_ns).text);
    }
    finish(out);
}

static void say_warm_up(const struct page_writer *page, struct buffer *out)
{
    const struct step_times *steps = page->content->steps;
    if (!steps->warm_up_count)
        return;
    start(out, "Warm-up", steps_section.id);
    if (steps->warm_up_count == 1)
        buffer_put_text(out, "The first step looks like warm-up:");
    else
        buffer_printf(out, "The first %zu steps look like warm-up:", steps->warm_up_count);
    go_on(out);
    buffer_put_char(out, ' ');
    put_step(out, steps->slowest_warm_up, steps->median_ns);
    if (*page->content->selection)
        buffer_put_char(out, '.');
    else
        buffer_printf(out, ". <code>--skip-steps %zu</code> leaves the warm-up out of this report.",
                      steps->warm_up_count);
    finish(out);
}

static void say_outliers(const struct page_writer *page, struct buffer *out)
{
    const struct step_times *steps = page->content->steps;
    if (!steps->outlier_count)
        return;
    start(out, "Slow steps", steps_section.id);
    buffer_printf(out,
                  "%s %s unusually slow:", html_counted((int64_t)steps->outlier_count, "step").text,
                  steps->outlier_count == 1 ? "was" : "were");
    go_on(out);
    buffer_put_text(out, steps->outlier_count == 1 ? " " : " at worst, ");
    put_step(out, steps->slowest_outlier, steps->median_ns);
    buffer_printf(out, ". The excess is %s, or %s of the time in steps.",
                  html_duration(steps->outlier_excess_ns).text,
                  html_share(steps->outlier_excess_ns, steps->total_ns).text);
    finish(out);
}

static void say_drift(const struct page_writer *page, struct buffer *out)
{
    const struct step_times *steps = page->content->steps;
    int64_t early_ns = steps->early_median_ns, late_ns = steps->late_median_ns;
    if (!early_ns || late_ns - early_ns <= early_ns / 5)
        return;
    start(out, "Drift", steps_section.id);
    buffer_printf(out, "Steps became %s slower.", html_share(late_ns - early_ns, early_ns).text);
    go_on(out);
    buffer_printf(out, " The median is %s in the first quarter of them, and %s in the last.",
                  html_duration(early_ns).text, html_duration(late_ns).text);
    finish(out);
}

/* ---- Ranks ---- */

/* Empties the words. */
static void take_sentence(struct buffer *out, const char *before, struct buffer *words)
{
    buffer_printf(out, "%s%s", before, html_text(buffer_text(words)).text);
    out->failed |= words->failed;
    buffer_free(words);
}

static void say_stuck(const struct page_writer *page, struct buffer *out)
{
    const struct rank_stuck *stuck = page->content->ranks->stuck;
    struct buffer words = {0};
    if (!page->content->ranks->stuck_count)
        return;
    start(out, "Stuck", NULL);
    ranks_put_stuck(&words, stuck);
    take_sentence(out, "", &words);
    go_on(out);
    ranks_put_stay(&words, stuck);
    take_sentence(out, " ", &words);
    if (stuck->absent_count) {
        ranks_put_absentee(&words, stuck->absent);
        take_sentence(out, " ", &words);
    }
    finish(out);
}

static void say_ranks(const struct page_writer *page, struct buffer *out)
{
    const struct ranks_report *report = page->content->ranks;
    const struct rank_row *worst = ranks_worst(report);
    struct buffer words = {0};
    if (!report->matched_count)
        return;
    start(out, "Ranks", ranks_section.id);
    ranks_put_verdict(&words, report);
    take_sentence(out, "", &words);
    go_on(out);
    ranks_put_cost(&words, report);
    take_sentence(out, " ", &words);
    if (report->straggler_count && worst->causes.count) {
        const struct rank_cause *cause = worst->causes.items;
        buffer_printf(out,
                      " On its way to %s, rank %" PRIu32
                      " spent %s in %s, where a typical rank spent %s.",
                      html_counted(worst->causes.stretch_count, "late arrival").text, worst->rank,
                      html_duration(cause->own_ns).text, html_name(cause->name->name).text,
                      html_duration(cause->others_ns).text);
    }
    for (size_t note = 0; note < RANKS_NOTES; note++)
        if (ranks_put_note(&words, report, note))
            take_sentence(out, " ", &words);
    finish(out);
}

/* ---- Memory ---- */

static void say_peak(const struct page_writer *page, const struct memory_device *device,
                     struct buffer *out)
{
    static const char *const holder_nouns[] = {
        [BY_SCOPE] = "The scope", [BY_LAYER] = "The layer", [BY_OPERATOR] = "Allocations by"};
    const struct memory_activity *activity = &device->at_peak;
    start(out, "Memory", memory_section.id);
    buffer_printf(out, "Memory on %s peaks at %s,", html_device(page->content->memory, device).text,
                  html_bytes(device->bytes[AT_PEAK]).text);
    go_on(out);
    buffer_printf(out, " %s into the trace", html_duration(device->peak_ns - page->from_ns).text);
    const char *within = activity->operator_name ? activity->operator_name : activity->span;
    if (within)
        buffer_printf(out, ", during %s", html_name(within).text);
    buffer_put_char(out, '.');
    enum memory_grouping grouping = find_telling_grouping(device);
    if (grouping != MEMORY_GROUPINGS) {
        const struct memory_holder *holder = &device->holders[AT_PEAK][grouping].items[0];
        buffer_printf(out, " %s %s held %s of it, or %s.", holder_nouns[grouping],
                      html_holder(holder).text, html_bytes(holder->bytes).text,
                      html_share(holder->bytes, device->bytes[AT_PEAK]).text);
    }
    if (device->bytes[AT_END] > 0)
        buffer_printf(out, " At the end, %s was still live.",
                      html_bytes(device->bytes[AT_END]).text);
    finish(out);
}

static void say_memory(const struct page_writer *page, struct buffer *out)
{
    const struct memory_device *devices[MEMORY_FINDINGS];
    size_t count = highest_peaks(page->content->memory, devices, COUNT_OF(devices));
    for (size_t i = 0; i < count; i++)
        say_peak(page, devices[i], out);
}

/* ---- Who was busy ---- */

static void say_device_use(const struct page_writer *page, struct buffer *out)
{
    struct track_use use = find_device_use(page->content->overview);
    if (!use.busiest || page->content->is_sifted)
        return;
    /* Streams may overlap, so their sum is the most that the device can have been busy. */
    int64_t idle_ns = use.interval_ns - use.busy_ns;
    bool is_idle = idle_ns > use.interval_ns / 4;
    start(out, "GPU use", timeline_section.id);
    if (is_idle)
        buffer_printf(out, "The GPU is idle for %s%s of the time", use.count > 1 ? "at least " : "",
                      html_share(idle_ns, use.interval_ns).text);
    else
        buffer_printf(out, "The GPU is busy for %s%s of the time", use.count > 1 ? "at least " : "",
                      html_share(use.busiest->busy_ns, use.interval_ns).text);
    go_on(out);
    buffer_printf(out, " from its first work to its last, which is %s.",
                  html_duration(use.interval_ns).text);
    if (use.count > 1)
        buffer_printf(out, " Of %zu streams, the busiest is %s, at %s.", use.count,
                      html_track(use.busiest, false).text,
                      html_share(use.busiest->busy_ns, use.interval_ns).text);
    if (page->content->overview->process_count > 1 && use.busiest->rank.is_known)
        buffer_printf(out, " This is rank %" PRIu32 ", which has the busiest stream of all.",
                      use.busiest->rank.number);
    finish(out);
}

static void say_thread_use(const struct page_writer *page, struct buffer *out)
{
    const struct overview *overview = page->content->overview;
    struct track_use use = find_thread_use(overview);
    if (!use.busiest || !use.interval_ns || page->content->is_sifted)
        return;
    int64_t busy_ns = MIN(use.busiest->busy_ns, use.interval_ns);
    start(out, "Threads", timeline_section.id);
    if (use.count == 1)
        buffer_put_text(out, "The only thread with traced work");
    else
        buffer_printf(out, "The busiest of %s%s threads, %s,",
                      overview->ignored_tracks ? "the first " : "",
                      format_count((int64_t)use.count).text,
                      html_track(use.busiest, overview->process_count > 1).text);
    buffer_printf(out, " is busy for %s of the time", html_share(busy_ns, use.interval_ns).text);
    go_on(out);
    buffer_put_text(out, " from the first span to the last.");
    if (busy_ns < use.interval_ns / 4 * 3)
        buffer_printf(out, " For the other %s it is idle, or in code that is not traced.",
                      html_duration(use.interval_ns - busy_ns).text);
    if (use.idle_count && use.idle_count < use.count)
        buffer_printf(out, " %s %s busy for under a tenth of it.",
                      html_counted((int64_t)use.idle_count, "thread").text,
                      use.idle_count == 1 ? "is" : "are");
    finish(out);
}

void put_findings(const struct page_writer *page, struct buffer *out)
{
    static void (*const findings[])(const struct page_writer *, struct buffer *) = {
        say_losses,    say_stuck,       say_ranks,      say_major_waits,
        say_host_time, say_device_time, say_device_use, say_slow_layer,
        say_steps,     say_warm_up,     say_outliers,   say_drift,
        say_memory,    say_minor_waits, say_thread_use, say_unfinished};
    size_t size_before = out->size;
    for (size_t i = 0; i < COUNT_OF(findings); i++)
        findings[i](page, out);
    if (out->size == size_before)
        buffer_put_text(out, "<li><p>The trace has no timed work to report on.</p></li>\n");
}
