/* Ranges and marks. Every form of each comes down to one of these, which take any attributes. */
#pragma once

#include "domains.h"

void core_mark(nvtxDomainHandle_t handle, const nvtxEventAttributes_t *event);
int core_push(nvtxDomainHandle_t handle, const nvtxEventAttributes_t *event);
int core_pop(nvtxDomainHandle_t handle);
nvtxRangeId_t core_start(nvtxDomainHandle_t handle, const nvtxEventAttributes_t *event);
void core_end(nvtxRangeId_t id);
