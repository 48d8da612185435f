#include "cli/print.h"

#include <errno.h>
#include <stdlib.h>

#include "base/quantity.h"

bool print_result(struct buffer *text, struct error *error)
{
    bool ok = !text->failed || error_no_memory(error);
    if (ok && (fputs(buffer_text(text), stdout) == EOF || fflush(stdout) != 0))
        ok = error_set_errno(error, errno, "cannot print the result");
    buffer_free(text);
    return ok;
}

static size_t take_top(const struct verb *verb)
{
    uint64_t top;
    if (!parse_count(optarg, &top))
        exit(verb_usage_error(verb, "--top takes a number of rows, not '%s'", optarg));
    return top;
}

static enum print_format take_format(const struct verb *verb)
{
    static const char *const names[PRINT_FORMATS] = {"table", "json", "csv"};
    for (enum print_format format = 0; format < PRINT_FORMATS; format++)
        if (strcmp(optarg, names[format]) == 0)
            return format;
    exit(verb_usage_error(verb, "unknown format '%s': choose table, json or csv", optarg));
}

void take_print_option(const struct verb *verb, int option, struct print_options *options)
{
    if (option == 'f')
        options->format = take_format(verb);
    else if (option == 'n')
        options->top = take_top(verb);
}

void take_table_option(const struct verb *verb, int option, struct render_options *options)
{
    struct error error;
    if (option == 'f')
        options->format = optarg;
    else if (option == 's')
        options->sort_by = optarg;
    else if (option == 'A')
        options->ascending = true;
    else if (option == 'n')
        options->top = take_top(verb);
    if (!render_options_check(options, &error))
        exit(verb_usage_error(verb, "%s", error.text));
}

bool print_stats(FILE *to, const struct stats *stats, struct render_options options,
                 struct error *error)
{
    struct buffer text = {0};
    options.width = terminal_width(fileno(to));
    bool ok = stats_render(stats, &options, &text, error);
    if (ok && (fputs(buffer_text(&text), to) == EOF || fflush(to) != 0))
        ok = error_set_errno(error, errno, "cannot print the statistics");
    buffer_free(&text);
    return ok;
}
