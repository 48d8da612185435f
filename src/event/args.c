#include "event/args.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

static void release_value(struct arg *arg)
{
    if (arg->type == ARG_STRING)
        free((char *)arg->string.data);
}

static struct arg *find_or_add(struct args **args, uint32_t key)
{
    uint32_t count = *args ? (*args)->count : 0;
    for (uint32_t i = 0; i < count; i++)
        if ((*args)->items[i].key == key)
            return &(*args)->items[i];
    if (count == ARGS_MAX)
        return NULL;
    struct args *grown = realloc(*args, sizeof *grown + (count + 1) * sizeof(struct arg));
    if (!grown)
        return NULL;
    *args = grown;
    grown->count = count + 1;
    grown->is_shared = false;
    grown->items[count] = (struct arg){.key = key};
    return &grown->items[count];
}

static bool set_own(struct args **args, struct arg arg)
{
    if (arg.type == ARG_STRING) {
        char *copy = text_duplicate(arg.string);
        if (!copy)
            return false;
        arg.string = text_of(copy);
    }
    struct arg *slot = find_or_add(args, arg.key);
    release_value(slot ? slot : &arg);
    if (slot)
        *slot = arg;
    return slot != NULL;
}

bool args_set(struct args **args, struct arg arg)
{
    const struct args *shared = *args && (*args)->is_shared ? *args : NULL;
    bool ok = true;
    if (shared)
        *args = NULL;
    for (uint32_t i = 0; shared && i < shared->count; i++)
        ok &= set_own(args, shared->items[i]);
    return set_own(args, arg) && ok;
}

void args_free(struct args *args)
{
    if (args && args->is_shared)
        return;
    for (uint32_t i = 0; args && i < args->count; i++)
        release_value(&args->items[i]);
    free(args);
}

void arg_put_json(const struct arg *arg, struct buffer *out)
{
    if (arg->type == ARG_STRING)
        buffer_put_json_string(out, arg->string.data);
    else if (arg->type == ARG_BOOL)
        buffer_put_text(out, arg->integer ? "true" : "false");
    else if (arg->type == ARG_INTEGER)
        buffer_put_decimal(out, arg->integer);
    else if (isfinite(arg->real))
        buffer_put_json_double(out, arg->real);
    else
        buffer_put_json_string(out, isnan(arg->real) ? "nan" : arg->real > 0 ? "inf" : "-inf");
}

void arg_encode_value(const struct arg *arg, struct buffer *out)
{
    buffer_put_varint(out, arg->type);
    if (arg->type == ARG_STRING) {
        buffer_put_sized(out, arg->string.data, arg->string.size);
    } else if (arg->type == ARG_DOUBLE) {
        buffer_put_sized(out, &arg->real, sizeof arg->real);
    } else {
        size_t size_at = out->size;
        buffer_put_char(out, 0);
        buffer_put_signed(out, arg->integer);
        if (!out->failed)
            out->data[size_at] = (char)(out->size - size_at - 1);
    }
}

bool arg_decode_value(struct arg *arg, struct cursor *in)
{
    uint64_t type = cursor_varint(in);
    struct cursor value = cursor_nested(in);
    if (type >= ARG_TYPES)
        return false;
    arg->type = (enum arg_type)type;
    if (type == ARG_STRING)
        arg->string = (struct text){(const char *)value.at, cursor_left(&value)};
    else if (type == ARG_DOUBLE)
        arg->real = cursor_double(&value);
    else
        arg->integer = cursor_signed(&value);
    if (value.failed)
        cursor_fail(in);
    return !in->failed;
}
