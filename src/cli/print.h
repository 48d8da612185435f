/* Printing a result, and the options that say how. */
#pragma once

#include "cli/verb.h"
#include "render/display.h"
#include "render/stats_render.h"

/* Writes the text to stdout, and frees it. */
bool print_result(struct buffer *text, struct error *error);

/* The options of every analysis, and those of the verbs that print statistics. */
/* clang-format off */
#define PRINT_LETTERS "f:n:"
#define PRINT_OPTIONS {"format", required_argument, NULL, 'f'}, {"top", required_argument, NULL, 'n'}
#define TABLE_LETTERS PRINT_LETTERS "s:"
#define TABLE_OPTIONS \
    PRINT_OPTIONS, {"sort", required_argument, NULL, 's'}, {"ascending", no_argument, NULL, 'A'}
/* clang-format on */

enum { USUAL_TOP = 10 };

#define PRINT_HELP                                               \
    "  -f, --format F        table (the default), json or csv\n" \
    "  -n, --top N           N rows in each section of the table: 10 by default, 0 for all\n"

enum print_format { PRINT_TABLE, PRINT_JSON, PRINT_CSV, PRINT_FORMATS };

struct print_options {
    enum print_format format;
    size_t top;
};

/* Each passes over an option that is not its own, and exits if a value is bad. */
void take_print_option(const struct verb *verb, int option, struct print_options *options);
void take_table_option(const struct verb *verb, int option, struct render_options *options);

bool print_stats(FILE *to, const struct stats *stats, struct render_options options,
                 struct error *error);
