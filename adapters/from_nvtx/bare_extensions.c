/* Takes the place of extensions.c where NVTX's headers are too old for it. A program may push
 * through the core and pop through the payload extension, as NCCL does, and would leave a span open
 * at every call. So the stack is kept right, and payloads are not read. */
#include "core.h"

enum { PAYLOAD_MODULE = 2, FIRST_VERSION = 0x0103, LAST_VERSION = 0x0104 };
enum { PUSH_SLOT = 3, POP_SLOT = 4 };

/* The start of what an extension hands over. */
struct module {
    uint16_t nvtx_version, bytes, id, version;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        intptr_t *slots;
    } * segments;
};

static int push(nvtxDomainHandle_t domain, const void *payloads, size_t count)
{
    (void)payloads, (void)count;
    return core_push(domain, NULL);
}

static int pop(nvtxDomainHandle_t domain, const void *payloads, size_t count)
{
    (void)payloads, (void)count;
    return core_pop(domain);
}

/* Weak, so that the one in extensions.c wins if that is built. */
__attribute__((visibility("default"), weak)) int
InitializeInjectionNvtxExtension(struct module *module)
{
    if (module->id == PAYLOAD_MODULE && module->version >= FIRST_VERSION &&
        module->version <= LAST_VERSION && module->segment_count &&
        module->segments->slot_count > POP_SLOT) {
        module->segments->slots[PUSH_SLOT] = (intptr_t)push;
        module->segments->slots[POP_SLOT] = (intptr_t)pop;
    }
    return 1;
}
