/* Turns CUPTI's callbacks into spans, submissions and waits. It makes no call into CUPTI. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

enum { MAX_CALLBACK_ID = 1536 };

enum call_need { NEEDED_NEVER, NEEDED_WHILE_RECORDING, NEEDED_ALWAYS };

typedef CUptiResult device_function(CUcontext context, uint32_t *device);

void calls_init(device_function *device_of);

/* Learns of a function of the runtime or the driver, before any of its callbacks. */
enum call_need calls_declare(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name);

void calls_set_recording(bool is_recording);
void calls_handle(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
