/* Names on their way to a terminal. Whatever could move the cursor, change colours or reorder a
 * line is spelled out, as \n, \x1b or \u202e. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"

#define DISPLAY_UNLIMITED SIZE_MAX

/* The columns that display_put() takes. */
size_t display_width(const char *text);

/* Appends `text`, with "..." for its middle if it is wider than `limit`. Returns the width. */
size_t display_put(struct buffer *out, const char *text, size_t limit);

/* Appends a JSON string that reads back as `text`, and is as safe to print. */
void display_put_json(struct buffer *out, const char *text);

/* Appends words that are safe to show as lines of at most `limit` bytes. */
void display_put_wrapped(struct buffer *out, const char *text, size_t limit);

/* Both free `text`. A paragraph is our own words, wrapped; a line may hold names, and is cut. */
void display_take_paragraph(struct buffer *out, struct buffer *text, size_t limit);
void display_take_line(struct buffer *out, struct buffer *text, size_t limit);

/* The width of the terminal at `fd`, else $COLUMNS, else 0. */
size_t terminal_width(int fd);

/* A thread that nobody named has its process's name, which says nothing. It may be empty. */
const char *telling_thread_name(const char *name, const char *process_name, bool is_main);
