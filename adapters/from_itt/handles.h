/* Domains and strings. A copy of ittnotify makes its own until it has loaded us, and may free them,
 * so what we need of either kind is copied, and remembered in the handle's spare pointer. */
#pragma once

#include "collector.h"
#include "numbers.h"

enum domain_role {
    DOMAIN_PLAIN,
    DOMAIN_DETAIL, /* its tasks run inside operators, and say how those did their work */
    DOMAIN_MUTED,  /* a thread pool's own, with an event for every piece of every loop */
};

struct domain {
    struct symbol symbol;
    __itt_domain handle;
    enum domain_role role;
    struct categories categories;
    _Atomic(opscope_domain *) object;

    /* For frames.c. */
    _Atomic(opscope_frame *) frame;
    _Atomic uint64_t latest_frame;
    _Atomic int open_frames;
};

/* These never fail: past the limit, domains are one. */
struct domain *domain_named(const char *name);
struct domain *domain_of(const __itt_domain *handle);

/* NULL if there is no memory. */
opscope_domain *domain_object(struct domain *domain);

static inline bool domain_is_heard(const struct domain *domain)
{
    return domain->role != DOMAIN_MUTED && !is_silenced();
}

/* "" for no string. */
static inline const char *string_text(const __itt_string_handle *handle)
{
    return handle && handle->strA ? handle->strA : "";
}

opscope_span string_begin(const struct domain *domain, __itt_string_handle *name);

/* An id as one number, which is 0 only for __itt_null. */
static inline uint64_t id_number(__itt_id id)
{
    return id.d1 | id.d2 | id.d3 ? hash_mix(hash_mix(hash_mix(1, id.d1), id.d2), id.d3) | 1 : 0;
}

/* An item of an array. False if there is no such type, or no array. */
bool itt_number(__itt_metadata_type type, const void *array, size_t index, struct number *number);
