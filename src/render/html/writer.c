#include "render/html/writer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "render/display.h"

/* The most that is kept of a text. No byte becomes more than 6, so it fits a struct markup. */
enum { NAME_BYTES = 240, SENTENCE_NAME_BYTES = 72, CATEGORY_BYTES = 48 };

#define NO_BREAK_SPACE "\u00a0"

void page_writer_init(struct page_writer *page, const struct page_content *content)
{
    const struct stats *stats = content->stats;
    bool has_interval = stats->from_ns <= stats->to_ns;
    *page = (struct page_writer){.content = content,
                                 .time_use = find_time_use(stats, content->why),
                                 .from_ns = has_interval ? stats->from_ns : 0,
                                 .duration_ns = has_interval ? stats->to_ns - stats->from_ns : 0};
}

void page_writer_free(struct page_writer *page)
{
    buffer_free(&page->data);
    buffer_free(&page->notes);
    buffer_free(&page->names);
    free(page->named_rows);
    hash_index_free(&page->name_index);
}

/* ---- Text ---- */

/* By bytes, not by width: a name may be megabytes of accents. */
static void put_shortened(struct buffer *out, const char *string, size_t limit)
{
    struct text text = text_of(string);
    struct buffer kept = {0};
    if (text.size <= limit) {
        buffer_put_utf8(&kept, text);
    } else {
        size_t tail_at = utf8_prefix(text, text.size - limit / 4 + UTF8_MAX_BYTES);
        buffer_put_utf8(&kept, (struct text){string, utf8_prefix(text, limit / 4 * 3)});
        buffer_put_text(&kept, "\u2026");
        buffer_put_utf8(&kept, (struct text){string + tail_at, text.size - tail_at});
    }
    display_put(out, buffer_text(&kept), DISPLAY_UNLIMITED);
    out->failed |= kept.failed;
    buffer_free(&kept);
}

static void put_html(struct buffer *out, const char *text, size_t limit)
{
    struct buffer shown = {0};
    put_shortened(&shown, text, limit);
    for (const char *at = buffer_text(&shown); *at; at++) {
        if (strchr("&<>\"'", *at))
            buffer_printf(out, "&#%d;", *at);
        else
            buffer_put_char(out, *at);
    }
    out->failed |= shown.failed;
    buffer_free(&shown);
}

/* With no "<", nothing can end the script element that holds it, or open a comment there. */
static void put_json(struct buffer *out, const char *text, size_t limit)
{
    struct buffer shown = {0};
    put_shortened(&shown, text, limit);
    buffer_put_char(out, '"');
    for (const char *at = buffer_text(&shown); *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_put_char(out, '\\');
        if (*at == '<')
            buffer_put_text(out, "\\u003c");
        else
            buffer_put_char(out, *at);
    }
    buffer_put_char(out, '"');
    out->failed |= shown.failed;
    buffer_free(&shown);
}

static struct markup markup_of(struct buffer *text)
{
    struct markup markup;
    if (text->failed || !text_copy(markup.text, sizeof markup.text, text_of(buffer_text(text))))
        markup = (struct markup){"?"};
    buffer_free(text);
    return markup;
}

struct markup html_text(const char *text)
{
    struct buffer html = {0};
    put_html(&html, text, NAME_BYTES);
    return markup_of(&html);
}

/* <bdi> keeps a name in a right-to-left script from reordering the figures beside it. */
static void put_name(struct buffer *html, const char *name)
{
    buffer_put_text(html, "<bdi class=\"name\">");
    put_html(html, *name ? name : "\"\"", SENTENCE_NAME_BYTES);
    buffer_put_text(html, "</bdi>");
}

struct markup html_name(const char *name)
{
    struct buffer html = {0};
    put_name(&html, name);
    return markup_of(&html);
}

struct markup html_holder(const struct memory_holder *holder)
{
    struct buffer html = {0};
    put_name(&html, holder->name);
    if (holder->pass)
        buffer_printf(&html, " (%s)", holder->pass);
    return markup_of(&html);
}

struct markup html_device(const struct memory_report *memory, const struct memory_device *device)
{
    struct buffer html = {0};
    put_name(&html, device->name);
    if (strcmp(memory->devices[0].host, memory->devices[memory->device_count - 1].host) != 0) {
        buffer_put_text(&html, " of ");
        put_name(&html, device->host);
    }
    return markup_of(&html);
}

void track_label(const struct overview_track *track, struct buffer *out)
{
    const char *name =
        telling_thread_name(track->name, track->process_name, track->tid == track->pid);
    size_t size = strlen(name);
    while (size && name[size - 1] == ' ')
        size--;
    if (size)
        buffer_append(out, name, size);
    else
        buffer_printf(out, "thread %" PRId64, track->tid);
}

