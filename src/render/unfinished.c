/* What each thread was doing when its recording ended. A leak can leave many thousands of spans
 * open, so only the two ends of a long stack are shown. */
#include <inttypes.h>

#include "render/display.h"
#include "render/stats_view.h"
#include "render/units.h"

enum { SHOWN_THREADS = 12, SHOWN_SPANS = 10 };

static void put_identity(struct buffer *line, const char *what, int64_t id, const char *name)
{
    buffer_printf(line, "%s %" PRId64, what, id);
    if (*name)
        buffer_printf(line, " (%s)", name);
}

static void put_span(struct buffer *line, const struct unfinished_span *span, size_t depth)
{
    buffer_printf(line, "  %9s  %*s%s", format_duration(span->open_ns).text, (int)depth * 2, "",
                  span->row->name);
    if (*span->row->category)
        buffer_printf(line, "  [%s]", span->row->category);
}

static void put_thread(const struct stats_view *view, const struct unfinished_thread *thread,
                       struct buffer *line, struct buffer *out)
{
    put_identity(line, "  thread", thread->tid, thread->thread_name);
    put_identity(line, " of process", thread->pid, thread->process_name);
    if (*thread->host)
        buffer_printf(line, " on %s", thread->host);
    display_take_line(out, line, view->width);

    /* A line that says "1 more" could as well be that span. */
    size_t hidden = thread->span_count > SHOWN_SPANS + 1 ? thread->span_count - SHOWN_SPANS : 0;
    for (size_t i = 0, depth = 0; i < thread->span_count; depth++) {
        if (hidden && i == SHOWN_SPANS / 2) {
            buffer_printf(line, "  %9s  %*s... %s more", "", (int)depth * 2, "",
                          format_count((int64_t)hidden).text);
            i += hidden;
        } else {
            put_span(line, &thread->spans[i++], depth);
        }
        display_take_line(out, line, view->width);
    }
}

void render_unfinished(const struct stats_view *view, struct buffer *out)
{
    if (!view->unfinished_count)
        return;
    struct buffer line = {0};
    struct figure count = format_count((int64_t)view->unfinished_count);
    if (view->is_live)
        buffer_printf(&line, "Open now: %s %s.", count.text,
                      view->unfinished_count == 1 ? "span" : "spans");
    else
        buffer_printf(&line, "Unfinished: %s %s still open at the end, and in no total.",
                      count.text, view->unfinished_count == 1 ? "span was" : "spans were");
    if (view->stats->dropped)
        buffer_put_text(&line, " Some may have ended during a gap, while events were dropped.");
    display_take_paragraph(out, &line, view->width);

    size_t shown = view->thread_count > SHOWN_THREADS + 1 ? SHOWN_THREADS : view->thread_count;
    for (size_t i = 0; i < shown; i++)
        put_thread(view, view->threads[i], &line, out);
    if (shown < view->thread_count) {
        buffer_printf(&line, "  ... %s more threads",
                      format_count((int64_t)(view->thread_count - shown)).text);
        display_take_line(out, &line, view->width);
    }
    buffer_put_char(out, '\n');
    buffer_free(&line);
}
