/* The buffers that CUPTI fills with activity records. There are only so many: when all are out,
 * CUPTI drops records, and they are counted. */
#pragma once

#include "cupti_library.h"

void CUPTIAPI record_buffers_lend(uint8_t **buffer, size_t *size, size_t *max_records);
void CUPTIAPI record_buffers_take_back(CUcontext context, uint32_t stream, uint8_t *buffer,
                                       size_t size, size_t valid_size);
bool record_buffers_are_out(void);
void record_buffers_count_dropped(void);
