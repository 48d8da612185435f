#include "cli/verb.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/printable.h"
#include "base/progress.h"

const struct verb *const verbs[] = {&run_verb,     &stats_verb,  &why_verb,        &memory_verb,
                                    &diff_verb,    &ranks_verb,  &report_verb,     &view_verb,
                                    &convert_verb, &reduce_verb, &top_verb,        &ctl_verb,
                                    &recover_verb, &doctor_verb, &completion_verb, NULL};

void verb_put_help(const struct verb *verb, struct buffer *out)
{
    buffer_put_text(out, verb->help);
    if (verb->put_more_help)
        verb->put_more_help(out);
}

void verb_print_help(const struct verb *verb)
{
    struct buffer help = {0};
    verb_put_help(verb, &help);
    fputs(buffer_text(&help), stdout);
    buffer_free(&help);
}

/* A script that used one would break when a later release added an option that starts alike. */
static void refuse_abbreviation(const struct verb *verb, const char *word,
                                const struct option *meant)
{
    int length = (int)strcspn(word, "=");
    if ((size_t)length != strlen("--") + strlen(meant->name))
        exit(verb_usage_error(verb, "unknown option '%.*s': did you mean '--%s'?", length, word,
                              meant->name));
}

int verb_next_option(const struct verb *verb, int argc, char **argv, const char *letters,
                     const struct option *options)
{
    char all[32];
    bool stops_early = letters[0] == '+';
    snprintf(all, sizeof all, "%s:%s", stops_early ? "+" : "", letters + stops_early);
    opterr = 0;
    int found = -1, option = getopt_long(argc, argv, all, options, &found);
    if (found >= 0)
        refuse_abbreviation(verb, argv[optind - 1 - (optarg == argv[optind - 1])], &options[found]);
    if (option == ':')
        exit(verb_usage_error(verb, "%s needs a value", argv[optind - 1]));
    if (option != '?')
        return option;
    bool is_letter = optopt && strncmp(argv[optind - 1], "--", 2) != 0;
    if (is_letter ? optopt == 'h' : strcmp(argv[optind - 1], "--help") == 0) {
        verb_print_help(verb);
        exit(STATUS_OK);
    }
    exit(is_letter ? verb_usage_error(verb, "unknown option '-%c'", optopt)
                   : verb_usage_error(verb, "unknown option '%s'", argv[optind - 1]));
}

static void say_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

static void say_list(const char *format, va_list arguments)
{
    char text[2 * PATH_MAX], shown[sizeof text];
    vsnprintf(text, sizeof text, format, arguments);
    copy_printable(shown, sizeof shown, text, strchr(format, '\n'));
    progress_clear();
    fprintf(stderr, "opscope: %s\n", shown);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

int verb_usage_error(const struct verb *verb, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try: opscope %s --help\n", verb->name);
    return verb->usage_status ? verb->usage_status : STATUS_BAD_INPUT;
}

int report_error(const struct error *error, int status)
{
    say("%s", error->text);
    return status;
}

void put_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "_-+=.,:/@%";
    if (word[0] && !word[strspn(word, plain)]) {
        buffer_put_text(out, word);
        return;
    }
    buffer_put_char(out, '\'');
    for (; *word; word++)
        buffer_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_put_char(out, '\'');
}
