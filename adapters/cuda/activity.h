/* Turns CUPTI's activity records into the runs of jobs. It makes no call into CUPTI. */
#pragma once

#include <cupti.h>

#define CATEGORY_COPY "gpu_memcpy"
#define CATEGORY_FILL "gpu_memset"
#define NAME_GRAPH "CUDA graph"

typedef CUptiResult next_record_function(uint8_t *buffer, size_t size, CUpti_Activity **record);

/* Times in the records are those of opscope_now_ns(). One with no times counts as dropped. */
void activity_report(uint8_t *buffer, size_t size, next_record_function *next_record);
