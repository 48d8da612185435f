/* The data of the timeline: the busiest tracks, each with its activity and its longest spans. */
#include <math.h>
#include <stdlib.h>

#include "render/html/writer.h"

/* A slice's share of busy time is one letter, from "a" for none to "z" for all. */
enum { BUSY_LEVELS = 'z' - 'a' };

struct shown_track {
    const struct overview_track *track;
    uint32_t place;
};

static bool has_timeline(const struct page_writer *page)
{
    return page->content->overview->span_count && page->duration_ns;
}

/* A reader finds the way by the steps, so the first process's are shown however idle they are. */
static int compare_by_interest(const void *left, const void *right)
{
    const struct shown_track *a = left, *b = right;
    int order = COMPARE(b->track->has_steps && !b->track->process,
                        a->track->has_steps && !a->track->process);
    order = order ? order : COMPARE(b->track->busy_ns, a->track->busy_ns);
    return order ? order : COMPARE(a->place, b->place);
}

static int compare_for_display(const void *left, const void *right)
{
    const struct overview_track *a = ((const struct shown_track *)left)->track;
    const struct overview_track *b = ((const struct shown_track *)right)->track;
    int order = COMPARE(a->rank.number, b->rank.number);
    order = order ? order : COMPARE(a->process, b->process);
    order = order ? order : COMPARE(a->is_device, b->is_device);
    order = order ? order : COMPARE(b->has_steps, a->has_steps);
    return order ? order : compare_by_interest(left, right);
}

static int compare_spans(const void *left, const void *right)
{
    const struct overview_span *a = left, *b = right;
    int order = COMPARE(a->start_ns, b->start_ns);
    order = order ? order : COMPARE(b->duration_ns, a->duration_ns);
    return order ? order : COMPARE(b->number, a->number);
}

static void put_activity(struct page_writer *page, const struct activity *activity)
{
    int64_t slice_ns = (int64_t)1 << activity->shift;
    int64_t first = activity->from_ns / slice_ns, last = activity->to_ns / slice_ns;
    char letters[ACTIVITY_SLICES + 1] = {0};
    for (int64_t i = 0; activity->is_used && i <= last - first; i++) {
        double share = MIN(activity_busy_ns(activity, first + i) / (double)slice_ns, 1);
        long level = lround(share * BUSY_LEVELS);
        letters[i] = (char)('a' + MAX(level, share > 0));
    }
    data_integer(page, "slice", slice_ns);
    data_integer(page, "firstSlice", first * slice_ns - page->from_ns);
    buffer_printf(&page->data, ",\"activity\":\"%s\"", letters);
}

/* Three numbers a span: its start, from the last one's; its length, which is -1 less that if it is
 * unfinished; and its name. */
static void put_spans(struct page_writer *page, const struct overview_span *spans, uint32_t place)
{
    int64_t last_start_ns = page->from_ns;
    data_open(page, "spans", '[');
    for (const struct overview_span *span = spans;
         span < spans + page->content->overview->span_count; span++) {
        /* Some of those that tie with the longest left out would look like all there were. */
        if (span->track != place ||
            span->duration_ns <= page->content->overview->longest_omitted_ns)
            continue;
        data_integer(page, NULL, span->start_ns - last_start_ns);
        data_integer(page, NULL, span->is_unfinished ? -1 - span->duration_ns : span->duration_ns);
        data_name(page, span->row);
        last_start_ns = span->start_ns;
    }
    data_close(page, ']');
}

static void put_label(struct page_writer *page, const char *key, const struct overview_track *track,
                      void (*label)(const struct overview_track *, struct buffer *))
{
    struct buffer text = {0};
    label(track, &text);
    data_text(page, key, buffer_text(&text));
    page->data.failed |= text.failed;
    buffer_free(&text);
}

static void put_tracks(struct page_writer *page, const struct shown_track *shown, size_t count,
                       const struct overview_span *spans)
{

    data_integer(page, "duration", page->duration_ns);
    data_integer(page, "firstTime", page->content->overview->from_ns - page->from_ns);
    data_integer(page, "lastTime", page->content->overview->to_ns - page->from_ns);
    data_integer(page, "lacksSpans", page->content->overview->longest_omitted_ns >= 0);
    data_open(page, "tracks", '[');
    for (size_t i = 0; i < count; i++) {
        const struct overview_track *track = shown[i].track;
        data_open(page, NULL, '{');
        if (!i || track->process != shown[i - 1].track->process)
            put_label(page, "process", track, process_label);
        put_label(page, "name", track, track_label);
        data_integer(page, "busy", track->busy_ns);
        put_activity(page, &track->activity);
        put_spans(page, spans, shown[i].place);
        data_close(page, '}');
    }
    data_close(page, ']');
}

static void note_omissions(struct page_writer *page, size_t shown_count)
{
    const struct overview *overview = page->content->overview;
    int64_t track_count = (int64_t)overview->track_count + overview->ignored_tracks;
    if ((int64_t)shown_count < track_count)
        page_note(page, "This page holds %zu of %s tracks, the busiest%s%s.", shown_count,
                  format_count(track_count).text, overview->ignored_tracks ? " of the first " : "",
                  overview->ignored_tracks ? format_count(OVERVIEW_MAX_TRACKS).text : "");
    if (overview->longest_omitted_ns >= 0)
        page_note(page,
                  "Spans of up to %s are left out, though the strip above each track counts them.",
                  html_duration(overview->longest_omitted_ns).text);
    if (page->notes.size)
        page_note(page, "<code>opscope view</code> shows everything.");
}

static void put_timeline(struct page_writer *page)
{
    const struct overview *overview = page->content->overview;
    struct shown_track *shown = calloc(overview->track_count, sizeof *shown);
    struct overview_span *spans = calloc(overview->span_count, sizeof *spans);
    page->data.failed |= !shown || !spans;
    if (shown && spans) {
        for (uint32_t i = 0; i < overview->track_count; i++)
            shown[i] = (struct shown_track){overview->tracks[i], i};
        size_t count = MIN(overview->track_count, PAGE_MAX_TRACKS);
        qsort(shown, overview->track_count, sizeof *shown, compare_by_interest);
        qsort(shown, count, sizeof *shown, compare_for_display);
        memcpy(spans, overview->spans, overview->span_count * sizeof *spans);
        qsort(spans, overview->span_count, sizeof *spans, compare_spans);
        put_tracks(page, shown, count, spans);
        note_omissions(page, count);
    }
    free(shown);
    free(spans);
}

const struct page_section timeline_section = {
    .id = "timeline",
    .title = "Timeline",
    .view = "timeline",
    .caption = "Drag across it to zoom in. The strip above each track shows how busy it was.",
    .has_data = has_timeline,
    .put = put_timeline};
