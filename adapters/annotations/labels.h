/* Turns the domains and names of annotations into ours. Annotations often hold a step's number, so
 * they get only a share of max_names, and leave the rest to operators. */
#pragma once

#include <opscope/adapter.h>

#include "symbols.h"

#define NAME_FOLDED "(other)"
#define NAME_MISSING "(unnamed)"

enum { MAX_DOMAINS = 1024, MAX_LABELS = 16384, DOMAIN_MAX_BYTES = 128 };

/* The categories of a domain's events. */
struct categories {
    char spans[DOMAIN_MAX_BYTES + 8];
    char marks[DOMAIN_MAX_BYTES + 24];
};

/* `api` is "ITT" or "NVTX". It stands for a name that is empty, and goes before one that would
 * pass for a category of our own. */
void categories_name(struct categories *categories, const char *api, const char *domain);

/* A name in a category. Categories are told apart by their addresses, and must last. */
struct label {
    struct symbol symbol;
    _Atomic opscope_name name;
};

/* NULL when there are too many. */
struct label *label_get(const char *category, const char *text, size_t size);

/* Past the limit, these give the category's row "(other)". A span keeps its text as an argument. */
opscope_name label_intern(const char *category, const char *text);
void label_mark(const char *category, const char *text, opscope_mark_scope scope);
opscope_span label_begin_text(const char *category, const char *text, size_t size);

static inline opscope_name label_name(struct label *label)
{
    opscope_name name = atomic_load_explicit(&label->name, memory_order_acquire);
    if (!name)
        label->name = name = opscope_intern(label->symbol.owner, label->symbol.text);
    return name;
}

/* An argument's key. */
opscope_name label_key(const char *text);
