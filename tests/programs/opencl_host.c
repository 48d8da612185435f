/* An OpenCL program that knows nothing of opscope. Its argument picks what it does. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) assert((call) == CL_SUCCESS)
#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))

enum { BYTES = 4096, THREADS = 4, FILLS = 200, OUT_OF_ORDER = 1 };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static char host[BYTES];

static cl_command_queue new_queue(cl_command_queue_properties flags)
{
    return clCreateCommandQueue(context, device, flags, NULL);
}

static cl_mem new_buffer(size_t bytes)
{
    return clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
}

static void fill(cl_command_queue queue, cl_mem buffer, const cl_event *after, cl_event *event)
{
    OK(clEnqueueFillBuffer(queue, buffer, "x", 1, 0, BYTES, after != NULL, after, event));
}

static void CL_CALLBACK nap(void *unused)
{
    (void)unused;
    usleep(200000);
}

static void enqueue_nap(cl_command_queue queue)
{
    OK(clEnqueueNativeKernel(queue, nap, NULL, 0, 0, NULL, NULL, 0, NULL, NULL));
}

static void *raise_later(void *flag)
{
    usleep(400000);
    *(volatile int *)flag = 1;
    return NULL;
}

/* Two kernels spin until the same moment. A read on a third queue depends on one of them. */
static void planted(void)
{
    const char *source = "kernel void slow(global volatile int *go) { while (!*go); }"
                         "kernel void bystander(global volatile int *go) { while (!*go); }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel kernels[] = {clCreateKernel(program, "slow", NULL),
                           clCreateKernel(program, "bystander", NULL)};
    cl_command_queue queues[] = {new_queue(0), new_queue(0), new_queue(0)};
    static _Alignas(128) int flags[2][32] = {{1}, {1}};
    const size_t one = 1;
    for (int i = 0; i < 2; i++) { /* the first run compiles */
        cl_mem go = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof flags[i], flags[i], NULL);
        OK(clSetKernelArg(kernels[i], 0, sizeof go, &go));
        OK(clEnqueueNDRangeKernel(queues[i], kernels[i], 1, NULL, &one, &one, 0, NULL, NULL));
        OK(clFinish(queues[i]));
        flags[i][0] = 0;
    }
    cl_event events[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        OK(clEnqueueNDRangeKernel(queues[i], kernels[i], 1, NULL, &one, &one, 0, NULL, &events[i]));
        assert(pthread_create(&threads[i], NULL, raise_later, flags[i]) == 0);
    }
    OK(clEnqueueReadBuffer(queues[2], new_buffer(BYTES), CL_TRUE, 0, BYTES, host, 1, events, NULL));
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    OK(clFinish(queues[1]));
}

/* Nothing starts until all is queued. */
static void graph(void)
{
    cl_command_queue queue = new_queue(OUT_OF_ORDER);
    cl_mem a = new_buffer(BYTES), b = new_buffer(BYTES);
    cl_event gate = clCreateUserEvent(context, NULL), filled, last;
    fill(queue, a, &gate, &filled);
    OK(clEnqueueCopyBuffer(queue, a, b, 0, 0, BYTES, 1, &filled, NULL));
    OK(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    enqueue_nap(queue);
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &last));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &last));
    char *mapped =
        clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL, NULL);
    assert(mapped[BYTES - 1] == 'x');
    OK(clEnqueueUnmapMemObject(queue, b, mapped, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void memory(void)
{
    cl_mem buffer = new_buffer(1000);
    const cl_buffer_region part = {0, 500};
    cl_mem view = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &part, NULL);
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, NULL);
    void *shared[] = {clSVMAlloc(context, 0, 30, 0), clSVMAlloc(context, 0, 4, 0)};
    OK(clReleaseMemObject(buffer)); /* the view keeps it */
    OK(clReleaseMemObject(image));
    OK(clReleaseMemObject(view));
    clSVMFree(context, shared[0]);
    cl_command_queue queue = new_queue(0);
    OK(clEnqueueSVMFree(queue, 1, &shared[1], NULL, NULL, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void show_queue(cl_command_queue queue)
{
    cl_queue_properties values[8] = {0};
    size_t bytes = 0;
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof *values, values, NULL));
    SHOW(values[0]);
    SHOW(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof values, values, &bytes));
    for (size_t i = 0; i < bytes / sizeof *values; i++)
        SHOW(values[i]);

    cl_event gate = clCreateUserEvent(context, NULL), event;
    cl_uint references = 0;
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &event));
    OK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    SHOW(references);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
    OK(clReleaseCommandQueue(queue));
    SHOW(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof *values, values, NULL));
}

