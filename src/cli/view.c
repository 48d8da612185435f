#include "cli/verb.h"

static int run(int argc, char **argv)
{
    (void)argc, (void)argv;
    return verb_usage_error(&view_verb, "view is not implemented");
}

const struct verb view_verb = {
    .name = "view", .summary = "not implemented", .help = "", .run = run};
