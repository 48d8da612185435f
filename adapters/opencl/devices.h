/* Devices are "opencl/0" and so on, in the order of their first use. */
#pragma once

#include "clock.h"
#include "layer.h"

struct device {
    cl_device_id handle;
    char name[sizeof "opencl/4294967295"];
    struct device_clock clock;
};

/* The result lasts for ever. These take the lock. */
struct device *device_of(cl_device_id handle);

/* Its first device, or NULL if the runtime does not say. */
struct device *device_of_context(cl_context context);
