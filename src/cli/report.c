#include "cli/verb.h"

static int run(int argc, char **argv)
{
    (void)argc, (void)argv;
    return verb_usage_error(&report_verb, "report is not implemented");
}

const struct verb report_verb = {
    .name = "report", .summary = "not implemented", .help = "", .run = run};
