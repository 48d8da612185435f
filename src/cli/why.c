#include "cli/verb.h"

static int run(int argc, char **argv)
{
    (void)argc, (void)argv;
    return verb_usage_error(&why_verb, "why is not implemented");
}

const struct verb why_verb = {.name = "why", .summary = "not implemented", .help = "", .run = run};
