/* How a program plays the part of CUDA towards the fake CUPTI. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

enum { TRIPLE_CHEVRON_CBID = 505 }; /* __cudaLaunchKernel, which these headers do not have yet */

struct fake_call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    CUpti_CallbackData data;
    uint64_t own_data;
    int status;
};

void fake_driver_start(void);

/* Fills in the rest of `data`, with a new correlation id. */
void fake_enter(struct fake_call *call);
void fake_exit(struct fake_call *call);
void fake_destroy_context(CUcontext context);

/* Puts an activity record in a buffer, if its kind is on. It is incomplete until `end_ns`. */
void fake_record(const void *record, size_t size, uint64_t end_ns);
uint64_t fake_now_ns(void);

/* From now on only a forced flush returns buffers. */
void fake_stall(void);

struct fake_counts {
    size_t callbacks, records, buffers_out;
};

struct fake_counts fake_counts(void);
