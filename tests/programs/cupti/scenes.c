/* usage: scenes NAME [COUNT]    plays one CUDA program against the fake CUPTI */
#include <dlfcn.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

#include "runtime.h"

static const uint64_t LONG_NS = 200UL * MS;
static struct stream legacy = {NULL, 7, 0};
static char pageable[4096], pinned[8192];
static long count;

/* Three blocking calls, each held up by one slow kernel, beside others that nobody waits for. */
static void planted(void)
{
    struct stream compute = make_stream(13, cudaStreamNonBlocking);
    struct stream copies = make_stream(14, cudaStreamNonBlocking);
    struct stream aside = make_stream(15, cudaStreamNonBlocking);
    cudaEvent_t done = (cudaEvent_t)0x2000;
    CALL(cudaHostRegister_v4000, pinned, sizeof pinned, 0);
    {
        OPSCOPE_OPERATOR("aten::mm", "gpu/0", OPSCOPE_IMPERATIVE);
        CALL(cudaGetDevice_v3020, NULL);
        launch(&compute, "_Z5sgemmIfEvPT_", LONG_NS);
    }
    CALL(cudaEventRecord_v3020, done, compute.handle);
    follow(&copies, compute.busy_until_ns);
    launch(&compute, "after_the_event", MS);
    launch(&aside, "bystander", LONG_NS);
    CALL(cudaStreamWaitEvent_v3020, copies.handle, done, 0);
    copy_to_host(&copies, pinned + 100, false);
    synchronize_stream(&copies);

    launch(&aside, "bystander", LONG_NS);
    launch(&legacy, "softmax", LONG_NS);
    copy_to_host(&legacy, pageable, true);

    launch(&compute, "reduce", LONG_NS);
    device = &devices[1];
    struct stream other = {NULL, 21, 0};
    launch(&other, "bystander", LONG_NS + MS);
    device = &devices[0];
    synchronize_device(MAX(compute.busy_until_ns, aside.busy_until_ns));
    sleep_until(other.busy_until_ns);
}

static void default_streams(void)
{
    struct stream blocking = make_stream(13, cudaStreamDefault);
    struct stream free_running = make_stream(14, cudaStreamNonBlocking);
    struct stream own = {NULL, 15, 0};
    launch(&blocking, "first", 10);
    launch(&free_running, "free", 10);
    launch(&legacy, "second", 10);
    launch(&blocking, "third", 10);
    launch(&blocking, "fourth", 10);
    launch(&free_running, "still_free", 10);
    RUNTIME(cudaLaunchKernel_ptsz_v7000, "per_thread", .stream = NULL);
    run_kernel(&own, "per_thread", call.data.correlationId, 10);
    fake_exit(&call);
    CALL(cudaStreamDestroy_v5050, free_running.handle);
    synchronize_device(0);
    synchronize_device(0);
}

static void launch_in_other_ways(struct stream *stream)
{
    {
        DRIVER(cuLaunchKernelEx, "direct", .config = &(CUlaunchConfig){.hStream = stream->handle});
        run_kernel(stream, "direct", inner.data.correlationId, 10);
        fake_exit(&inner);
        synchronize_stream(stream);
    }
    {
        RUNTIME(cudaLaunchKernelExC_v11060, "nested",
                .config = &(cudaLaunchConfig_t){.stream = stream->handle});
        DRIVER(cuLaunchKernel, "nested", .hStream = stream->handle);
        run_kernel(stream, "nested", inner.data.correlationId, 10);
        fake_exit(&inner);
        fake_exit(&call);
        synchronize_stream(stream);
    }
    BEGIN(call, CUPTI_CB_DOMAIN_RUNTIME_API, TRIPLE_CHEVRON_CBID,
          &(cudaLaunchKernel_v7000_params){.stream = stream->handle}, NULL);
    run_kernel(stream, "chevrons", call.data.correlationId, 10);
    fake_exit(&call);
    synchronize_stream(stream);
}

