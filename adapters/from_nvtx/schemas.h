/* Structured payloads: a program registers a struct's layout once, and then passes its bytes. Of a
 * layout with a fixed size, we read the numbers and the strings. */
#pragma once

#include "domains.h"
#include "numbers.h"

#include <nvtx3/nvToolsExtPayload.h>

/* Returns its id, or 0. */
uint64_t schema_register(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t *attributes);

struct value {
    const char *name; /* NULL if it has none */
    bool is_alone;    /* in its payload */
    bool is_message;  /* it names the event */
    const char *text; /* NULL for a number. Valid during the visit */
    struct number number;
};

/* Visits the values that lie within the payload's size. */
void payload_read(const struct domain *domain, const nvtxPayloadData_t *payload,
                  void (*visit)(const struct value *value, void *context), void *context);

/* As arguments. */
void payloads_add(opscope_span span, const struct domain *domain, const nvtxPayloadData_t *payloads,
                  size_t count);
