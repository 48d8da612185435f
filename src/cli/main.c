#include "base/progress.h"
#include "base/text.h"
#include "cli/verb.h"
#include "opscope/opscope.h"

static void print_overview(FILE *to)
{
    fputs("opscope: a profiler for programs that run operators\n"
          "\n"
          "Examples:\n"
          "  opscope run -- python train.py                  record a job, and print its table\n"
          "  opscope run -o profile.json -- python train.py  the same, for ui.perfetto.dev\n"
          "  opscope stats profile.ops                       print the whole table\n"
          "  opscope memory profile.ops                      the memory peak, and who held it\n"
          "\n"
          "Usage: opscope VERB [OPTION...]\n"
          "\n",
          to);
    for (size_t i = 0; verbs[i]; i++)
        fprintf(to, "  %-11s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\n`opscope VERB --help` explains a verb, and `opscope --version` gives the version.\n",
          to);
}

static const struct verb *nearest_verb(const char *name)
{
    const struct verb *nearest = verbs[0];
    for (size_t i = 1; verbs[i]; i++)
        if (text_distance(name, verbs[i]->name) < text_distance(name, nearest->name))
            nearest = verbs[i];
    return nearest;
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int main(int argc, char **argv)
{
    if (argc < 2 || (argc == 2 && is_help(argv[1]))) {
        print_overview(argc < 2 ? stderr : stdout);
        return argc < 2 ? STATUS_BAD_INPUT : STATUS_OK;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts("opscope " OPSCOPE_VERSION);
        return STATUS_OK;
    }
    const char *name = argv[is_help(argv[1]) ? 2 : 1];
    const struct verb *verb = nearest_verb(name);
    if (strcmp(name, verb->name) != 0) {
        say("unknown verb '%s': did you mean '%s'?\nTry: opscope --help", name, verb->name);
        return STATUS_BAD_INPUT;
    }
    progress_enable();
    if (!is_help(argv[1]))
        return verb->run(argc - 1, argv + 1);
    verb_print_help(verb);
    return STATUS_OK;
}
