/* A CUPTI that needs no GPU, by the rules in CUPTI's headers. Callbacks are named, and buffers are
 * read, by the real library that $REAL_CUPTI names, whose headers this is built with. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "fake.h"

enum { MAX_BUFFERS = 1024, MAX_IDS = 2048, MAX_KINDS = 128 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic CUpti_CallbackFunc subscriber;
static _Atomic CUpti_TimestampCallbackFunc read_clock;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static atomic_bool is_callback_on[CUPTI_CB_DOMAIN_SIZE][MAX_IDS], is_kind_on[MAX_KINDS], is_stalled;
static atomic_size_t callbacks, records, dropped, buffer_count;
static struct buffer {
    uint8_t *bytes;
    size_t size, used;
    uint64_t complete_ns;
} buffers[MAX_BUFFERS];

static void *real(const char *function)
{
    void *library = dlopen(getenv("REAL_CUPTI"), RTLD_NOW | RTLD_LOCAL);
    void *address = library ? dlsym(library, function) : NULL;
    if (!address)
        abort();
    return address;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
                                       CUpti_Activity **record)
{
    static __typeof__(cuptiActivityGetNextRecord) *next; /* under the lock */
    if (!next)
        next = real(__func__);
    return next(buffer, validBufferSizeBytes, record);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
    static __typeof__(cuptiGetCallbackName) *next;
    if (!next)
        next = real(__func__);
    if (domain != CUPTI_CB_DOMAIN_RUNTIME_API || cbid != TRIPLE_CHEVRON_CBID)
        return next(domain, cbid, name);
    *name = "__cudaLaunchKernel_v13000";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **str)
{
    return ((__typeof__(cuptiGetResultString) *)real(__func__))(result, str);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    const char *given = getenv("FAKE_CUPTI_VERSION");
    *version = given ? (uint32_t)strtoul(given, NULL, 10) : CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

/* A context is the address of its device's number. */
CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *deviceId)
{
    *deviceId = *(uint32_t *)context;
    return CUPTI_SUCCESS;
}

/* ---- Callbacks ---- */

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, // NOLINT
                           void *userdata)
{
    (void)userdata;
    if (subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    *handle = (CUpti_SubscriberHandle)&lock;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) // NOLINT
{
    (void)handle;
    for (int domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        for (int id = 0; id < MAX_IDS; id++)
            is_callback_on[domain][id] = false;
    subscriber = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, // NOLINT
                                CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
    if (!handle || !subscriber)
        abort();
    is_callback_on[domain][cbid] = enable;
    return CUPTI_SUCCESS;
}

static void call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    CUpti_CallbackFunc callback = subscriber;
    if (callback && is_callback_on[domain][id]) {
        callbacks++;
        callback(NULL, domain, id, data);
    }
}

void fake_enter(struct fake_call *call)
{
    static _Atomic uint32_t next_id = UINT32_MAX - 20; /* they wrap within hours */
    call->data.callbackSite = CUPTI_API_ENTER;
    call->data.correlationId = next_id++;
    call->data.correlationData = &call->own_data;
    call_back(call->domain, call->id, &call->data);
}

void fake_exit(struct fake_call *call)
{
    call->data.callbackSite = CUPTI_API_EXIT;
    call->data.functionReturnValue = &call->status;
    call_back(call->domain, call->id, &call->data);
}

void fake_destroy_context(CUcontext context)
{
    call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
              &(CUpti_ResourceData){.context = context});
}

/* ---- Activities ---- */

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
    read_clock = funcTimestamp;
    return CUPTI_SUCCESS;
}

uint64_t fake_now_ns(void)
{
    CUpti_TimestampCallbackFunc given = read_clock;
    if (given)
        return given();
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
    request = funcBufferRequested;
    complete = funcBufferCompleted;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    if (getenv("FAKE_CUPTI_REFUSES"))
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    is_kind_on[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    is_kind_on[kind] = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId,
                                              size_t *count) // NOLINT
{
    (void)context, (void)streamId;
    *count = atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}

static void deliver(bool is_forced)
{
    size_t kept = 0;
    for (size_t i = 0; i < buffer_count; i++) {
        struct buffer buffer = buffers[i];
        if (is_forced || (!is_stalled && buffer.complete_ns <= fake_now_ns()))
            complete(NULL, 0, buffer.bytes, buffer.size, buffer.used);
        else
            buffers[kept++] = buffer;
    }
    buffer_count = kept;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    pthread_mutex_lock(&lock);
    deliver(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

static struct buffer *buffer_with_room(size_t size)
{
    struct buffer *last = buffer_count ? &buffers[buffer_count - 1] : NULL;
    if (last && last->used + size <= last->size)
        return last;
    deliver(false);
    struct buffer fresh = {0};
    size_t max_records;
    request(&fresh.bytes, &fresh.size, &max_records);
    if (!fresh.bytes)
        return NULL;
    if ((uintptr_t)fresh.bytes % 8 || buffer_count == MAX_BUFFERS)
        abort();
    buffers[buffer_count] = fresh;
    return &buffers[buffer_count++];
}

void fake_record(const void *record, size_t size, uint64_t end_ns)
{
    if (!is_kind_on[((const CUpti_Activity *)record)->kind])
        return;
    records++;
    pthread_mutex_lock(&lock);
    struct buffer *buffer = buffer_with_room(size);
    if (buffer) {
        memcpy(buffer->bytes + buffer->used, record, size);
        buffer->used += size;
        buffer->complete_ns = end_ns > buffer->complete_ns ? end_ns : buffer->complete_ns;
    } else {
        dropped++;
    }
    pthread_mutex_unlock(&lock);
}

void fake_stall(void)
{
    is_stalled = true;
}

struct fake_counts fake_counts(void)
{
    return (struct fake_counts){callbacks, records, buffer_count};
}
