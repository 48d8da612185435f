#include "devices.h"

#include <stdio.h>
#include <stdlib.h>

/* A program can make sub-devices without end. Those past the limit share the last entry. */
enum { MAX_DEVICES = 256 };

struct device *device_of(cl_device_id handle)
{
    static struct device devices[MAX_DEVICES];
    unsigned i = 0;
    layer_lock();
    while (i < MAX_DEVICES - 1 && devices[i].handle && devices[i].handle != handle)
        i++;
    if (!devices[i].handle) {
        devices[i].handle = handle;
        snprintf(devices[i].name, sizeof devices[i].name, "opencl/%u", i);
    }
    layer_unlock();
    return &devices[i];
}

struct device *device_of_context(cl_context context)
{
    size_t bytes = 0;
    if (next.clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &bytes) != CL_SUCCESS || !bytes)
        return NULL;
    cl_device_id *handles = malloc(bytes);
    bool is_known = handles && next.clGetContextInfo(context, CL_CONTEXT_DEVICES, bytes, handles,
                                                     NULL) == CL_SUCCESS;
    struct device *device = is_known ? device_of(handles[0]) : NULL;
    free(handles);
    return device;
}
