/* Reads options back out of a verb's help, so that completion needs no list of its own. */
#pragma once

#include "base/text.h"

/* "--top N  only the first N rows", or a setting: "clock=auto  auto, or monotonic". */
struct help_entry {
    struct text name;    /* "--top", or "clock=" */
    struct text value;   /* "N", or "auto"; empty if it takes none */
    struct text meaning; /* to the end of its first line */
};

typedef void help_visitor(const struct help_entry *entry, void *context);

void help_for_each_entry(const char *help, help_visitor *visit, void *context);

/* Visits the word at `position` after the verb in each line of the usage, as an entry's name. The
 * last word of a line stands for all later positions if it ends in "...". */
void help_for_each_operand(const char *help, size_t position, help_visitor *visit, void *context);

/* Takes from `list` what comes before the first of `separators`, and the separator. */
struct text help_take_word(struct text *list, const char *separators);
