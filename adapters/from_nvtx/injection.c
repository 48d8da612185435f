/* The entry point that each copy of NVTX in a process calls, if NVTX_INJECTION64_PATH names us. */
#include "core.h"
#include "threads.h"

#define ASCII(text) \
    (&(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)})
#define WIDE(text) \
    (&(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = (text)})

static void mark_ex(const nvtxEventAttributes_t *event)
{
    core_mark(NULL, event);
}

static void mark_ascii(const char *text)
{
    core_mark(NULL, ASCII(text));
}

static void mark_wide(const wchar_t *text)
{
    core_mark(NULL, WIDE(text));
}

static int push_ex(const nvtxEventAttributes_t *event)
{
    return core_push(NULL, event);
}

static int push_ascii(const char *text)
{
    return core_push(NULL, ASCII(text));
}

static int push_wide(const wchar_t *text)
{
    return core_push(NULL, WIDE(text));
}

static int pop(void)
{
    return core_pop(NULL);
}

static nvtxRangeId_t start_ex(const nvtxEventAttributes_t *event)
{
    return core_start(NULL, event);
}

static nvtxRangeId_t start_ascii(const char *text)
{
    return core_start(NULL, ASCII(text));
}

static nvtxRangeId_t start_wide(const wchar_t *text)
{
    return core_start(NULL, WIDE(text));
}

static void end_in_domain(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    (void)domain;
    core_end(id);
}

static void name_domains_category_wide(nvtxDomainHandle_t domain, uint32_t number,
                                       const wchar_t *name)
{
    domain_name_category(domain, number, NARROW(name));
}

static void name_category_ascii(uint32_t number, const char *name)
{
    domain_name_category(NULL, number, name);
}

static void name_category_wide(uint32_t number, const wchar_t *name)
{
    name_domains_category_wide(NULL, number, name);
}

static void name_thread_wide(uint32_t id, const wchar_t *name)
{
    thread_name(id, NARROW(name));
}

static nvtxStringHandle_t register_wide(nvtxDomainHandle_t domain, const wchar_t *text)
{
    return domain_register_string(domain, NARROW(text));
}

static nvtxDomainHandle_t create_domain_wide(const wchar_t *name)
{
    return domain_create(NARROW(name));
}

/* It does not compile unless the type is that in NVIDIA's header. */
#define HOOK(module, name, function)                                         \
    [NVTX_CBID_##module##_##name] =                                          \
        (NvtxFunctionPointer) _Generic(&(function), nvtx##name##_impl_fntype \
                                       : (function))

static const NvtxFunctionPointer core_hooks[NVTX_CBID_CORE_SIZE] = {
    HOOK(CORE, MarkEx, mark_ex),
    HOOK(CORE, MarkA, mark_ascii),
    HOOK(CORE, MarkW, mark_wide),
    HOOK(CORE, RangeStartEx, start_ex),
    HOOK(CORE, RangeStartA, start_ascii),
    HOOK(CORE, RangeStartW, start_wide),
    HOOK(CORE, RangeEnd, core_end),
    HOOK(CORE, RangePushEx, push_ex),
    HOOK(CORE, RangePushA, push_ascii),
    HOOK(CORE, RangePushW, push_wide),
    HOOK(CORE, RangePop, pop),
    HOOK(CORE, NameCategoryA, name_category_ascii),
    HOOK(CORE, NameCategoryW, name_category_wide),
    HOOK(CORE, NameOsThreadA, thread_name),
    HOOK(CORE, NameOsThreadW, name_thread_wide),
};

/* Destroying a domain does nothing, as another library may have the same handle. */
static const NvtxFunctionPointer domain_hooks[NVTX_CBID_CORE2_SIZE] = {
    HOOK(CORE2, DomainMarkEx, core_mark),
    HOOK(CORE2, DomainRangeStartEx, core_start),
    HOOK(CORE2, DomainRangeEnd, end_in_domain),
    HOOK(CORE2, DomainRangePushEx, core_push),
    HOOK(CORE2, DomainRangePop, core_pop),
    HOOK(CORE2, DomainNameCategoryA, domain_name_category),
    HOOK(CORE2, DomainNameCategoryW, name_domains_category_wide),
    HOOK(CORE2, DomainRegisterStringA, domain_register_string),
    HOOK(CORE2, DomainRegisterStringW, register_wide),
    HOOK(CORE2, DomainCreateA, domain_create),
    HOOK(CORE2, DomainCreateW, create_domain_wide),
};

static bool install(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
                    const NvtxFunctionPointer *hooks, unsigned hook_count)
{
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || !table)
        return false;
    for (unsigned id = 0; id < size && id < hook_count; id++)
        if (hooks[id] && table[id])
            *table[id] = hooks[id];
    return true;
}

/* Nothing of the copy is kept, so its library may be unloaded. */
__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t tables)
{
    const NvtxExportTableCallbacks *callbacks = tables(NVTX_ETID_CALLBACKS);
    if (!callbacks || !install(callbacks, NVTX_CB_MODULE_CORE, core_hooks, NVTX_CBID_CORE_SIZE))
        return 0;
    install(callbacks, NVTX_CB_MODULE_CORE2, domain_hooks, NVTX_CBID_CORE2_SIZE);
    return 1;
}
