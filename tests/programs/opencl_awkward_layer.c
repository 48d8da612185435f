/* Makes PoCL into a runtime whose callbacks never come, and whose clock is far from any of ours. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch next, ours;

static cl_int never_call(cl_event event, cl_int when, void (*callback)(cl_event, cl_int, void *),
                         void *data)
{
    (void)event, (void)when, (void)callback, (void)data;
    return CL_SUCCESS;
}

static cl_int far_time(cl_event event, cl_profiling_info what, size_t room, void *out, size_t *size)
{
    cl_int status = next.clGetEventProfilingInfo(event, what, room, out, size);
    if (status == CL_SUCCESS && out)
        *(cl_ulong *)out += 0xF000000000000000;
    return status;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name != CL_LAYER_API_VERSION || param_value_size < sizeof version)
        return CL_INVALID_VALUE;
    memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret)
        *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    const cl_uint known = sizeof next / sizeof(void *);
    *num_entries_ret = num_entries < known ? num_entries : known;
    memcpy(&next, target_dispatch, *num_entries_ret * sizeof(void *));
    ours = next;
    ours.clSetEventCallback = never_call;
    ours.clGetEventProfilingInfo = far_time;
    *layer_dispatch_ret = &ours;
    return CL_SUCCESS;
}
