/* What NVIDIA's driver says that this process takes on a GPU. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `gpu` is CUDA's number for it. False if the process does not use CUDA, NVML is not installed,
 * or it does not list this pid, as in most containers. */
bool nvml_used_bytes(int gpu, uint64_t *bytes);
