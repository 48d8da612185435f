/* A program that is annotated for Nsight, and knows nothing of opscope. Its argument picks a scene.
 * Built with -DPLUGIN, it is a library with its own copy of NVTX. */
#include <nvtx3/nvToolsExtCounters.h>
#include <sys/syscall.h>

#include "annotated.h"

#define EVENT(...)             \
    (&(nvtxEventAttributes_t){ \
        .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define ASCII(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)
#define REGISTERED(handle) \
    .messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = (handle)

static nvtxDomainHandle_t domain;
static nvtxRangeId_t ids[MANY];

static void begin(const char *name)
{
    nvtxDomainRangePushEx(domain, EVENT(ASCII(name)));
}

static void end(void)
{
    nvtxDomainRangePop(domain);
}

static void start_range(unsigned long long number, const char *name)
{
    ids[number] = nvtxDomainRangeStartEx(domain, EVENT(ASCII(name)));
}

static void end_range(unsigned long long number)
{
    nvtxDomainRangeEnd(domain, ids[number]);
}

static void prepare(void)
{
    domain = nvtxDomainCreateA("app");
}

static void name_this_thread(const char *name)
{
    nvtxNameOsThreadA((uint32_t)syscall(SYS_gettid), name);
}

#include "annotated_scenes.h"

#ifndef PLUGIN
static void push_and_pop(nvtxDomainHandle_t in, const nvtxEventAttributes_t *event)
{
    nvtxDomainRangePushEx(in, event);
    nvtxDomainRangePop(in);
}

#define WITH_PAYLOAD(type, member, value)                                                 \
    push_and_pop(domain, EVENT(ASCII("payload"), .payloadType = NVTX_PAYLOAD_TYPE_##type, \
                               .payload.member = (value)))

static void everything(void)
{
    printf("%d", nvtxRangePushA("outer"));
    printf(" %d", nvtxRangePushW(L"wide \u00e9\u4e16\U0001F600"));
    printf(" %d", nvtxDomainRangePushEx(domain, EVENT(ASCII("crossing"))));
    printf(" %d", nvtxRangePop());
    printf(" %d", nvtxDomainRangePop(NULL));
    printf(" %d", nvtxRangePop());
    printf(" %d\n", nvtxDomainRangePop(domain));
    nvtxRangeEnd(nvtxRangeStartA("started"));
    nvtxRangeEnd(nvtxRangeStartW(L"started"));
    nvtxRangeEnd(nvtxRangeStartEx(EVENT(ASCII("started"))));

    char text[] = "registered";
    nvtxStringHandle_t handle = nvtxDomainRegisterStringA(domain, text);
    text[0] = '\0';
    push_and_pop(domain, EVENT(REGISTERED(handle)));
    push_and_pop(domain, EVENT(REGISTERED(nvtxDomainRegisterStringW(domain, L"registered"))));
    push_and_pop(nvtxDomainCreateW(L"operator"), EVENT(REGISTERED(handle)));
    push_and_pop(domain, EVENT(REGISTERED(NULL)));
    push_and_pop(domain, EVENT(ASCII(NULL)));
    push_and_pop(domain, NULL);
    push_and_pop(NULL, EVENT(ASCII("aten::mm, seq = 7, op_id = 52, sizes = [[2, 2]]")));
    push_and_pop(NULL, EVENT(ASCII("aten::mm, op_id = 53")));
    push_and_pop(NULL, EVENT(ASCII("one, two")));

    WITH_PAYLOAD(UNSIGNED_INT64, ullValue, UINT64_MAX);
    WITH_PAYLOAD(INT64, llValue, INT64_MIN);
    WITH_PAYLOAD(DOUBLE, dValue, 0.25);
    WITH_PAYLOAD(UNSIGNED_INT32, uiValue, UINT32_MAX);
    WITH_PAYLOAD(INT32, iValue, -1);
    WITH_PAYLOAD(FLOAT, fValue, 1.5F);
    nvtxDomainNameCategoryW(domain, 1, L"io");
    nvtxNameCategoryA(2, "in the default domain");
    push_and_pop(domain, EVENT(ASCII("categorised"), .category = 1));
    push_and_pop(domain, EVENT(ASCII("categorised"), .category = 2));

    nvtxMarkA("mark");
    nvtxMarkW(L"mark");
    nvtxDomainMarkEx(domain, EVENT(REGISTERED(handle)));
    nvtxMarkEx(EVENT(ASCII("loss"), .payloadType = NVTX_PAYLOAD_TYPE_DOUBLE, .payload.dValue = 2));
    nvtxDomainDestroy(domain);
}

struct transfer {
    uint8_t rank;
    size_t bytes;
    char kind[4];
    int16_t shape[2];
    const char *title;
    float hidden, share;
};

static uint64_t register_schema(const nvtxPayloadSchemaEntry_t *entries, size_t count)
{
    return nvtxPayloadSchemaRegister(
        domain, &(nvtxPayloadSchemaAttr_t){.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE |
                                                        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                           .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
                                           .entries = entries,
                                           .numEntries = count});
}

#define ENTRY(type_name, ...)                                            \
    {                                                                    \
        .type = NVTX_PAYLOAD_ENTRY_TYPE_##type_name, .name = __VA_ARGS__ \
    }

static void structured(void)
{
    const nvtxPayloadSchemaEntry_t entries[] = {
        ENTRY(UINT8, "rank"),
        ENTRY(SIZE, "bytes"),
        ENTRY(CSTRING, "kind", .arrayOrUnionDetail = 4),
        ENTRY(INT16, "shape", .arrayOrUnionDetail = 2,
              .flags = NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE),
        ENTRY(CSTRING, "title",
              .flags = NVTX_PAYLOAD_ENTRY_FLAG_POINTER | NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE),
        ENTRY(FLOAT, "hidden", .flags = NVTX_PAYLOAD_ENTRY_FLAG_HIDE),
        ENTRY(FLOAT, "share"),
    };
    struct transfer transfer = {3, 4096, {'s', 'e', 'n', 'd'}, {1, 2}, "transfer", 9, 0.5F};
    nvtxPayloadData_t whole = {register_schema(entries, 7), sizeof transfer, &transfer};
    nvtxPayloadData_t cut = {whole.schemaId, offsetof(struct transfer, bytes) + 7, &transfer};
    nvtxPayloadData_t unknown = {whole.schemaId + 99, sizeof transfer, &transfer};

    nvtxRangePushPayload(domain, &whole, 1);
    end();
    nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &whole, 1), &unknown, 1);
    nvtxMarkPayload(domain, &whole, 1);
    begin("cut");
    nvtxRangePopPayload(domain, &cut, 1);

    uint64_t counter = nvtxCounterRegister(domain, &(nvtxCounterAttr_t){.name = "queue"});
    nvtxCounterSampleInt64(domain, counter, 7);
    nvtxCounterSampleFloat64(domain, counter, 0.5);
    nvtxCounterSampleInt64(domain, counter + 99, 8);
    nvtxCounterAttr_t group = {.name = "link", .schemaId = register_schema(entries, 2)};
    nvtxCounterSample(domain, nvtxCounterRegister(domain, &group), &transfer, sizeof transfer);
}

static pthread_barrier_t turn;
static uint32_t workers_id;

static void *wait_for_a_name(void *unused)
{
    workers_id = (uint32_t)syscall(SYS_gettid);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    task("worker's");
    return unused;
}

static void name_another_thread(void)
{
    pthread_t worker;
    pthread_barrier_init(&turn, NULL, 2);
    require(pthread_create(&worker, NULL, wait_for_a_name, NULL) == 0);
    pthread_barrier_wait(&turn);
    nvtxNameOsThreadW(workers_id, L"named from outside");
    nvtxNameOsThreadA((uint32_t)pthread_self(), "by its handle");
    task("main's");
    pthread_barrier_wait(&turn);
    pthread_join(worker, NULL);
}

static void idle(void)
{
    name_this_thread("idle");
    nvtxDomainRegisterStringA(domain, "name");
    nvtxCounterRegister(domain, &(nvtxCounterAttr_t){.name = "queue"});
}

int main(int argc, char **argv)
{
    static const struct scene own[] = {{"everything", everything},
                                       {"structured", structured},
                                       {"naming", name_another_thread},
                                       {"idle", idle},
                                       {0}};
    return play(own, argc, argv);
}
#endif
