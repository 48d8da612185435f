#include "shapes.h"

static void put(struct shapes_text *text, const char *more)
{
    while (*more && text->size < sizeof text->bytes - 1)
        text->bytes[text->size++] = *more++;
    text->bytes[text->size] = '\0';
}

/* snprintf() would cost more than all the rest of a node's recording. */
static void put_number(struct shapes_text *text, uint64_t number)
{
    char digits[24] = "", *first = digits + sizeof digits - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    put(text, first);
}

/* ggml keeps no rank: it pads with ones. */
static void put_sizes(struct shapes_text *text, const int64_t *sizes)
{
    int rank = GGML_DIMENSIONS;
    while (rank > 1 && sizes[rank - 1] == 1)
        rank--;
    for (int i = 0; i < rank; i++) {
        put(text, i ? ", " : "[");
        put_number(text, (uint64_t)sizes[i]);
    }
    put(text, "]");
}

static void put_in_both(struct shapes *shapes, const char *more)
{
    put(&shapes->sources, more);
    put(&shapes->source_types, more);
}

void shapes_describe(struct shapes *shapes, const struct ggml_api *api,
                     const struct ggml_tensor *node)
{
    const struct ggml_tensor *const *sources = tensor_sources(api, node);
    size_t count = api->source_count;
    while (count && !sources[count - 1])
        count--;
    shapes->result.size = shapes->sources.size = shapes->source_types.size = 0;
    put_sizes(&shapes->result, tensor_sizes(api, node));
    put_in_both(shapes, "[");
    for (size_t i = 0; i < count; i++) {
        put_in_both(shapes, i ? ", " : "");
        if (sources[i])
            put_sizes(&shapes->sources, tensor_sizes(api, sources[i]));
        else
            put(&shapes->sources, "[]");
        const char *type = sources[i] ? api->type_name(tensor_type(sources[i])) : NULL;
        put(&shapes->source_types, type ? type : "-");
    }
    put_in_both(shapes, "]");
}
