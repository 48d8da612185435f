/* The shells' scripts only pass on the words so far. The answer is a candidate and its meaning on
 * each line; or ":files"; or ":command N", where another command starts after N words. */
#include <ctype.h>
#include <errno.h>

#include "cli/help_text.h"
#include "cli/prefix.h"
#include "cli/print.h"
#include "cli/verb.h"
#include "record/settings.h"

struct completion {
    const char *typed;
    struct text lead; /* the part of it, such as "--format=", that stands before each candidate */
    struct text sought;
    struct help_entry found;
    bool wants_files;
    struct buffer out;
};

static bool is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

static void offer(struct completion *completion, struct text word, struct text meaning)
{
    const char *rest = completion->typed + completion->lead.size;
    if (strlen(rest) <= word.size && strncmp(rest, word.data, strlen(rest)) == 0)
        buffer_printf(&completion->out, "%.*s%.*s%s%.*s\n", (int)completion->lead.size,
                      completion->typed, (int)word.size, word.data, meaning.size ? "\t" : "",
                      (int)meaning.size, meaning.size ? meaning.data : "");
}

static void match_entry(const struct help_entry *entry, void *context)
{
    struct completion *completion = context;
    if (text_equal(entry->name, completion->sought))
        completion->found = *entry;
}

static struct help_entry find_entry(const char *help, struct text name)
{
    struct completion search = {.sought = name};
    help_for_each_entry(help, match_entry, &search);
    return search.found;
}

static void offer_option(const struct help_entry *entry, void *completion)
{
    if (entry->name.size > 2 && entry->name.data[0] == '-')
        offer(completion, entry->name, entry->meaning);
}

static void offer_key(const struct help_entry *entry, void *completion)
{
    offer(completion, entry->name, entry->meaning);
}

static void offer_settings(struct completion *completion)
{
    struct buffer settings = {0};
    settings_describe(&settings);
    const char *key = completion->typed + completion->lead.size, *equals = strchr(key, '=');
    if (!equals) {
        help_for_each_entry(buffer_text(&settings), offer_key, completion);
    } else {
        char name[64];
        text_copy(name, sizeof name, (struct text){key, (size_t)(equals - key)});
        completion->lead.size += (size_t)(equals + 1 - key);
        for (size_t i = 0; settings_choice(name, i); i++)
            offer(completion, text_of(settings_choice(name, i)), text_of(""));
    }
    buffer_free(&settings);
}

/* From a meaning such as "table (the default), json or csv". Prose has two plain words in a row. */
static void offer_choices(struct completion *completion, struct text meaning)
{
    size_t before = completion->out.size;
    bool expects_choice = true;
    for (struct text list = help_take_word(&meaning, ";"); list.size;) {
        struct text word = help_take_word(&list, " ");
        bool has_comma = word.size && word.data[word.size - 1] == ',';
        word.size -= has_comma;
        if (expects_choice && word.size && islower((unsigned char)word.data[0])) {
            offer(completion, word, text_of(""));
        } else if (!is(word, "or") && !is(word, "(the") && !is(word, "default)")) {
            completion->out.size = before;
            return;
        }
        expects_choice = has_comma || is(word, "or");
    }
}

static void offer_values(struct completion *completion, struct help_entry option)
{
    struct text stem = option.value;
    stem = help_take_word(&stem, ".");
    if (is(stem, "KEY=VALUE"))
        offer_settings(completion);
    else if (is(stem, "FILE") || is(stem, "OUT") || is(stem, "DIR"))
        completion->wants_files = true;
    else
        offer_choices(completion, option.meaning);
}

static void offer_operand(const struct help_entry *entry, void *context)
{
    struct completion *completion = context;
    struct text word = entry->name;
    if (islower((unsigned char)word.data[0]))
        while (word.size)
            offer(completion, help_take_word(&word, "|"), text_of(""));
    else if (is(word, "KEY=VALUE..."))
        offer_settings(completion);
    else if (!memmem(word.data, word.size, "PID", 3) && !is(word, "[OPTION...]"))
        completion->wants_files = true;
}