static void other_work(void)
{
    struct stream stream = make_stream(13, cudaStreamNonBlocking);
    launch_in_other_ways(&stream);
    {
        RUNTIME(cudaMemsetAsync_v3020, NULL, .count = 64, .stream = stream.handle);
        CUpti_ActivityMemset4 fill = {CUPTI_ACTIVITY_KIND_MEMSET,
                                      .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
        RUN(fill, &stream, call.data.correlationId, 10);
        fake_exit(&call);
        synchronize_stream(&stream);
    }
    {
        RUNTIME(cudaMemcpyPeerAsync_v4000, NULL, .count = 64, .stream = stream.handle);
        CUpti_ActivityMemcpyPtoP4 copy = {CUPTI_ACTIVITY_KIND_MEMCPY2,
                                          .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
                                          .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                                          .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
        RUN(copy, &stream, call.data.correlationId, 10);
        fake_exit(&call);
    }
    /* Neither of these runs anything. */
    CALL(cudaMemcpyAsync_v3020, .count = 0, .stream = stream.handle);
    RUNTIME(cudaLaunchKernel_v7000, "refused", .stream = stream.handle);
    call.status = cudaErrorInvalidConfiguration;
    fake_exit(&call);
    synchronize_stream(&stream);

    CALL(cudaLaunchHostFunc_v10000, .stream = stream.handle);
    synchronize_stream(&stream);
    DRIVER(cuMemPrefetchAsync_v2, NULL, .hStream = stream.handle);
    fake_exit(&inner);
    synchronize_stream(&stream);
    CALL(cudaEventSynchronize_v3020, (cudaEvent_t)0x2000);
}

static void graph(void)
{
    struct stream origin = make_stream(13, cudaStreamNonBlocking);
    struct stream joined = make_stream(14, cudaStreamNonBlocking);
    cudaEvent_t event = (cudaEvent_t)0x2000;
    CALL(cudaStreamBeginCapture_v10000, .stream = origin.handle);
    CALL(cudaLaunchKernel_v7000, .stream = origin.handle);
    CALL(cudaEventRecord_v3020, event, origin.handle);
    CALL(cudaStreamWaitEvent_v3020, joined.handle, event, 0);
    CALL(cudaLaunchKernel_v7000, .stream = joined.handle);
    CALL(cudaStreamEndCapture_v10000, .stream = origin.handle);
    {
        RUNTIME(cudaGraphLaunch_v10000, NULL, .stream = origin.handle);
        CUpti_ActivityGraphTrace2 trace = {CUPTI_ACTIVITY_KIND_GRAPH_TRACE, .graphId = 3};
        RUN(trace, &origin, call.data.correlationId, 10);
        fake_exit(&call);
    }
    CALL(cudaEventRecord_v3020, event, origin.handle);
    launch(&origin, "later", 10);
    launch(&joined, "afterwards", 10);
    CALL(cudaEventSynchronize_v3020, event);
}

static void memory(void)
{
    opscope_name tensors = opscope_intern_memory("gpu/0");
    allocate(0x10000, 1000);
    opscope_allocated(tensors, (void *)0x10000, 10, 0, true, 0);
    allocate(0, 1 << 30);
    allocate(0x20000, 200);
    launch(&legacy, "user", 10);
    CALL(cudaFree_v3020, (void *)0x20000);
    CALL(cudaFree_v3020, NULL);
    for (CUdeviceptr at = 0x30000; at < 0x30020; at += 0x10) {
        DRIVER(cuMemMap, NULL, .ptr = at, .size = 0x10);
        fake_exit(&inner);
    }
    DRIVER(cuMemUnmap, NULL, 0x30000, 0x20);
    fake_exit(&inner);
    device = &devices[1];
    allocate(0x40000, 5);
    fake_destroy_context((CUcontext)&devices[0]);
}

static void wait_for_flush(void)
{
    while (fake_counts().buffers_out)
        usleep(1000);
}

static void paused(void)
{
    opscope_set("filename", "paused.json");
    opscope_set("profile_memory", "true");
    launch(&legacy, "before_start", 10);
    opscope_start();
    launch(&legacy, "first", 10);
    synchronize_stream(&legacy);
    wait_for_flush();
    opscope_pause();
    struct fake_counts before = fake_counts();
    launch(&legacy, "while_paused", 10);
    struct fake_counts after = fake_counts();
    printf("%zu %zu\n", after.callbacks - before.callbacks, after.records - before.records);
    allocate(0x10000, 1000);
    opscope_resume();
    allocate(0x20000, 1);
    synchronize_stream(&legacy);
    launch(&legacy, "second", 10);
    synchronize_stream(&legacy);
}

/* Each is over long before the adapter would next fetch records. */
static void windows(void)
{
    opscope_set("filename", "one.json");
    opscope_start();
    launch(&legacy, "outlasts_pause", 20UL * MS);
    opscope_pause();
    wait_for_flush();
    opscope_resume();
    launch(&legacy, "last", 10);
    synchronize_stream(&legacy);
    opscope_stop();

    opscope_set("filename", "two.json");
    opscope_start();
    launch(&legacy, "next", 10);
    synchronize_stream(&legacy);
    opscope_stop();
}

static void flood(void)
{
    fake_stall();
    for (long i = 0; i < count; i++)
        run_kernel(&legacy, "tiny", 1, 1);
    CUpti_ActivityKernel9 untimed = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "untimed"};
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    fake_record(&untimed, sizeof untimed, 0);
}

static void killed(void)
{
    launch(&legacy, "last_words", 10);
    wait_for_flush();
    raise(SIGKILL);
}

static void *launch_many(void *id)
{
    struct stream stream = make_stream((uint32_t)(uintptr_t)id, cudaStreamDefault);
    for (long i = 0; i < count; i++)
        launch(&stream, "busy", 10);
    synchronize_stream(&stream);
    return NULL;
}

static void threads_and_forks(void)
{
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        if (pthread_create(&threads[i], NULL, launch_many, (void *)(13 + i)) != 0)
            abort();
    for (int i = 0; i < 3; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            CALL(cudaLaunchKernel_v7000, .stream = NULL);
            exit(0);
        }
        if (waitpid(child, &status, 0) != child || status != 0)
            abort();
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void many_streams(void)
{
    for (uint32_t id = 100; id < 100 + count; id++) {
        struct stream stream = make_stream(id, cudaStreamDefault);
        launch(&stream, "brief", 10);
        CALL(cudaStreamDestroy_v5050, stream.handle);
    }
}

static void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *more)
{
    (void)data, (void)domain, (void)id, (void)more;
}

static CUptiResult subscribe(void)
{
    CUpti_SubscriberHandle handle;
    return cuptiSubscribe(&handle, ignore, NULL);
}

/* Prints what another tool would find: its answer, what is left on, and whose clock it has. */
static void hand_over(void)
{
    launch(&legacy, "ours", 10);
    void *adapter = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    ((void (*)(void))dlsym(adapter, "opscope_cuda_step_back"))();
    CUptiResult answer = subscribe();
    size_t records = fake_counts().records;
    launch(&legacy, "theirs", 10);
    printf("%d %zu %zu %d\n", answer, fake_counts().records - records, fake_counts().buffers_out,
           labs((long)(fake_now_ns() / 1000000000) - time(NULL)) < 100);
}

static void one_launch(void)
{
    launch(&legacy, "only", 10);
}

/* Prints the processor time of a launch in nanoseconds, that of every thread. */
static void timed(void)
{
    clock_t start = clock();
    for (long i = 0; i < count; i++)
        launch(&legacy, "_ZN2at6native29vectorized_elementwise_kernelILi4EfEEviT0_", 10);
    cuptiActivityFlushAll(0);
    opscope_dump(false);
    printf("%.1f\n", (double)(clock() - start) / CLOCKS_PER_SEC * 1e9 / (double)count);
}

int main(int argc, char **argv)
{
#define SCENE(name) \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(planted),      SCENE(default_streams), SCENE(other_work),
                  SCENE(graph),        SCENE(memory),          SCENE(paused),
                  SCENE(flood),        SCENE(killed),          SCENE(threads_and_forks),
                  SCENE(many_streams), SCENE(hand_over),       SCENE(one_launch),
                  SCENE(timed),        SCENE(windows)};
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (getenv("ANOTHER_TOOL"))
        subscribe();
    fake_driver_start();
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
