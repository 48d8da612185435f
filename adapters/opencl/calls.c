/* The calls that are spans and nothing more. */
#include "layer.h"

typedef void(CL_CALLBACK *on_error)(const char *, const void *, size_t, void *);
typedef void(CL_CALLBACK *on_built)(cl_program, void *);

#define CALL(result, function, parameters, arguments) \
    static result ours_##function parameters          \
    {                                                 \
        RECORD_CALL();                                \
        return next.function arguments;               \
    }

CALL(cl_int, clGetPlatformIDs, (cl_uint room, cl_platform_id *platforms, cl_uint *count),
     (room, platforms, count))
CALL(cl_int, clGetDeviceIDs,
     (cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *devices,
      cl_uint *count),
     (platform, type, room, devices, count))
CALL(cl_context, clCreateContext,
     (const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
      on_error notify, void *data, cl_int *error),
     (properties, count, devices, notify, data, error))
CALL(cl_context, clCreateContextFromType,
     (const cl_context_properties *properties, cl_device_type type, on_error notify, void *data,
      cl_int *error),
     (properties, type, notify, data, error))
CALL(cl_int, clReleaseContext, (cl_context context), (context))
CALL(cl_program, clCreateProgramWithSource,
     (cl_context context, cl_uint count, const char **strings, const size_t *lengths,
      cl_int *error),
     (context, count, strings, lengths, error))
CALL(cl_program, clCreateProgramWithBinary,
     (cl_context context, cl_uint count, const cl_device_id *devices, const size_t *lengths,
      const unsigned char **binaries, cl_int *statuses, cl_int *error),
     (context, count, devices, lengths, binaries, statuses, error))
CALL(cl_program, clCreateProgramWithIL,
     (cl_context context, const void *code, size_t length, cl_int *error),
     (context, code, length, error))
CALL(cl_int, clBuildProgram,
     (cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
      on_built notify, void *data),
     (program, count, devices, options, notify, data))
CALL(cl_int, clCompileProgram,
     (cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
      cl_uint header_count, const cl_program *headers, const char **header_names, on_built notify,
      void *data),
     (program, count, devices, options, header_count, headers, header_names, notify, data))
CALL(cl_program, clLinkProgram,
     (cl_context context, cl_uint count, const cl_device_id *devices, const char *options,
      cl_uint input_count, const cl_program *inputs, on_built notify, void *data, cl_int *error),
     (context, count, devices, options, input_count, inputs, notify, data, error))
CALL(cl_int, clReleaseProgram, (cl_program program), (program))
CALL(cl_kernel, clCreateKernel, (cl_program program, const char *name, cl_int *error),
     (program, name, error))
CALL(cl_int, clCreateKernelsInProgram,
     (cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count),
     (program, room, kernels, count))
CALL(cl_int, clSetKernelArg, (cl_kernel kernel, cl_uint index, size_t size, const void *value),
     (kernel, index, size, value))
CALL(cl_int, clSetKernelArgSVMPointer, (cl_kernel kernel, cl_uint index, const void *value),
     (kernel, index, value))
CALL(cl_int, clReleaseKernel, (cl_kernel kernel), (kernel))
CALL(cl_mem, clCreateSubBuffer,
     (cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
      cl_int *error),
     (buffer, flags, type, region, error))
CALL(cl_int, clReleaseMemObject, (cl_mem object), (object))
CALL(cl_event, clCreateUserEvent, (cl_context context, cl_int *error), (context, error))
CALL(cl_int, clFlush, (cl_command_queue queue), (queue))

void calls_install(cl_icd_dispatch *table)
{
    INSTALL(table, clGetPlatformIDs);
    INSTALL(table, clGetDeviceIDs);
    INSTALL(table, clCreateContext);
    INSTALL(table, clCreateContextFromType);
    INSTALL(table, clReleaseContext);
    INSTALL(table, clCreateProgramWithSource);
    INSTALL(table, clCreateProgramWithBinary);
    INSTALL(table, clCreateProgramWithIL);
    INSTALL(table, clBuildProgram);
    INSTALL(table, clCompileProgram);
    INSTALL(table, clLinkProgram);
    INSTALL(table, clReleaseProgram);
    INSTALL(table, clCreateKernel);
    INSTALL(table, clCreateKernelsInProgram);
    INSTALL(table, clSetKernelArg);
    INSTALL(table, clSetKernelArgSVMPointer);
    INSTALL(table, clReleaseKernel);
    INSTALL(table, clCreateSubBuffer);
    INSTALL(table, clReleaseMemObject);
    INSTALL(table, clCreateUserEvent);
    INSTALL(table, clFlush);
}
