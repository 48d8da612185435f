/* The answer as JSON, a rank to a line. */
#include <inttypes.h>

#include "render/json.h"
#include "render/ranks_render.h"

static void put_ranks(struct buffer *out, const uint32_t *ranks, size_t count)
{
    buffer_put_char(out, '[');
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%" PRIu32, i ? ", " : "", ranks[i]);
    buffer_put_char(out, ']');
}

static void open_list(struct buffer *out, const char *key)
{
    buffer_printf(out, "\n  \"%s\": [", key);
}

static void open_item(struct buffer *out, size_t place)
{
    buffer_put_text(out, place ? ",\n    {" : "\n    {");
}

static void close_list(struct buffer *out, size_t count)
{
    buffer_put_text(out, count ? "\n  ]," : "],");
}

static void put_causes(struct buffer *out, const struct rank_causes *causes)
{
    json_put_key(out, "causes");
    buffer_put_char(out, '[');
    for (size_t i = 0; i < causes->count; i++) {
        buffer_put_text(out, i ? ", {" : "{");
        json_put_string(out, "category", causes->items[i].name->category);
        json_put_string(out, "name", causes->items[i].name->name);
        json_put_integer(out, "self_ns", causes->items[i].own_ns);
        json_put_integer(out, "others_ns", causes->items[i].others_ns);
        buffer_put_char(out, '}');
    }
    buffer_put_char(out, ']');
}

static void put_label(struct buffer *out, const struct meeting_label *label)
{
    json_put_string(out, "collective", label->name);
    json_put_string(out, "group", label->group);
    json_put_count(out, "sequence", label->sequence);
    json_put_count(out, "step", label->step);
}

static void put_row(struct buffer *out, const struct rank_row *row)
{
    json_put_integer(out, "rank", row->rank);
    json_put_string(out, "host", row->host);
    json_put_integer(out, "waited_ns", row->waited_ns);
    json_put_integer(out, "caused_ns", row->caused_ns);
    json_put_integer(out, "late_ns", row->late_ns);
    json_put_integer(out, "times_last", row->last_count);
    json_put_integer(out, "collectives", row->collective_count);
    json_put_integer(out, "bytes", row->bytes);
    json_put_integer(out, "total_ns", row->shares.total_ns);
    json_put_integer(out, "compute_ns", row->shares.compute_ns);
    json_put_integer(out, "communication_ns", row->shares.communication_ns);
    json_put_integer(out, "overlap_ns", row->shares.overlap_ns);
    json_put_bool(out, "damaged", row->is_damaged);
    json_put_integer(out, "stretches", row->causes.stretch_count);
    put_causes(out, &row->causes);
}

static void put_stuck(struct buffer *out, const struct rank_stuck *stuck)
{
    put_label(out, &stuck->at);
    json_put_integer(out, "start_ns", stuck->entered_ns);
    json_put_integer(out, "waited_ns", stuck->waited_ns);
    json_put_bool(out, "unfinished", stuck->is_unfinished);
    json_put_key(out, "entered");
    put_ranks(out, stuck->entered, stuck->entered_count);
    json_put_key(out, "absent");
    buffer_put_char(out, '[');
    for (size_t i = 0; i < stuck->absent_count; i++) {
        const struct absentee *absentee = &stuck->absent[i];
        const char *last = absentee->last_span ? absentee->last_span->name : NULL;
        buffer_put_text(out, i ? ", {" : "{");
        json_put_integer(out, "rank", absentee->rank);
        json_put_string(out, "trace",
                        !absentee->has_trace   ? "missing"
                        : absentee->is_damaged ? "damaged"
                                               : "whole");
        json_put_string(out, "inside", absentee->is_in_last_span ? last : NULL);
        json_put_string(out, "after", absentee->is_in_last_span ? NULL : last);
        buffer_put_char(out, '}');
    }
    buffer_put_char(out, ']');
}

static void put_clocks(struct buffer *out, const struct clocks *clocks)
{
    size_t count = clocks->count > 1 ? clocks->count : 0;
    open_list(out, "clocks");
    for (size_t i = 0; i < count; i++) {
        const struct host_clock *host = &clocks->hosts[i];
        const struct correction *correction = &clocks->corrections.items[i];
        open_item(out, i);
        json_put_string(out, "host", clocks_name(clocks, i));
        json_put_string(out, "reference",
                        host->is_alone ? NULL : clocks_name(clocks, host->reference));
        json_put_integer(out, "at_ns", correction->at_ns);
        json_put_integer(out, "offset_ns", correction->offset_ns);
        json_put_integer(out, "drift_ppb", correction->drift_ppb);
        json_put_count(out, "uncertainty_ns", host->uncertainty_ns);
        json_put_integer(out, "contradictions", host->contradictions);
        buffer_put_char(out, '}');
    }
    close_list(out, count);
}

static void put_notes(struct buffer *out, const struct ranks_report *report)
{
    size_t count = 0;
    open_list(out, "partial");
    for (size_t note = 0; note < RANKS_NOTES; note++) {
        struct buffer words = {0};
        const char *key = ranks_put_note(&words, report, note);
        if (key) {
            open_item(out, count++);
            json_put_string(out, "reason", key);
            json_put_string(out, "explanation", buffer_text(&words));
            buffer_put_char(out, '}');
        }
        out->failed |= words.failed;
        buffer_free(&words);
    }
    close_list(out, count);
}

void render_ranks_json(const struct ranks_view *view, struct buffer *out)
{
    const struct ranks_report *report = view->report;
    buffer_put_char(out, '{');
    open_list(out, "ranks");
    for (size_t i = 0; i < report->row_count; i++) {
        open_item(out, i);
        put_row(out, &report->rows[i]);
        buffer_put_char(out, '}');
    }
    close_list(out, report->row_count);

    open_list(out, "stragglers");
    for (size_t i = 0, count = 0; i < report->row_count; i++)
        if (report->rows[i].is_straggler)
            buffer_printf(out, "%s%" PRIu32, count++ ? ", " : "", report->rows[i].rank);
    close_list(out, 0);

    open_list(out, "delays");
    for (size_t i = 0; i < report->delay_count; i++) {
        open_item(out, i);
        json_put_integer(out, "rank", report->delays[i].rank);
        put_label(out, &report->delays[i].at);
        json_put_integer(out, "caused_ns", report->delays[i].caused_ns);
        put_causes(out, &report->delays[i].causes);
        buffer_put_char(out, '}');
    }
    close_list(out, report->delay_count);

    open_list(out, "stuck");
    for (size_t i = 0; i < report->stuck_count; i++) {
        open_item(out, i);
        put_stuck(out, &report->stuck[i]);
        buffer_put_char(out, '}');
    }
    close_list(out, report->stuck_count);

    put_clocks(out, &report->clocks);
    put_notes(out, report);
    buffer_put_text(out, "\n  \"missing_ranks\": ");
    put_ranks(out, report->missing, report->missing_count);
    buffer_printf(out, ",\n  \"world_size\": %" PRIu32, report->world_size);
    json_put_integer(out, "matched", report->matched_count);
    json_put_integer(out, "dropped", report->dropped);
    json_put_bool(out, "complete", ranks_are_complete(report));
    buffer_put_text(out, "\n}\n");
}
