#include "ggml_api.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { TYPE_F16 = 1, PROBE_TENSORS = 8, LARGEST_TENSOR_BYTES = 4096 };

struct ggml_context;

struct init_params {
    size_t memory_size;
    void *memory;
    bool has_no_data;
    size_t for_later_fields[4];
};

/* What it takes to build a few tensors. */
struct builder {
    size_t (*tensor_overhead)(void);
    struct ggml_context *(*init)(struct init_params);
    void (*free)(struct ggml_context *);
    struct ggml_tensor *(*new_tensor)(struct ggml_context *, int type, int rank, const int64_t *);
    struct ggml_tensor *(*add)(struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *);
    struct ggml_tensor *(*view)(struct ggml_context *, struct ggml_tensor *);
};

static void *need(void *library, const char *symbol, const char **missing)
{
    void *found = dlsym(library, symbol);
    if (!found && !*missing)
        *missing = symbol;
    return found;
}

/* 0 if it is not there, as that is the type's place. */
static size_t offset_in(const struct ggml_tensor *tensor, size_t tensor_size, const void *field,
                        size_t field_size)
{
    for (size_t at = sizeof(void *); at + field_size <= tensor_size; at += sizeof(void *))
        if (memcmp((const char *)tensor + at, field, field_size) == 0)
            return at;
    return 0;
}

static const char *find_fields(struct ggml_api *api, const struct builder *builder,
                               struct ggml_context *context, size_t tensor_size)
{
    static const int64_t sizes[GGML_DIMENSIONS] = {11, 7, 5, 3};
    struct ggml_tensor *terms[] = {builder->new_tensor(context, TYPE_F16, GGML_DIMENSIONS, sizes),
                                   builder->new_tensor(context, TYPE_F16, GGML_DIMENSIONS, sizes)};
    const struct ggml_tensor *sum = builder->add(context, terms[0], terms[1]);
    const struct ggml_tensor *view = builder->view(context, terms[0]);
    if (tensor_type(sum) != TYPE_F16 || strcmp(api->type_name(TYPE_F16), "f16") != 0)
        return "a tensor's type";
    api->sizes_offset = offset_in(sum, tensor_size, sizes, sizeof sizes);
    if (!api->sizes_offset)
        return "a tensor's sizes";

    /* The array of sources ends where the pointer to a view's base is. */
    api->sources_offset = offset_in(sum, tensor_size, terms, sizeof terms);
    size_t end = offset_in(view, tensor_size, terms, sizeof(void *));
    if (!api->sources_offset || end < api->sources_offset + sizeof terms)
        return "a tensor's sources";
    size_t count = (end - api->sources_offset) / sizeof(void *);
    api->source_count = count < GGML_MOST_SOURCES ? count : GGML_MOST_SOURCES;
    for (size_t i = 2; i < api->source_count; i++)
        if (tensor_sources(api, sum)[i])
            return "a tensor's sources";
    return NULL;
}

static const char *probe(struct ggml_api *api, const struct builder *builder)
{
    size_t tensor_size = builder->tensor_overhead();
    if (tensor_size > LARGEST_TENSOR_BYTES)
        return "a tensor's size";
    struct init_params params = {.memory_size = PROBE_TENSORS * tensor_size, .has_no_data = true};
    params.memory = calloc(1, params.memory_size);
    struct ggml_context *context = params.memory ? builder->init(params) : NULL;
    const char *missing = context ? find_fields(api, builder, context, tensor_size) : "memory";
    if (context)
        builder->free(context);
    free(params.memory);
    return missing;
}

const char *ggml_api_bind(struct ggml_api *api, void *library)
{
    const char *missing = NULL;
    struct builder builder;
    api->op_desc = need(library, "ggml_op_desc", &missing);
    api->get_name = need(library, "ggml_get_name", &missing);
    api->type_name = need(library, "ggml_type_name", &missing);
    api->backend_of = need(library, "ggml_backend_sched_get_tensor_backend", &missing);
    api->backend_name = need(library, "ggml_backend_name", &missing);
    api->device_of = dlsym(library, "ggml_backend_get_device");
    api->device_type = dlsym(library, "ggml_backend_dev_type");
    builder.tensor_overhead = need(library, "ggml_tensor_overhead", &missing);
    builder.init = need(library, "ggml_init", &missing);
    builder.free = need(library, "ggml_free", &missing);
    builder.new_tensor = need(library, "ggml_new_tensor", &missing);
    builder.add = need(library, "ggml_add", &missing);
    builder.view = need(library, "ggml_view_tensor", &missing);
    dlerror(); /* our misses are not the program's */
    return missing ? missing : probe(api, &builder);
}
