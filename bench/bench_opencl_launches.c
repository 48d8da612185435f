/* usage: bench_opencl_launches COUNT
 * Launches an empty kernel, and prints the processor time of one in nanoseconds: that of every
 * thread, the runtime's and the recorder's included. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LAUNCHES_A_WAIT = 100 };

static bool launch(cl_command_queue queue, cl_kernel kernel, long count)
{
    const size_t one = 1;
    cl_int status = CL_SUCCESS;
    for (long i = 1; i <= count && status == CL_SUCCESS; i++) {
        status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
        if (status == CL_SUCCESS && (i % LAUNCHES_A_WAIT == 0 || i == count))
            status = clFinish(queue);
    }
    return status == CL_SUCCESS;
}

/* So that the background thread's share is counted. */
static void flush_recorder(void)
{
    void *library = dlopen("libopscope.so", RTLD_LAZY | RTLD_NOLOAD);
    int (*dump)(bool) = library ? (int (*)(bool))dlsym(library, "opscope_dump") : NULL;
    if (dump)
        dump(false);
}

int main(int argc, char **argv)
{
    const long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    const char *source = "kernel void empty(void) {}";
    cl_platform_id platform;
    cl_device_id device;
    if (count <= 0 || clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
        return 2;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, NULL, NULL, NULL) != CL_SUCCESS)
        return 1;
    cl_kernel kernel = clCreateKernel(program, "empty", NULL);
    if (!launch(queue, kernel, 1)) /* the first one compiles */
        return 1;
    flush_recorder();

    const clock_t start = clock();
    if (!launch(queue, kernel, count))
        return 1;
    flush_recorder();
    printf("%.1f\n", (double)(clock() - start) / CLOCKS_PER_SEC * 1e9 / (double)count);
    return 0;
}
