/* What the command's verbs share: their list, their options and their ways of failing. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

enum { STATUS_OK = 0, STATUS_FAILED = 1, STATUS_BAD_INPUT = 2 };

struct verb {
    const char *name;
    const char *summary;
    const char *help;
    int (*run)(int argc, char **argv);
    void (*put_more_help)(struct buffer *out); /* may be NULL */
    int usage_status;
};

extern const struct verb run_verb, stats_verb, why_verb, memory_verb, diff_verb, ranks_verb,
    report_verb, view_verb, convert_verb, reduce_verb, top_verb, ctl_verb, recover_verb,
    doctor_verb, completion_verb;

extern const struct verb *const verbs[]; /* ends with NULL */

/* getopt_long, but it answers -h and --help and reports bad options itself, and then exits.
 * Letters that start with "+" stop it at the first word that is not an option. */
int verb_next_option(const struct verb *verb, int argc, char **argv, const char *letters,
                     const struct option *options);

void verb_put_help(const struct verb *verb, struct buffer *out);
void verb_print_help(const struct verb *verb);

/* Each returns the status to exit with. */
int verb_usage_error(const struct verb *verb, const char *format, ...) PRINTF_LIKE(2, 3);
int report_error(const struct error *error, int status);

/* A line of status, on stderr. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Appends a word so that a shell reads it back as one. */
void put_shell_word(struct buffer *out, const char *word);