void process_label(const struct overview_track *track, struct buffer *out)
{
    if (track->rank.is_known)
        buffer_printf(out, "Rank %" PRIu32 ": ", track->rank.number);
    buffer_printf(out, "%s %" PRId64, *track->process_name ? track->process_name : "process",
                  track->pid);
    if (*track->host)
        buffer_printf(out, " on %s", track->host);
}

struct markup html_track(const struct overview_track *track, bool names_process)
{
    struct buffer label = {0};
    track_label(track, &label);
    if (names_process) {
        buffer_put_text(&label, " of ");
        process_label(track, &label);
    }
    struct markup markup = html_name(buffer_text(&label));
    buffer_free(&label);
    return markup;
}

struct markup html_counted(int64_t count, const char *noun)
{
    struct buffer text = {0};
    put_counted(&text, count, noun);
    return markup_of(&text);
}

struct figure html_share(int64_t part, int64_t whole)
{
    struct figure plain = format_share(part, whole), escaped;
    if (plain.text[0] != '<')
        return plain;
    snprintf(escaped.text, sizeof escaped.text, "&lt;%.16s", plain.text + 1);
    return escaped;
}

static struct figure typeset(struct figure plain)
{
    char *space = strchr(plain.text, ' ');
    if (!space)
        return plain;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%.*s" NO_BREAK_SPACE "%.4s",
             (int)(space - plain.text), plain.text,
             strcmp(space + 1, "us") == 0 ? "\u00b5s" : space + 1);
    return figure;
}

struct figure html_duration(int64_t ns)
{
    return typeset(format_duration(ns));
}

struct figure html_bytes(int64_t bytes)
{
    return typeset(format_bytes((struct number){.integer = bytes}));
}

void page_note(struct page_writer *page, const char *format, ...)
{
    char sentence[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    buffer_printf(&page->notes, "%s%s", page->notes.size ? " " : "", sentence);
}

/* ---- Data ---- */

static void start_value(struct page_writer *page, const char *key)
{
    struct buffer *data = &page->data;
    if (data->size && !strchr("[{", data->data[data->size - 1]))
        buffer_put_char(data, ',');
    if (key)
        buffer_printf(data, "\"%s\":", key);
}

void data_open(struct page_writer *page, const char *key, char bracket)
{
    start_value(page, key);
    buffer_put_char(&page->data, bracket);
}

void data_close(struct page_writer *page, char bracket)
{
    buffer_put_char(&page->data, bracket);
}

void data_integer(struct page_writer *page, const char *key, int64_t value)
{
    start_value(page, key);
    buffer_put_decimal(&page->data, value);
}

void data_number(struct page_writer *page, struct number value)
{
    start_value(page, NULL);
    render_number(&page->data, value);
}

void data_text(struct page_writer *page, const char *key, const char *text)
{
    start_value(page, key);
    put_json(&page->data, text, NAME_BYTES);
}

/* Negative if there is no room. */
static int64_t number_of(struct page_writer *page, const struct stats_row *row)
{
    static const char *const colours[SPAN_KINDS] = {
        [KIND_OTHER] = "other",      [KIND_OPERATOR] = "operator",  [KIND_RUNTIME] = "runtime",
        [KIND_DEVICE] = "device",    [KIND_DEVICE_COPY] = "device", [KIND_LAYER] = "layer",
        [KIND_ANNOTATION] = "label", [KIND_DEVICE_NOTE] = "label",  [KIND_STEP] = "step",
        [KIND_SUMMARY] = "step"};
    uint64_t hash = hash_mix(0, (uintptr_t)row);
    struct hash_search search = hash_search_for(hash);
    for (uint32_t at; hash_index_next(&page->name_index, &search, &at);)
        if (page->named_rows[at] == row)
            return at;
    page->lacks_names |= page->names.size + sizeof(struct markup) > NAMES_MAX_BYTES;
    if (page->lacks_names)
        return -1;
    if (!ARRAY_RESERVE(page->named_rows, page->name_capacity, page->name_count + 1) ||
        !hash_index_add(&page->name_index, hash, (uint32_t)page->name_count)) {
        page->names.failed = true;
        return -1;
    }
    buffer_put_text(&page->names, page->name_count ? ",[" : "[");
    put_json(&page->names, row->name, NAME_BYTES);
    buffer_put_char(&page->names, ',');
    put_json(&page->names, row->category, CATEGORY_BYTES);
    buffer_printf(&page->names, ",\"%s\"]", colours[span_kind_of(row)]);
    page->named_rows[page->name_count] = row;
    return (int64_t)page->name_count++;
}

void data_name(struct page_writer *page, const struct stats_row *row)
{
    data_integer(page, NULL, number_of(page, row));
}
