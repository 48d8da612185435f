/* NVTX can name any thread, and we only the calling one. Another takes its name at its next event.
 */
#pragma once

#include <stdint.h>

void thread_name(uint32_t id, const char *name);
void thread_take_name(void);
