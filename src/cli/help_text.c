#include "cli/help_text.h"

struct text help_take_word(struct text *list, const char *separators)
{
    struct text word = {list->data, 0};
    while (word.size < list->size && !strchr(separators, word.data[word.size]))
        word.size++;
    size_t taken = word.size + (word.size < list->size);
    *list = (struct text){list->data + taken, list->size - taken};
    return word;
}

static struct text unindented(struct text text)
{
    while (text.size && text.data[0] == ' ')
        text = (struct text){text.data + 1, text.size - 1};
    return text;
}

/* A short option takes the value of the long one that follows it. */
static void visit_options(struct text names, struct text meaning, help_visitor *visit,
                          void *context)
{
    while (names.size) {
        struct help_entry entry = {.value = unindented(help_take_word(&names, ",")),
                                   .meaning = meaning};
        entry.name = help_take_word(&entry.value, " ");
        if (entry.name.size == 2) {
            struct text rest = names;
            entry.value = unindented(help_take_word(&rest, ","));
            help_take_word(&entry.value, " ");
        }
        visit(&entry, context);
    }
}

void help_for_each_entry(const char *help, help_visitor *visit, void *context)
{
    enum { DEEPEST_ENTRY = 6 };
    for (struct text lines = text_of(help); lines.size;) {
        struct text whole = help_take_word(&lines, "\n"), line = unindented(whole);
        size_t indent = whole.size - line.size;
        if (!indent || indent > DEEPEST_ENTRY || !line.size)
            continue;
        const char *end = line.data + line.size, *gap = memmem(line.data, line.size, "  ", 2);
        struct text term = {line.data, (size_t)((gap ? gap : end) - line.data)}, next = lines;
        struct text meaning =
            unindented(gap ? (struct text){gap, (size_t)(end - gap)} : help_take_word(&next, "\n"));
        if (term.data[0] == '-') {
            visit_options(term, meaning, visit, context);
        } else if (memchr(term.data, '=', term.size) && !memchr(term.data, ' ', term.size)) {
            struct text key = help_take_word(&term, "=");
            visit(&(struct help_entry){{key.data, key.size + 1}, term, meaning}, context);
        }
    }
}

void help_for_each_operand(const char *help, size_t position, help_visitor *visit, void *context)
{
    struct text lines = text_of(help + strlen("Usage:"));
    for (struct text line; (line = unindented(help_take_word(&lines, "\n"))).size;) {
        help_take_word(&line, " ");
        help_take_word(&line, " ");
        for (size_t at = 0; line.size; at++) {
            struct text word = help_take_word(&line, " ");
            if (at == position || memmem(word.data, word.size, "...", 3)) {
                visit(&(struct help_entry){.name = word}, context);
                break;
            }
        }
    }
}
