#include "labels.h"

#include <stdio.h>
#include <string.h>

DEFINE_SYMBOLS(labels, struct label, MAX_LABELS, NULL);

/* These have switches, or a meaning to the analyses. */
static bool is_reserved(const char *category)
{
    static const char *const reserved[] = {
        "operator", "Custom Operator", "MXNET_C_API", "Device Storage", "layer",      "Optimizer",
        "job",      "opscope",         "unfinished",  "kernel",         "Kernel",     "Memcpy",
        "Memset",   "Runtime",         "Trace",       "cuda_runtime",   "cuda_driver"};
    for (size_t i = 0; i < sizeof reserved / sizeof *reserved; i++)
        if (strcmp(category, reserved[i]) == 0)
            return true;
    return false;
}

void categories_name(struct categories *categories, const char *api, const char *domain)
{
    int size = (int)text_size(domain, DOMAIN_MAX_BYTES);
    bool is_qualified = is_reserved(domain);
    char *end = stpcpy(categories->spans, is_qualified || !size ? api : "");
    sprintf(end, "%s%.*s", is_qualified ? " " : "", size, domain);
    stpcpy(stpcpy(categories->marks, categories->spans), ",instant_marker");
}

struct label *label_get(const char *category, const char *text, size_t size)
{
    return size ? symbols_get(&labels, category, text, size)
                : symbols_get(&labels, category, NAME_MISSING, strlen(NAME_MISSING));
}

opscope_name label_intern(const char *category, const char *text)
{
    struct label *label = label_get(category, text, text_size(text, SYMBOL_MAX_BYTES));
    return label ? label_name(label) : opscope_intern(category, NAME_FOLDED);
}

/* An instant does not start the drain, and may be all that a process records. */
void label_mark(const char *category, const char *text, opscope_mark_scope scope)
{
    opscope_adapter_settle();
    opscope_instant(label_intern(category, text), scope);
}

opscope_span label_begin_text(const char *category, const char *text, size_t size)
{
    struct label *label = label_get(category, text, size);
    if (label)
        return opscope_begin(label_name(label));
    opscope_span span = opscope_begin(opscope_intern(category, NAME_FOLDED));
    opscope_arg_string(span, opscope_intern("", "name"), text);
    return span;
}

opscope_name label_key(const char *text)
{
    static const char no_category[] = "";
    return label_intern(no_category, text);
}
