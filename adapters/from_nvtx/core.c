#include "core.h"

#include <string.h>

#include "numbers.h"
#include "ranges.h"
#include "stacks.h"
#include "threads.h"

#ifdef HAVE_NVTX_EXTENSIONS
#include "schemas.h"
#endif

static const nvtxEventAttributes_t no_attributes;

static const char *message_of(const nvtxEventAttributes_t *event, struct narrow *room)
{
    switch (event->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return event->message.ascii ? event->message.ascii : "";
    case NVTX_MESSAGE_TYPE_UNICODE:
        return narrow(room, event->message.unicode, SIZE_MAX);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return registered_text(event->message.registered);
    default:
        return "";
    }
}

/* PyTorch's emit_nvtx numbers every call: "aten::mm, seq = 7, op_id = 52, sizes = ...". */
static size_t name_size(const char *text)
{
    size_t size = text_size(text, SYMBOL_MAX_BYTES);
    const char *comma = memchr(text, ',', size);
    const char *numbers = comma ? strstr(comma, ", op_id = ") : NULL;
    if (!numbers || (size_t)(numbers - text) > size)
        return size;
    const char *sequence = strstr(comma, ", seq = ");
    return (size_t)((sequence && sequence < numbers ? sequence : numbers) - text);
}

static opscope_span begin_named(const char *category, const nvtxEventAttributes_t *event)
{
    if (event->messageType == NVTX_MESSAGE_TYPE_REGISTERED) {
        struct label *label = (void *)event->message.registered;
        if (label && label->symbol.owner == category)
            return opscope_begin(label_name(label));
    }
    struct narrow room;
    const char *text = message_of(event, &room);
    return label_begin_text(category, text, name_size(text));
}

static void add_payload(opscope_span span, const struct domain *domain,
                        const nvtxEventAttributes_t *event)
{
    static const struct {
        enum number_kind kind;
        size_t bytes;
    } types[] = {
        [NVTX_PAYLOAD_TYPE_UNSIGNED_INT64] = {NUMBER_UNSIGNED, 8},
        [NVTX_PAYLOAD_TYPE_UNSIGNED_INT32] = {NUMBER_UNSIGNED, 4},
        [NVTX_PAYLOAD_TYPE_INT64] = {NUMBER_SIGNED, 8},
        [NVTX_PAYLOAD_TYPE_INT32] = {NUMBER_SIGNED, 4},
        [NVTX_PAYLOAD_TYPE_DOUBLE] = {NUMBER_REAL, 8},
        [NVTX_PAYLOAD_TYPE_FLOAT] = {NUMBER_REAL, 4},
    };
    uint32_t type = (uint32_t)event->payloadType;
    if (type < sizeof types / sizeof *types)
        number_add(span, opscope_intern("", "payload"),
                   number_read(types[type].kind, types[type].bytes, &event->payload));
#ifdef HAVE_NVTX_EXTENSIONS
    else if (event->payloadType == NVTX_PAYLOAD_TYPE_EXT && event->reserved0 > 0)
        payloads_add(span, domain, (const void *)(uintptr_t)event->payload.ullValue,
                     (size_t)event->reserved0);
#else
    (void)domain;
#endif
}

static void add_category(opscope_span span, const struct domain *domain, uint32_t number)
{
    const char *name = domain_category_name(domain, number);
    if (name)
        opscope_arg_string(span, opscope_intern("", "category"), name);
    else
        opscope_arg_int(span, opscope_intern("", "category"), number);
}

static opscope_span begin(const struct domain *domain, const char *category,
                          const nvtxEventAttributes_t *event)
{
    event = event ? event : &no_attributes;
    thread_take_name();
    opscope_span span = begin_named(category, event);
    if (span.opaque[0] && event->payloadType != NVTX_PAYLOAD_UNKNOWN)
        add_payload(span, domain, event);
    if (span.opaque[0] && event->category)
        add_category(span, domain, event->category);
    return span;
}

/* An instant has no arguments, so a mark with a payload is a span with nothing in it. */
void core_mark(nvtxDomainHandle_t handle, const nvtxEventAttributes_t *event)
{
    const struct domain *domain = domain_of(handle);
    if (event && event->payloadType != NVTX_PAYLOAD_UNKNOWN) {
        opscope_end(begin(domain, domain->categories.marks, event));
        return;
    }
    struct narrow room;
    thread_take_name();
    label_mark(domain->categories.marks, event ? message_of(event, &room) : "",
               OPSCOPE_MARK_THREAD);
}

int core_push(nvtxDomainHandle_t handle, const nvtxEventAttributes_t *event)
{
    const struct domain *domain = domain_of(handle);
    return stack_push(domain, begin(domain, domain->categories.spans, event), 0);
}

int core_pop(nvtxDomainHandle_t handle)
{
    opscope_span span;
    int depth = stack_pop(domain_of(handle), &span);
    opscope_end(span);
    return depth;
}

/* An id is never used again, so one that is ended twice ends nothing else. */
nvtxRangeId_t core_start(nvtxDomainHandle_t handle, const nvtxEventAttributes_t *event)
{
    static _Atomic nvtxRangeId_t latest_id;
    const struct domain *domain = domain_of(handle);
    nvtxRangeId_t id = ++latest_id;
    opscope_span span = begin(domain, domain->categories.spans, event);
    if (span.opaque[0])
        range_open(NULL, id, span);
    return id;
}

void core_end(nvtxRangeId_t id)
{
    opscope_span span;
    range_close(NULL, id, &span);
    opscope_end(span);
}
