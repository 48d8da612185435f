#include "cli/verb.h"
#include "format/trace_read.h"

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        TABLE_OPTIONS, {"by", required_argument, NULL, 'b'}, {0}};
    struct render_options table = {0};
    for (int option;
         (option = verb_next_option(&stats_verb, argc, argv, TABLE_LETTERS, options)) != -1;) {
        if (option != 'b')
            take_table_option(&stats_verb, option, &table);
        else if (strcmp(optarg, "name") != 0)
            return verb_usage_error(&stats_verb, "cannot group by '%s': the choice is name",
                                    optarg);
    }
    if (optind == argc)
        return verb_usage_error(&stats_verb, "stats needs a trace to read");

    struct error error;
    struct stats *stats = stats_create();
    bool ok = stats ? trace_read((const char *const *)argv + optind, (size_t)(argc - optind),
                                 (struct read_options){0}, stats_sink(stats), &error) &&
                          print_stats(stdout, stats, table, &error)
                    : error_no_memory(&error);
    stats_destroy(stats);
    return ok ? STATUS_OK : report_error(&error, STATUS_BAD_INPUT);
}

const struct verb stats_verb = {
    .name = "stats",
    .summary = "print the table of a trace",
    .help = "Usage: opscope stats FILE... [OPTION...]\n"
            "\n"
            "Prints counts, times and percentiles by name, for all the files together. A file is\n"
            ".ops or Chrome JSON, plain or gzipped; - is standard input.\n"
            "\n"
            "  -f, --format F   table (the default), json, csv, mxnet or mxnet-json\n"
            "  -s, --sort KEY   total (the default), self, avg, min, max, count, p50, p99 or name\n"
            "      --ascending  smallest first\n"
            "  -n, --top N      only the first N rows of each section of the table\n"
            "\n"
            "Examples:\n"
            "  opscope stats profile.ops --sort self --top 10\n"
            "  opscope stats profile.json --format json | jq '.spans[0]'\n",
    .run = run,
};
