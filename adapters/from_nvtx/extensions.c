/* The entry point of NVTX's extensions: events with structured payloads, and counters. NCCL pops
 * through the first what it pushed through the core. */
#include <stdio.h>

#include "core.h"
#include "ranges.h"
#include "schemas.h"
#include "stacks.h"

#include <nvtx3/nvToolsExtCounters.h>

/* NCCL has the earlier version, whose structs and slots are the same as far as we use them. */
enum { FIRST_PAYLOAD_VERSION = 0x0103, MAX_COUNTERS = 4096 };

/* The same as attributes, with room for their message. */
struct event {
    nvtxEventAttributes_t attributes;
    struct narrow message;
};

static void take_message(const struct value *value, void *context)
{
    struct narrow *message = context;
    if (value->is_message && value->text)
        snprintf(message->text, sizeof message->text, "%s", value->text);
}

static const nvtxEventAttributes_t *as_attributes(struct event *event, nvtxDomainHandle_t domain,
                                                  const nvtxPayloadData_t *payloads, size_t count)
{
    event->message.text[0] = '\0';
    for (size_t i = 0; payloads && i < count; i++)
        payload_read(domain_of(domain), &payloads[i], take_message, &event->message);
    event->attributes = (nvtxEventAttributes_t){.payloadType = NVTX_PAYLOAD_TYPE_EXT,
                                                .reserved0 = (int32_t)count,
                                                .payload.ullValue = (uintptr_t)payloads,
                                                .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                .message.ascii = event->message.text};
    return &event->attributes;
}

static void mark(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    struct event event;
    core_mark(domain, as_attributes(&event, domain, payloads, count));
}

static int push(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    struct event event;
    return core_push(domain, as_attributes(&event, domain, payloads, count));
}

static int pop(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads, size_t count)
{
    const struct pushed *top = stack_top(domain_of(domain));
    if (top)
        payloads_add(top->span, domain_of(domain), payloads, count);
    return core_pop(domain);
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxPayloadData_t *payloads,
                           size_t count)
{
    struct event event;
    return core_start(domain, as_attributes(&event, domain, payloads, count));
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id, const nvtxPayloadData_t *payloads,
                size_t count)
{
    opscope_span span;
    range_find(NULL, id, &span);
    payloads_add(span, domain_of(domain), payloads, count);
    core_end(id);
}

/* The symbol's owner is its domain, and its text the id. */
struct counter {
    struct symbol symbol;
    _Atomic(const struct label *) name;
    _Atomic uint64_t schema;
};

DEFINE_SYMBOLS(counters, struct counter, MAX_COUNTERS, NULL);

static uint64_t register_counter(nvtxDomainHandle_t domain, const nvtxCounterAttr_t *attributes)
{
    static _Atomic uint64_t next_id = NVTX_COUNTER_ID_DYNAMIC_START;
    if (!attributes)
        return NVTX_COUNTER_ID_NONE;
    uint64_t id = attributes->counterId ? attributes->counterId : next_id++;
    struct counter *counter = symbols_get(&counters, domain_of(domain), &id, sizeof id);
    if (counter) {
        counter->schema = attributes->schemaId;
        counter->name = (const void *)domain_register_string(domain, attributes->name);
    }
    return id;
}

struct sampled {
    const char *category, *name;
};

/* Each member of a group is a counter. */
static void sample_value(const struct value *value, void *context)
{
    const struct sampled *counter = context;
    char joined[SYMBOL_MAX_BYTES + 80];
    if (value->text)
        return;
    bool is_member = value->name && !value->is_alone;
    if (is_member)
        snprintf(joined, sizeof joined, "%s: %s", counter->name, value->name);
    opscope_name name = label_intern(counter->category, is_member ? joined : counter->name);
    opscope_adapter_settle(); /* a sample does not start the drain */
    if (number_is_int64(value->number))
        opscope_sample(name, value->number.integer);
    else
        opscope_sample_double(name, number_as_double(value->number));
}

/* With no schema, it has the counter's own. */
static void sample_as(nvtxDomainHandle_t handle, uint64_t id, nvtxPayloadData_t payload)
{
    const struct domain *domain = domain_of(handle);
    const struct counter *counter = symbols_find(&counters, domain, &id, sizeof id);
    const struct label *name = counter ? counter->name : NULL;
    if (!name || name->symbol.owner != domain->categories.spans)
        return;
    payload.schemaId = payload.schemaId ? payload.schemaId : counter->schema;
    payload_read(domain, &payload, sample_value,
                 &(struct sampled){domain->categories.spans, name->symbol.text});
}

static void sample(nvtxDomainHandle_t domain, uint64_t id, const void *values, size_t size)
{
    sample_as(domain, id, (nvtxPayloadData_t){0, size, values});
}

static void sample_integer(nvtxDomainHandle_t domain, uint64_t id, int64_t value)
{
    sample_as(domain, id, (nvtxPayloadData_t){NVTX_PAYLOAD_ENTRY_TYPE_INT64, sizeof value, &value});
}

static void sample_real(nvtxDomainHandle_t domain, uint64_t id, double value)
{
    sample_as(domain, id,
              (nvtxPayloadData_t){NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, sizeof value, &value});
}

/* It does not compile unless the type is that in NVIDIA's header. */
#define HOOK(name, function)                                                                 \
    [NVTX3EXT_CBID_##name] = (NvtxFunctionPointer) _Generic(&(function), __typeof__(&(name)) \
                                                            : (function))

static const NvtxFunctionPointer payload_hooks[] = {
    HOOK(nvtxPayloadSchemaRegister, schema_register),
    HOOK(nvtxMarkPayload, mark),
    HOOK(nvtxRangePushPayload, push),
    HOOK(nvtxRangePopPayload, pop),
    HOOK(nvtxRangeStartPayload, start),
    HOOK(nvtxRangeEndPayload, end),
};

static const NvtxFunctionPointer counter_hooks[] = {
    HOOK(nvtxCounterRegister, register_counter),
    HOOK(nvtxCounterSampleInt64, sample_integer),
    HOOK(nvtxCounterSampleFloat64, sample_real),
    HOOK(nvtxCounterSample, sample),
};

static void install(const nvtxExtModuleInfo_t *module, const NvtxFunctionPointer *hooks,
                    size_t count)
{
    for (size_t id = 0; module->segmentsCount && id < count; id++)
        if (hooks[id] && id < module->segments[0].slotCount)
            module->segments[0].functionSlots[id] = (intptr_t)hooks[id];
}

/* It succeeds for any module: after a failure, NVTX tells the program that domains are disabled. */
__attribute__((visibility("default"))) int
InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    if (module->moduleId == NVTX_EXT_PAYLOAD_MODULEID &&
        module->compatId >= FIRST_PAYLOAD_VERSION && module->compatId <= NVTX_EXT_PAYLOAD_COMPATID)
        install(module, payload_hooks, sizeof payload_hooks / sizeof *payload_hooks);
    if (module->moduleId == NVTX_EXT_COUNTERS_MODULEID &&
        module->compatId == NVTX_EXT_COUNTERS_COMPATID)
        install(module, counter_hooks, sizeof counter_hooks / sizeof *counter_hooks);
    return 1;
}
