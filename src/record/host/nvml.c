#include "record/host/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

enum { MAX_PROCESSES = 256 };

/* nvmlProcessInfo_v2_t */
struct gpu_process {
    unsigned pid;
    unsigned long long used_bytes; /* all ones if it is not known */
    unsigned gpu_instance;
    unsigned compute_instance;
};

/* CUDA and NVML number devices differently, but agree on their places on the bus. */
static bool find_bus_id(int gpu, char *id, int size)
{
    void *cuda = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!cuda)
        return false;
    int (*get_device)(int *, int) = dlsym(cuda, "cuDeviceGet");
    int (*get_bus_id)(char *, int, int) = dlsym(cuda, "cuDeviceGetPCIBusId");
    int device;
    bool ok = get_device && get_bus_id && get_device(&device, gpu) == 0 &&
              get_bus_id(id, size, device) == 0;
    dlclose(cuda);
    return ok;
}

bool nvml_used_bytes(int gpu, uint64_t *bytes)
{
    char bus_id[32];
    if (!find_bus_id(gpu, bus_id, sizeof bus_id))
        return false;
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!nvml)
        return false;
    int (*init)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*shut_down)(void) = dlsym(nvml, "nvmlShutdown");
    int (*get_device)(const char *, void **) = dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
    int (*list)(void *, unsigned *, struct gpu_process *) =
        dlsym(nvml, "nvmlDeviceGetComputeRunningProcesses_v2");
    bool is_found = false;
    if (init && shut_down && get_device && list && init() == 0) {
        struct gpu_process processes[MAX_PROCESSES];
        unsigned count = MAX_PROCESSES;
        void *device;
        if (get_device(bus_id, &device) != 0 || list(device, &count, processes) != 0)
            count = 0;
        for (unsigned i = 0; i < count && !is_found; i++) {
            *bytes = processes[i].used_bytes;
            is_found = processes[i].pid == (unsigned)getpid() && *bytes != UINT64_MAX;
        }
        shut_down(); /* it counts its users */
    }
    dlclose(nvml);
    return is_found;
}
