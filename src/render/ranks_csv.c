/* The answer as one CSV table, a rank to a line. */
#include <inttypes.h>

#include "render/csv.h"
#include "render/ranks_render.h"

static const char heading[] =
    "rank,host,trace,straggler,waited_ns,caused_ns,late_ns,times_last,collectives,bytes,total_ns,"
    "compute_ns,communication_ns,overlap_ns,cause_self_ns,cause_others_ns,cause,never_entered\n";

static void put_absence(struct buffer *out, const struct ranks_report *report, uint32_t rank)
{
    struct buffer words = {0};
    for (size_t i = 0; i < report->stuck_count && !words.size; i++)
        for (size_t at = 0; at < report->stuck[i].absent_count; at++)
            if (report->stuck[i].absent[at].rank == rank)
                ranks_put_meeting(&words, &report->stuck[i].at);
    csv_put_text(out, buffer_text(&words));
    buffer_put_char(out, '\n');
    out->failed |= words.failed;
    buffer_free(&words);
}

static void put_row(struct buffer *out, const struct rank_row *row)
{
    const struct rank_cause *cause = row->causes.items;
    const int64_t values[] = {
        row->waited_ns,         row->caused_ns,         row->late_ns,
        row->last_count,        row->collective_count,  row->bytes,
        row->shares.total_ns,   row->shares.compute_ns, row->shares.communication_ns,
        row->shares.overlap_ns, cause->own_ns,          cause->others_ns};
    buffer_put_decimal(out, row->rank);
    csv_put_text(out, row->host);
    buffer_printf(out, ",%s,%s", row->is_damaged ? "damaged" : "whole",
                  row->is_straggler ? "true" : "false");
    for (size_t i = 0; i < COUNT_OF(values); i++)
        buffer_printf(out, ",%" PRId64, values[i]);
    csv_put_text(out, row->causes.count ? cause->name->name : "");
}

void render_ranks_csv(const struct ranks_view *view, struct buffer *out)
{
    const struct ranks_report *report = view->report;
    buffer_put_text(out, heading);
    for (size_t i = 0; i < report->row_count; i++) {
        put_row(out, &report->rows[i]);
        put_absence(out, report, report->rows[i].rank);
    }
    for (size_t i = 0; i < report->missing_count; i++)
        buffer_printf(out, "%" PRIu32 ",,missing,,,,,,,,,,,,,,,\n", report->missing[i]);
}