static void complete_arguments(struct completion *completion, const struct verb *verb,
                               const char *help, int count, char **words)
{
    size_t operands = 0;
    for (int i = 1; i < count - 1; i++) {
        bool is_option = words[i][0] == '-' && words[i][1];
        if (verb == &run_verb && (!is_option || strcmp(words[i], "--") == 0)) {
            buffer_printf(&completion->out, ":command %d\n", i + 1 + is_option);
            return;
        }
        struct help_entry option = find_entry(help, text_of(words[i]));
        operands += !is_option;
        if (is_option && option.value.size && ++i == count - 1) {
            offer_values(completion, option);
            return;
        }
    }
    const char *equals = strchr(completion->typed, '=');
    if (completion->typed[0] == '-' && equals) {
        struct text name = {completion->typed, (size_t)(equals - completion->typed)};
        completion->lead = (struct text){name.data, name.size + 1};
        offer_values(completion, find_entry(help, name));
    } else if (completion->typed[0] == '-') {
        help_for_each_entry(help, offer_option, completion);
    } else if (verb == &run_verb) {
        buffer_printf(&completion->out, ":command %d\n", count);
    } else {
        help_for_each_operand(help, operands, offer_operand, completion);
    }
}

/* `words` follow the command's name, and the last is the one at the cursor. */
static void complete(struct buffer *out, int count, char **words)
{
    struct completion completion = {.typed = words[count - 1]};
    bool wants_verb = count == 1 || (count == 2 && strcmp(words[0], "help") == 0);
    for (const struct verb *const *verb = verbs; *verb; verb++) {
        if (wants_verb) {
            offer(&completion, text_of((*verb)->name), text_of((*verb)->summary));
        } else if (strcmp(words[0], (*verb)->name) == 0) {
            struct buffer help = {0};
            verb_put_help(*verb, &help);
            if (!help.failed)
                complete_arguments(&completion, *verb, buffer_text(&help), count, words);
            buffer_free(&help);
        }
    }
    if (completion.wants_files)
        buffer_put_text(&completion.out, ":files\n");
    *out = completion.out;
}

static bool read_script(const char *shell, struct buffer *out, struct error *error)
{
    char path[PATH_MAX], line[256];
    path_format(path, "%s/share/opscope/completion/%s", install_prefix(), shell);
    FILE *script = fopen(path, "re");
    if (!script)
        return error_set_errno(error, errno, "cannot read %s", path);
    while (fgets(line, sizeof line, script))
        buffer_put_text(out, line);
    fclose(script);
    return true;
}

static int run(int argc, char **argv)
{
    struct error error;
    struct buffer out = {0};
    if (argc > 2 && strcmp(argv[1], "--") == 0) {
        complete(&out, argc - 2, argv + 2);
    } else {
        verb_next_option(&completion_verb, argc, argv, "", (const struct option[]){{0}});
        const char *shell = optind + 1 == argc ? argv[optind] : "";
        if (strcmp(shell, "bash") != 0 && strcmp(shell, "zsh") != 0 && strcmp(shell, "fish") != 0)
            return verb_usage_error(&completion_verb, "name one shell: bash, zsh or fish");
        if (!read_script(shell, &out, &error))
            return report_error(&error, STATUS_FAILED);
    }
    return print_result(&out, &error) ? STATUS_OK : report_error(&error, STATUS_FAILED);
}

const struct verb completion_verb = {
    .name = "completion",
    .summary = "print the script that completes these commands in a shell",
    .help = "Usage: opscope completion bash|zsh|fish\n"
            "\n"
            "Prints the script that makes Tab complete verbs, options and settings. A shell finds\n"
            "it by itself after `make install`.\n"
            "\n"
            "Examples:\n"
            "  eval \"$(opscope completion bash)\"\n"
            "  opscope completion fish | source\n",
    .run = run,
};