/* Prints all by which a program might tell that it is recorded. */
static void inspect(void)
{
    const cl_queue_properties lists[][3] = {
        {0}, {CL_QUEUE_PROPERTIES, OUT_OF_ORDER}, {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE}};
    show_queue(new_queue(0));
    show_queue(new_queue(CL_QUEUE_PROFILING_ENABLE));
    show_queue(clCreateCommandQueueWithProperties(context, device, NULL, NULL));
    for (int i = 0; i < 3; i++)
        show_queue(clCreateCommandQueueWithProperties(context, device, lists[i], NULL));

    cl_int error = 0;
    SHOW(clCreateCommandQueueWithProperties(context, device, (cl_ulong[]){7, 7, 0}, &error));
    SHOW(error);
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = new_buffer(BYTES);
    SHOW(clEnqueueMarker(queue, NULL));
    SHOW(clEnqueueBarrier(queue));
    SHOW(clEnqueueTask(NULL, NULL, 0, NULL, NULL));
    SHOW(clEnqueueMarkerWithWaitList(queue, 2, NULL, NULL));
    SHOW(clEnqueueMarkerWithWaitList(NULL, 0, NULL, NULL));
    SHOW(clEnqueueMapBuffer(queue, buffer, CL_TRUE, 0, BYTES, 1, 0, NULL, NULL, &error));
    SHOW(error);
    SHOW(clWaitForEvents(1, NULL));
    SHOW(clFinish(NULL));

    /* Each of PoCL's events holds its queue, so one that leaked would show. */
    for (int i = 0; i < FILLS; i++)
        fill(queue, buffer, NULL, NULL);
    OK(clFinish(queue));
    OK(clReleaseMemObject(buffer)); /* it holds the last event that used it */
    cl_uint references = 0;
    for (int tries = 0; tries < 5000 && references != 1; tries++, usleep(1000))
        OK(clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof references, &references,
                                 NULL));
    SHOW(references);
}

static void failing(void)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = new_buffer(BYTES);
    cl_event gate = clCreateUserEvent(context, NULL), doomed;
    OK(clEnqueueMarkerWithWaitList(new_queue(0), 1, &gate, &doomed));
    OK(clSetUserEventStatus(gate, -1));

    enqueue_nap(queue);
    assert(clEnqueueCopyBuffer(queue, buffer, buffer, 0, BYTES, 1, 0, NULL, NULL) ==
           CL_INVALID_VALUE);
    fill(queue, buffer, NULL, NULL);
    OK(clFinish(queue));
}

static void *fill_often(void *shared_queue)
{
    cl_command_queue queues[] = {shared_queue, new_queue(0)};
    cl_mem buffers[] = {new_buffer(BYTES), new_buffer(BYTES)};
    for (int i = 0; i < FILLS; i++) {
        fill(queues[i % 2], buffers[i % 2], NULL, NULL);
        if (i % 25 >= 23)
            OK(clFinish(queues[i % 2]));
    }
    return NULL;
}

static void threads(void)
{
    pthread_t all[THREADS];
    cl_command_queue queue = new_queue(0);
    for (int i = 0; i < THREADS; i++)
        assert(pthread_create(&all[i], NULL, fill_often, queue) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(all[i], NULL);
    _exit(0); /* no handler can make up for a job that is late */
}

static void forking(void)
{
    cl_command_queue queue = new_queue(0);
    enqueue_nap(queue);
    if (fork() == 0)
        exit(0);
    int status = 1;
    assert(wait(&status) > 0 && status == 0);
    OK(clFinish(queue));
}

#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

/* A command buffer is queued through a function that no layer sees. */
static void extension(void)
{
    cl_command_queue queue = new_queue(0);
    cl_command_buffer_khr commands = EXTENSION(clCreateCommandBufferKHR)(1, &queue, NULL, NULL);
    OK(EXTENSION(clCommandFillBufferKHR)(commands, NULL, new_buffer(BYTES), "x", 1, 0, BYTES, 0,
                                         NULL, NULL, NULL));
    OK(EXTENSION(clFinalizeCommandBufferKHR)(commands));
    OK(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, commands, 0, NULL, NULL));
    OK(clFinish(queue));
}

/* The layer has brought the library in. */
static void control(const char *function)
{
    int (*call)(void) = (int (*)(void))dlsym(dlopen("libopscope.so", RTLD_LAZY), function);
    assert(call && call() == 0);
}

static void pausing(void)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = new_buffer(BYTES);
    control("opscope_pause");
    enqueue_nap(queue);
    control("opscope_resume");
    fill(queue, buffer, NULL, NULL);
    OK(clFinish(queue));
}

int main(int argc, char **argv)
{
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
#define SCENE(name)                               \
    if (argc == 2 && strcmp(argv[1], #name) == 0) \
    name()
    SCENE(planted);
    SCENE(graph);
    SCENE(memory);
    SCENE(inspect);
    SCENE(failing);
    SCENE(threads);
    SCENE(forking);
    SCENE(extension);
    SCENE(pausing);
}
