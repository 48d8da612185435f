/* Passes events on to NVIDIA's tools. NVTX's header loads the tool at the first call. */
#include <nvtx3/nvToolsExt.h>
#include <opscope/bridge.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct name {
    nvtxDomainHandle_t domain;
    nvtxEventAttributes_t attributes;
    char text[]; /* a tool may keep the pointer */
};

struct domain {
    const char *text;
    nvtxDomainHandle_t handle;
};

static int compare_domains(const void *a, const void *b)
{
    return strcmp(((const struct domain *)a)->text, ((const struct domain *)b)->text);
}

/* NVTX does not promise that one name gives one domain. NULL is the default domain. */
static nvtxDomainHandle_t domain_named(const char *text)
{
    static void *domains;
    struct domain **known = tfind(&(struct domain){.text = text}, &domains, compare_domains);
    if (known)
        return (*known)->handle;
    size_t size = strlen(text) + 1;
    struct domain *domain = malloc(sizeof *domain + size);
    if (!domain)
        return NULL;
    domain->text = memcpy(domain + 1, text, size);
    if (!tsearch(domain, &domains, compare_domains)) {
        free(domain);
        return NULL;
    }
    return domain->handle = nvtxDomainCreateA(domain->text);
}

/* The same in every run. Each channel is in the middle of its range, so that a label shows. */
static uint32_t color_of(const char *text)
{
    uint32_t hash = 0;
    for (; *text; text++)
        hash = (hash + (uint8_t)*text) * 0x9e3779b1;
    return 0xff606060 + (hash >> 8 & 0x7f7f7f);
}

static void *describe(enum opscope_bridge_kind kind, const char *domain, const char *text)
{
    size_t size = strlen(text) + 1;
    struct name *name = malloc(sizeof *name + size);
    if (!name)
        return NULL;
    memcpy(name->text, text, size);
    name->domain = kind == OPSCOPE_BRIDGE_PUSHED || !domain[0] ? NULL : domain_named(domain);
    name->attributes = (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                               .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                               .colorType = NVTX_COLOR_ARGB,
                                               .color = color_of(text),
                                               .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                               .message.ascii = name->text};
    /* By default, only a registered string can start a capture of Nsight Systems. */
    nvtxStringHandle_t registered = nvtxDomainRegisterStringA(name->domain, name->text);
    if (registered) {
        name->attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
        name->attributes.message.registered = registered;
    }
    return name;
}

static uint64_t begin(void *described, bool is_loose, uint32_t color)
{
    const struct name *name = described;
    nvtxEventAttributes_t attributes = name->attributes;
    attributes.color = color ? color : attributes.color;
    if (is_loose)
        return nvtxDomainRangeStartEx(name->domain, &attributes);
    nvtxDomainRangePushEx(name->domain, &attributes);
    return 0;
}

static void end(void *described, bool is_loose, uint64_t range)
{
    const struct name *name = described;
    if (is_loose)
        nvtxDomainRangeEnd(name->domain, range);
    else
        nvtxDomainRangePop(name->domain);
}

static void mark(void *described, opscope_mark_scope scope)
{
    const struct name *name = described;
    (void)scope;
    nvtxDomainMarkEx(name->domain, &name->attributes);
}

static void name_thread(const char *text)
{
    nvtxNameOsThreadA((uint32_t)syscall(SYS_gettid), text);
}

/* Start and end are exact however a span ends. Push and pop show nesting, so what nests has them.
 */
__attribute__((visibility("default"))) const struct opscope_bridge opscope_bridge_1 = {
    .bindings = {[OPSCOPE_BRIDGE_OPERATOR] = OPSCOPE_BRIDGE_STACKED,
                 [OPSCOPE_BRIDGE_LAYER] = OPSCOPE_BRIDGE_STACKED,
                 [OPSCOPE_BRIDGE_PUSHED] = OPSCOPE_BRIDGE_STACKED},
    .describe = describe,
    .begin = begin,
    .end = end,
    .mark = mark,
    .name_thread = name_thread,
};
