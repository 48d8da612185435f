#include "activity.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>

#include "kernel_names.h"
#include "launches.h"

/* Records are read as CUDA 12.0 laid them out. Later layouts must begin in the same way. */
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemcpy5 copy_record;
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
typedef CUpti_ActivityMemset4 fill_record;
typedef CUpti_ActivityGraphTrace graph_record;

#define SAME_PLACE(a, b, field) (offsetof(a, field) == offsetof(b, field))
#define ASSERT_EXTENDS(a, b, own)                                                       \
    _Static_assert(SAME_PLACE(a, b, start) && SAME_PLACE(a, b, end) &&                  \
                       SAME_PLACE(a, b, deviceId) && SAME_PLACE(a, b, contextId) &&     \
                       SAME_PLACE(a, b, streamId) && SAME_PLACE(a, b, correlationId) && \
                       SAME_PLACE(a, b, own),                                           \
                   #a " has moved a field")
#if CUPTI_API_VERSION >= 26
ASSERT_EXTENDS(CUpti_ActivityMemcpy6, copy_record, runtimeCorrelationId);
ASSERT_EXTENDS(CUpti_ActivityGraphTrace2, graph_record, graphId);
#endif
#if CUPTI_API_VERSION >= 130000
ASSERT_EXTENDS(CUpti_ActivityKernel10, kernel_record, name);
#endif
#if CUPTI_API_VERSION >= 130200
ASSERT_EXTENDS(CUpti_ActivityKernel11, kernel_record, name);
#endif

enum { MAX_DEVICES = 64, MAX_TRACKS = 1024 };

struct place {
    uint32_t device, context, stream;
};

struct run {
    opscope_name name; /* 0 if there is no run */
    struct place place;
    uint32_t correlation, runtime_correlation;
    uint64_t start_ns, end_ns;
};

#define RUN_OF(record, run_name, runtime_id)                                     \
    ((struct run){run_name,                                                      \
                  {(record)->deviceId, (record)->contextId, (record)->streamId}, \
                  (record)->correlationId,                                       \
                  runtime_id,                                                    \
                  (record)->start,                                               \
                  (record)->end})

/* The names that torch.profiler gives them, so that traces can be compared. */
static const char *memory_text(unsigned kind)
{
    static const char *const texts[] = {
        [CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN] = "Unknown",
        [CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE] = "Pageable",
        [CUPTI_ACTIVITY_MEMORY_KIND_PINNED] = "Pinned",
        [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE] = "Device",
        [CUPTI_ACTIVITY_MEMORY_KIND_ARRAY] = "Array",
        [CUPTI_ACTIVITY_MEMORY_KIND_MANAGED] = "Managed",
        [CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC] = "Device Static",
        [CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC] = "Managed Static",
    };
    return texts[kind < sizeof texts / sizeof *texts ? kind : 0];
}

static opscope_name copy_name(unsigned kind, unsigned from, unsigned to)
{
    static const char *const texts[] = {
        [CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN] = "Unknown",
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = "HtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = "DtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = "HtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = "AtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = "AtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = "AtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = "DtoA",
        [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = "DtoD",
        [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = "HtoH",
        [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = "PtoP",
    };
    char name[64];
    snprintf(name, sizeof name, "Memcpy %s (%s -> %s)",
             texts[kind < sizeof texts / sizeof *texts ? kind : 0], memory_text(from),
             memory_text(to));
    return opscope_intern(CATEGORY_COPY, name);
}

static struct run run_of(const CUpti_Activity *record)
{
    char name[64];
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
        const kernel_record *kernel = (const void *)record;
        return RUN_OF(kernel, kernel_name(kernel->name), 0);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
        const copy_record *copy = (const void *)record;
        return RUN_OF(copy, copy_name(copy->copyKind, copy->srcKind, copy->dstKind),
                      copy->runtimeCorrelationId);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
        const peer_copy_record *copy = (const void *)record;
        return RUN_OF(copy, copy_name(copy->copyKind, copy->srcKind, copy->dstKind), 0);
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
        const fill_record *fill = (const void *)record;
        snprintf(name, sizeof name, "Memset (%s)", memory_text(fill->memoryKind));
        return RUN_OF(fill, opscope_intern(CATEGORY_FILL, name), 0);
    }
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE: {
        const graph_record *graph = (const void *)record;
        snprintf(name, sizeof name, NAME_GRAPH " %u", graph->graphId);
        return RUN_OF(graph, opscope_intern("kernel", name), 0);
    }
    default:
        return (struct run){0};
    }
}

/* A stream's number is unique only within its context, so a device's later contexts are named. */
static opscope_name intern_track(struct place place)
{
    static uint64_t first_contexts[MAX_DEVICES]; /* plus one, under track_of()'s lock */
    uint64_t *first = &first_contexts[place.device % MAX_DEVICES],
             own = (uint64_t)place.context + 1;
    *first = *first ? *first : own;
    char name[96];
    snprintf(name, sizeof name,
             *first == own ? "gpu/%u stream %u" : "gpu/%u stream %u (context %u)", place.device,
             place.stream, place.context);
    return opscope_intern_stream(name, OPSCOPE_IN_ORDER);
}

static bool is_same_place(struct place a, struct place b)
{
    return a.device == b.device && a.context == b.context && a.stream == b.stream;
}

/* A program that makes streams without end must not use up the recorder's names. */
static opscope_name track_of(struct place place)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct track {
        struct place place;
        opscope_name name;
    } tracks[2 * MAX_TRACKS];
    static size_t count;

    pthread_mutex_lock(&lock);
    size_t slots = sizeof tracks / sizeof *tracks, at = place.stream % slots;
    while (tracks[at].name && !is_same_place(tracks[at].place, place))
        at = (at + 1) % slots;
    if (!tracks[at].name && count < MAX_TRACKS) {
        tracks[at] = (struct track){place, intern_track(place)};
        count++;
    }
    opscope_name track = tracks[at].name;
    pthread_mutex_unlock(&lock);
    if (track)
        return track;
    char name[64];
    snprintf(name, sizeof name, "gpu/%u other streams", place.device);
    return opscope_intern_stream(name, OPSCOPE_ANY_ORDER);
}

static void report(struct run run)
{
    if (run.name)
        opscope_job_report(
            launch_take(run.correlation, run.runtime_correlation, run.name, track_of(run.place)),
            (int64_t)run.start_ns, (int64_t)run.end_ns);
}

/* A batch of copies has several records, and whoever waits for it waits for them all. */
static bool continues(const CUpti_Activity *record, struct run run, struct run earlier)
{
    return record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && run.name == earlier.name &&
           run.correlation == earlier.correlation && is_same_place(run.place, earlier.place);
}

void activity_report(uint8_t *buffer, size_t size, next_record_function *next_record)
{
    /* A device's clock is mapped onto ours only so closely. */
    const uint64_t latest_ns = (uint64_t)opscope_now_ns() + 1000000000;
    CUptiResult status = CUPTI_ERROR_MAX_LIMIT_REACHED;
    CUpti_Activity *record = NULL;
    struct run held = {0};
    uint64_t dropped = 0;
    while (size && (status = next_record(buffer, size, &record)) == CUPTI_SUCCESS) {
        struct run run = run_of(record);
        if (!run.name)
            continue;
        if (!run.start_ns || run.end_ns < run.start_ns || run.end_ns > latest_ns) {
            dropped++;
        } else if (continues(record, run, held)) {
            held.start_ns = MIN(held.start_ns, run.start_ns);
            held.end_ns = MAX(held.end_ns, run.end_ns);
        } else {
            report(held);
            held = run;
        }
    }
    report(held);
    /* Nothing can be read past an incomplete record, so at least that one is lost. */
    opscope_adapter_count_dropped(dropped + (status != CUPTI_ERROR_MAX_LIMIT_REACHED));
}
