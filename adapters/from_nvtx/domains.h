/* Domains, and the strings and categories that are registered in them. All are found by their
 * names, so every copy of NVTX in a process gets the same handles. */
#pragma once

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <wchar.h>

#include "labels.h"

struct domain {
    struct symbol symbol;
    struct categories categories;
};

extern struct domain default_domain;

static inline const struct domain *domain_of(nvtxDomainHandle_t handle)
{
    return handle ? (const struct domain *)(const void *)handle : &default_domain;
}

/* These never fail: past the limit, all share one handle. A string's is a `struct label`. */
nvtxDomainHandle_t domain_create(const char *name);
nvtxStringHandle_t domain_register_string(nvtxDomainHandle_t domain, const char *text);

static inline const char *registered_text(nvtxStringHandle_t handle)
{
    return handle ? ((const struct label *)(const void *)handle)->symbol.text : "";
}

void domain_name_category(nvtxDomainHandle_t domain, uint32_t number, const char *name);

/* NULL if it has none. */
const char *domain_category_name(const struct domain *domain, uint32_t number);

/* Holds the start of a wide string, in UTF-8. */
struct narrow {
    char text[SYMBOL_MAX_BYTES + 4];
};

/* Reads at most `limit` characters. NULL gives "". */
const char *narrow(struct narrow *into, const wchar_t *wide, size_t limit);

#define NARROW(wide) narrow(&(struct narrow){{0}}, wide, SIZE_MAX)
