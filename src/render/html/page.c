/* The frame of the page, its list of sections, and the sum that bounds its size. */
#include "opscope/opscope.h"
#include "render/html/writer.h"

static const struct page_section *const sections[] = {
    &spans_section, &layers_section, &flame_section,    &steps_section,
    &ranks_section, &memory_section, &timeline_section, &counters_section};

/* Every list has a limit, and every item a longest spelling, with its punctuation. */
enum {
    INTEGER = 21,
    REAL = 26,
    INDEX = 6, /* of a name or a node */
    TEXT = 1500,
    ROW = INDEX + 3,
    FIXED_BYTES = 2 * PAGE_ASSET_MAX_BYTES + 50 * 1000, /* with findings, headings and notes */
    TABLES_BYTES = PAGE_MAX_SPAN_ROWS * (ROW + 7 * INTEGER) +
                   PAGE_MAX_LAYER_ROWS * (ROW + 6 * INTEGER) +
                   PAGE_MAX_COUNTER_ROWS * (ROW + 5 * REAL),
    FLAME_BYTES = PAGE_MAX_FLAME_NODES * (ROW + INDEX + 3 * INTEGER),
    STEPS_BYTES = STEP_TIMES_MAX_POINTS * (ROW + 7 * INTEGER),
    RANKS_BYTES = RANKS_HEAT_ROWS * (RANKS_HEAT_COLUMNS + 4) * INTEGER,
    MEMORY_BYTES = PAGE_MAX_DEVICES * (MEMORY_MAX_POINTS * (3 + 3 * INTEGER) +
                                       (3 + 3 * PAGE_MAX_HOLDERS) * (TEXT + 2 * INTEGER)),
    TIMELINE_BYTES = OVERVIEW_MAX_SPANS * (INDEX + 2 * INTEGER) +
                     PAGE_MAX_TRACKS * (ACTIVITY_SLICES + 2 * TEXT + 8 * INTEGER),
};

_Static_assert(FIXED_BYTES + NAMES_MAX_BYTES + TABLES_BYTES + FLAME_BYTES + STEPS_BYTES +
                       RANKS_BYTES + MEMORY_BYTES + TIMELINE_BYTES <=
                   PAGE_MAX_BYTES,
               "the limits allow a page that is too long");

static void put_head(const struct page_content *content, struct buffer *out)
{
    buffer_printf(out,
                  "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'sha256-%s'; script-src 'sha256-%s'; img-src data:; "
                  "base-uri 'none'; form-action 'none'\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<meta name=\"color-scheme\" content=\"light dark\">\n"
                  "<link rel=\"icon\" href=\"data:,\">\n"
                  "<title>%s \u00b7 opscope report</title>\n<style>%s</style>\n</head>\n<body>\n",
                  content->style->sha256_base64, content->script->sha256_base64,
                  html_text(content->title).text, content->style->text);
}

static void put_figure(struct buffer *out, const char *title, struct figure figure)
{
    buffer_printf(out, "<div><dt>%s</dt><dd>%s</dd></div>\n", title, figure.text);
}

static void put_header(const struct page_writer *page, struct buffer *out)
{
    const struct page_content *content = page->content;
    buffer_printf(out, "<header>\n<p class=\"brand\">opscope report</p>\n<h1><bdi>%s</bdi></h1>\n",
                  html_text(content->title).text);
    if (*content->selection)
        buffer_printf(out,
                      "<p class=\"caption\">Only the part chosen by <code>%s</code>. Times count "
                      "from its start.</p>\n",
                      html_text(content->selection).text);
    buffer_put_text(out, "<dl class=\"figures\">\n");
    put_figure(out, "Duration", html_duration(page->duration_ns));
    put_figure(out, "Spans", format_count(page->time_use.span_count));
    if (content->overview->process_count > 1)
        put_figure(out, "Processes", format_count((int64_t)content->overview->process_count));
    if (content->steps->count)
        put_figure(out, "Steps", format_count((int64_t)content->steps->count));
    if (content->steps->count > 2)
        put_figure(out, "Median step", html_duration(content->steps->median_ns));
    if (page->time_use.device.self_ns)
        put_figure(out, "GPU time", html_duration(page->time_use.device.self_ns));
    const struct memory_device *device;
    if (highest_peaks(content->memory, &device, 1))
        put_figure(out, "Peak memory", html_bytes(device->bytes[AT_PEAK]));
    buffer_put_text(out, "</dl>\n</header>\n");
}

static void put_links(const bool *is_shown, struct buffer *out)
{
    buffer_put_text(out, "<nav aria-label=\"Sections\"><a href=\"#findings\">Findings</a>");
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (is_shown[i])
            buffer_printf(out, "<a href=\"#%s\">%s</a>", sections[i]->id, sections[i]->title);
    buffer_put_text(out, "</nav>\n");
}

static void put_section(struct page_writer *page, const struct page_section *section,
                        struct buffer *out)
{
    section->put(page);
    buffer_printf(out,
                  "<section id=\"%s\">\n<h2>%s</h2>\n<p class=\"caption\">%s</p>\n"
                  "<div data-view=\"%s\"><script type=\"application/json\">{%s}</script></div>\n",
                  section->id, section->title, section->caption, section->view,
                  buffer_text(&page->data));
    if (page->notes.size)
        buffer_printf(out, "<p class=\"note\">%s</p>\n", buffer_text(&page->notes));
    buffer_put_text(out, "</section>\n");
    out->failed |= page->data.failed || page->notes.failed;
    buffer_clear(&page->data);
    buffer_clear(&page->notes);
}

static void put_hints(const struct page_content *content, const bool *is_shown, struct buffer *out)
{
    bool has_any = false;
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (is_shown[i] || !sections[i]->hint)
            continue;
        if (!has_any)
            buffer_printf(out,
                          "<section id=\"absent\">\n<h2>Not in this %s</h2>\n"
                          "<ul class=\"findings\">\n",
                          *content->selection ? "part of the trace" : "trace");
        has_any = true;
        buffer_printf(out, "<li><span class=\"subject\">%s</span><p>%s</p></li>\n",
                      sections[i]->title, sections[i]->hint);
    }
    if (has_any)
        buffer_put_text(out, "</ul>\n</section>\n");
}

static void put_end(struct page_writer *page, struct buffer *out)
{
    buffer_printf(out,
                  "</main>\n<footer>Made by opscope " OPSCOPE_VERSION
                  ". This page loads nothing from any network.%s</footer>\n"
                  "<script type=\"application/json\" id=\"names\">[%s]</script>\n"
                  "<script>%s</script>\n</body>\n</html>\n",
                  page->lacks_names ? " It had no room for some of the trace\u2019s names." : "",
                  buffer_text(&page->names), page->content->script->text);
    out->failed |= page->names.failed;
}

void render_page(const struct page_content *content, struct buffer *out)
{
    struct page_writer page;
    page_writer_init(&page, content);
    bool is_shown[COUNT_OF(sections)];
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        is_shown[i] = sections[i]->has_data(&page);

    put_head(content, out);
    put_header(&page, out);
    put_links(is_shown, out);
    buffer_put_text(
        out, "<main>\n<section id=\"findings\">\n<h2>Findings</h2>\n<ul class=\"findings\">\n");
    put_findings(&page, out);
    buffer_put_text(out, "</ul>\n<noscript><p class=\"note\">The tables and charts need "
                         "JavaScript.</p></noscript>\n</section>\n");
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (is_shown[i])
            put_section(&page, sections[i], out);
    put_hints(content, is_shown, out);
    put_end(&page, out);
    page_writer_free(&page);
}
