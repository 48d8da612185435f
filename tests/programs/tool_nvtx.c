/* Stands in for Nsight's injection library. NVTX loads it from NVTX_INJECTION64_PATH, and hands it
 * tables of function pointers to fill. Its handles are copies of their strings. */
#define TOOL "nvtx"
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <string.h>

#include "tool_log.h"

static const char *shown(const char *domain)
{
    return domain ? domain : "";
}

static const char *message_of(const nvtxEventAttributes_t *event)
{
    if (event->version != NVTX_VERSION || event->size != sizeof *event ||
        event->colorType != NVTX_COLOR_ARGB || event->messageType != NVTX_MESSAGE_TYPE_REGISTERED)
        abort();
    return (const char *)event->message.registered;
}

static char *create_domain(const char *name)
{
    note("domain\t%s", name);
    return strdup(name);
}

static char *register_string(const char *domain, const char *text)
{
    (void)domain;
    note("string\t%s", text);
    return strdup(text);
}

static int push(const char *domain, const nvtxEventAttributes_t *event)
{
    note("push\t%s\t%s\t\t%08x", shown(domain), message_of(event), event->color);
    return 0;
}

static int pop(const char *domain)
{
    note("pop\t%s", shown(domain));
    return 0;
}

static nvtxRangeId_t start(const char *domain, const nvtxEventAttributes_t *event)
{
    static _Atomic nvtxRangeId_t latest = 0xfedcba9800000000; /* all 64 bits must come back */
    nvtxRangeId_t id = ++latest;
    note("start\t%s\t%s\t%lx\t%08x", shown(domain), message_of(event), id, event->color);
    return id;
}

static void end(const char *domain, nvtxRangeId_t id)
{
    note("end\t%s\t%lx", shown(domain), id);
}

static void mark(const char *domain, const nvtxEventAttributes_t *event)
{
    note("mark\t%s\t%s", shown(domain), message_of(event));
}

static void name_thread(uint32_t tid, const char *name)
{
    note("%s\t%s", tid == syscall(SYS_gettid) ? "thread" : "another thread", name);
}

#define FILL(table, id, function) (*(void **)(table)[id] = (void *)(function))

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable core, domains;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &core, &size) ||
        !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &domains, &size))
        return 0;
    open_log();
    FILL(core, NVTX_CBID_CORE_NameOsThreadA, name_thread);
    FILL(domains, NVTX_CBID_CORE2_DomainCreateA, create_domain);
    FILL(domains, NVTX_CBID_CORE2_DomainRegisterStringA, register_string);
    FILL(domains, NVTX_CBID_CORE2_DomainRangePushEx, push);
    FILL(domains, NVTX_CBID_CORE2_DomainRangePop, pop);
    FILL(domains, NVTX_CBID_CORE2_DomainRangeStartEx, start);
    FILL(domains, NVTX_CBID_CORE2_DomainRangeEnd, end);
    FILL(domains, NVTX_CBID_CORE2_DomainMarkEx, mark);
    return 1;
}
