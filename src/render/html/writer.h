/* What the parts of the page share. Text from a trace reaches the page only through this file,
 * which shortens it, spells out its control characters, and escapes it. */
#pragma once

#include "render/html/page.h"
#include "render/units.h"

enum { NAMES_MAX_BYTES = 800 * 1000 };

struct page_writer {
    const struct page_content *content;
    struct time_use time_use;
    int64_t from_ns; /* the page's times are from here */
    int64_t duration_ns;

    /* Of the section that is being written. */
    struct buffer data;  /* JSON, for its view */
    struct buffer notes; /* HTML: what was left out */

    /* The names that data refers to by number. */
    struct buffer names; /* the items of a JSON list */
    const struct stats_row **named_rows;
    size_t name_count;
    size_t name_capacity;
    struct hash_index name_index;
    bool lacks_names; /* one had no room */
};

void page_writer_init(struct page_writer *page, const struct page_content *content);
void page_writer_free(struct page_writer *page);

/* Returned by value, so that `html_text(name).text` can be an argument. */
struct markup {
    char text[2048];
};

struct markup html_text(const char *text);
struct markup html_name(const char *name); /* set apart from the sentence around it */
struct markup html_holder(const struct memory_holder *holder);
struct markup html_device(const struct memory_report *memory, const struct memory_device *device);
struct markup html_track(const struct overview_track *track, bool names_process);
struct markup html_counted(int64_t count, const char *noun); /* "1 span", "2 spans" */

struct figure html_share(int64_t part, int64_t whole);

/* A line never breaks before the unit. */
struct figure html_duration(int64_t ns);
struct figure html_bytes(int64_t bytes);

/* Each of these appends to the data, with a comma in front if one is needed. */
void data_open(struct page_writer *page, const char *key, char bracket); /* `key` may be NULL */
void data_close(struct page_writer *page, char bracket);
void data_integer(struct page_writer *page, const char *key, int64_t value);
void data_number(struct page_writer *page, struct number value);
void data_text(struct page_writer *page, const char *key, const char *text);
void data_name(struct page_writer *page, const struct stats_row *row);

/* A sentence under the section. */
void page_note(struct page_writer *page, const char *format, ...) PRINTF_LIKE(2, 3);

void track_label(const struct overview_track *track, struct buffer *out);
void process_label(const struct overview_track *track, struct buffer *out);

/* The devices with the highest peaks above 0, highest first. Returns how many, up to `limit`. */
size_t highest_peaks(const struct memory_report *memory, const struct memory_device **devices,
                     size_t limit);

/* A section is a heading and a view, which the script draws from the section's data. To add one,
 * list it in page.c, and add its view to `views` in the script. */
struct page_section {
    const char *id;
    const char *title;
    const char *view;
    const char *caption;
    const char *hint; /* how to get what it needs, or NULL if it will not be missed */
    bool (*has_data)(const struct page_writer *page);
    void (*put)(struct page_writer *page);
};

/* What each holds at most, and so how many bytes its data can take, is in page.c. */
extern const struct page_section spans_section, layers_section, counters_section, flame_section,
    steps_section, ranks_section, memory_section, timeline_section;

enum {
    PAGE_MAX_SPAN_ROWS = 2000,
    PAGE_MAX_LAYER_ROWS = 1000,
    PAGE_MAX_COUNTER_ROWS = 200,
    PAGE_MAX_FLAME_NODES = 8000,
    PAGE_MAX_DEVICES = 8,
    PAGE_MAX_HOLDERS = 5,
    PAGE_MAX_TRACKS = 64,
};

/* The items of the list of findings. */
void put_findings(const struct page_writer *page, struct buffer *out);
