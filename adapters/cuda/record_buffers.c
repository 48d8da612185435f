#include "record_buffers.h"

#include <opscope/adapter.h>
#include <stdatomic.h>

#include "activity.h"

/* Small, as CUPTI keeps a buffer while any record in it is incomplete, and a kill loses that one.
 * The first free buffer is lent, so the pages of the others are never touched. */
enum { BUFFER_BYTES = 256 << 10, BUFFERS = 64 };

static _Alignas(64) uint8_t buffers[BUFFERS][BUFFER_BYTES];
static _Atomic uint64_t lent; /* a bit each */

void CUPTIAPI record_buffers_lend(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = NULL;
    *size = *max_records = 0;
    for (int i = 0; i < BUFFERS; i++) {
        uint64_t bit = (uint64_t)1 << i;
        if (!(atomic_fetch_or(&lent, bit) & bit)) {
            *buffer = buffers[i];
            *size = BUFFER_BYTES;
            return;
        }
    }
}

void CUPTIAPI record_buffers_take_back(CUcontext context, uint32_t stream, uint8_t *buffer,
                                       size_t size, size_t valid_size)
{
    (void)context, (void)stream, (void)size;
    size_t index = ((uintptr_t)buffer - (uintptr_t)buffers) / BUFFER_BYTES;
    if (index >= BUFFERS) /* lent by a tool that used CUPTI without subscribing */
        return;
    activity_report(buffer, valid_size, cupti.cuptiActivityGetNextRecord);
    lent &= ~((uint64_t)1 << index);
}

bool record_buffers_are_out(void)
{
    return lent != 0;
}

void record_buffers_count_dropped(void)
{
    size_t dropped = 0;
    if (cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS)
        opscope_adapter_count_dropped(dropped);
}
