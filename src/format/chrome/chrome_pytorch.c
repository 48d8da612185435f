#include "format/chrome/chrome_pytorch.h"

#include <inttypes.h>
#include <stdio.h>

enum pytorch_side pytorch_side_of(struct text category)
{
    if (text_is(category, "cpu_op") || text_is(category, "user_annotation") ||
        text_is(category, "python_function") || text_is(category, "cuda_runtime") ||
        text_is(category, "cuda_driver"))
        return PYTORCH_HOST;
    if (text_is(category, "kernel") || text_is(category, "gpu_memcpy") ||
        text_is(category, "gpu_memset") || text_is(category, "gpu_user_annotation") ||
        text_is(category, "cuda_sync"))
        return PYTORCH_GPU;
    return PYTORCH_NEITHER;
}

/* It names the C++ type of a tensor's elements, where our adapter names the dtype. */
static struct text dtype_of(struct text type)
{
    static const char *const known[][2] = {{"float", "Float"},
                                           {"double", "Double"},
                                           {"c10::Half", "Half"},
                                           {"c10::BFloat16", "BFloat16"},
                                           {"long int", "Long"},
                                           {"long", "Long"},
                                           {"int", "Int"},
                                           {"short int", "Short"},
                                           {"signed char", "Char"},
                                           {"unsigned char", "Byte"},
                                           {"bool", "Bool"},
                                           {"c10::complex<float>", "ComplexFloat"},
                                           {"c10::complex<double>", "ComplexDouble"},
                                           {"", "-"},
                                           {"Scalar", "-"},
                                           {"ScalarList", "-"}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (text_is(type, known[i][0]))
            return text_of(known[i][1]);
    return type;
}

static void put_spelling(struct chrome_meaning *meaning, const char *key)
{
    struct arg arg = {.type = ARG_STRING, .string = text_of(buffer_text(&meaning->spelling))};
    chrome_meaning_put_arg(meaning, text_of(key), arg);
}

void pytorch_put_shapes(struct chrome_meaning *meaning)
{
    struct parsed_members *args = chrome_meaning_args(meaning);
    struct parsed_member *dims = parsed_member(args, "Input Dims", JSON_ARRAY);
    struct parsed_member *types = parsed_member(args, "Input type", JSON_ARRAY);
    struct buffer *text = &meaning->spelling;
    if (!dims || !types)
        return;
    dims->is_taken = types->is_taken = true;

    buffer_clear(text);
    for (const char *at = dims->value.data; at < dims->value.data + dims->value.size; at++)
        if ((uint8_t)*at > ' ')
            buffer_append(text, *at == ',' ? ", " : at, *at == ',' ? 2 : 1);
    put_spelling(meaning, "shapes");

    buffer_clear(text);
    buffer_put_char(text, '[');
    struct json_scan scan = json_scan_within(types->value);
    struct json_value item;
    for (bool is_first = true; json_scan_item(&scan, is_first, &item); is_first = false) {
        struct text dtype = dtype_of(json_text(&item));
        buffer_put_text(text, is_first ? "" : ", ");
        buffer_append(text, dtype.data, dtype.size);
    }
    buffer_put_char(text, ']');
    put_spelling(meaning, "dtypes");
}

/* `gpu` is -1 for the CPU. Most events of a file may be these, so the last is remembered. */
static uint32_t counter_for(struct chrome_meaning *meaning, int64_t gpu)
{
    if (!meaning->counter_plus_one || meaning->counter_gpu != gpu) {
        char name[64];
        snprintf(name, sizeof name, NAME_MEMORY_PREFIX "%s/%" PRId64, gpu < 0 ? "cpu" : "gpu",
                 MAX(gpu, 0));
        struct name_key key = {text_of(CATEGORY_MEMORY), text_of(name), text_of(""), false};
        meaning->counter_plus_one = chrome_trace_name(meaning->trace, key) + 1;
        meaning->counter_gpu = gpu;
    }
    return meaning->counter_plus_one - 1;
}

bool pytorch_read_allocation(struct chrome_meaning *meaning, uint32_t *name,
                             struct chrome_allocation *allocation)
{
    enum { DEVICE_TYPE_CPU = 0 }; /* of c10::DeviceType */
    if (!text_is(json_text(&meaning->event.name), "[memory]"))
        return false;
    struct parsed_members *args = chrome_meaning_args(meaning);
    struct parsed_member *address = parsed_member(args, "Addr", JSON_NONE);
    int64_t bytes, type, number = 0;
    if (!address || !parsed_member_integer(args, "Bytes", &bytes) || bytes == INT64_MIN ||
        !parsed_member_integer(args, "Total Allocated", &allocation->total_bytes) ||
        !parsed_member_integer(args, "Device Type", &type))
        return false;
    parsed_member_integer(args, "Device Id", &number);
    int64_t size = MAX(bytes, -bytes);
    allocation->block = (struct allocation){
        parsed_hex_id(&address->value), size, size, NO_NAME, NO_NAME, .is_free = bytes < 0};

    *name = counter_for(meaning, type == DEVICE_TYPE_CPU ? -1 : MAX(number, 0));
    return true;
}
