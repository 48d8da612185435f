/* As much of ggml as the tracer needs, without its headers: ggml has no stable ABI, and the copy in
 * the process may be of any age. What has no accessor is found by looking at tensors of our own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "scheduler.h"

enum { GGML_DIMENSIONS = 4, GGML_MOST_SOURCES = 10 };

struct ggml_backend;
struct ggml_backend_device;

struct ggml_api {
    const char *(*op_desc)(const struct ggml_tensor *);
    const char *(*get_name)(const struct ggml_tensor *);
    const char *(*type_name)(int type);
    struct ggml_backend *(*backend_of)(struct ggml_backend_sched *, struct ggml_tensor *);
    const char *(*backend_name)(struct ggml_backend *);

    /* These two are NULL in a ggml from before it had devices. */
    struct ggml_backend_device *(*device_of)(struct ggml_backend *);
    int (*device_type)(struct ggml_backend_device *);

    size_t sizes_offset;
    size_t sources_offset;
    size_t source_count;
};

/* NULL, or what could not be found. */
const char *ggml_api_bind(struct ggml_api *api, void *library);

static inline int tensor_type(const struct ggml_tensor *tensor)
{
    return *(const int *)(const void *)tensor;
}

static inline const int64_t *tensor_sizes(const struct ggml_api *api,
                                          const struct ggml_tensor *tensor)
{
    return (const void *)((const char *)tensor + api->sizes_offset);
}

/* `source_count` of them. Any may be NULL. */
static inline const struct ggml_tensor *const *tensor_sources(const struct ggml_api *api,
                                                              const struct ggml_tensor *tensor)
{
    return (const void *)((const char *)tensor + api->sources_offset);
}
