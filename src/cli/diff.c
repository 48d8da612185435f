#include "cli/verb.h"

static int run(int argc, char **argv)
{
    (void)argc, (void)argv;
    return verb_usage_error(&diff_verb, "diff is not implemented");
}

const struct verb diff_verb = {
    .name = "diff", .summary = "not implemented", .help = "", .run = run};
