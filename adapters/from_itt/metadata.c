/* A task's metadata, as arguments of its span. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "handles.h"
#include "ranges.h"
#include "stacks.h"

enum { MAX_TEXT_BYTES = 2048 };

static const __itt_id current_task;

/* False unless that task is open and recorded. */
static bool find_task(const __itt_domain *handle, __itt_id id, opscope_span *span)
{
    const struct domain *domain = domain_of(handle);
    uint64_t number = id_number(id);
    const struct pushed *pushed = number ? stack_find(domain, number) : stack_top(domain);
    if (pushed)
        *span = pushed->span;
    else
        range_find(domain, number, span);
    return span->opaque[0] != 0;
}

static void add_list(opscope_span span, opscope_name key, __itt_metadata_type type, size_t count,
                     const void *data)
{
    enum { MAX_ITEM_BYTES = 40 };
    char text[MAX_TEXT_BYTES], *end = text;
    struct number item;
    size_t at = 0;
    for (; at < count && end < text + sizeof text - MAX_ITEM_BYTES; at++) {
        if (!itt_number(type, data, at, &item))
            return;
        end = stpcpy(end, at ? ", " : "[");
        end += item.kind == NUMBER_REAL       ? sprintf(end, "%.15g", item.real)
               : item.kind == NUMBER_UNSIGNED ? sprintf(end, "%" PRIu64, (uint64_t)item.integer)
                                              : sprintf(end, "%" PRId64, item.integer);
    }
    stpcpy(end, at < count ? ", ...]" : "]");
    opscope_arg_string(span, key, text);
}

static void on_metadata_add(const __itt_domain *domain, __itt_id id, __itt_string_handle *key,
                            __itt_metadata_type type, size_t count, void *data)
{
    opscope_span span;
    struct number number;
    if (!count || !itt_number(type, data, 0, &number) || !find_task(domain, id, &span))
        return;
    if (count == 1)
        number_add(span, label_key(string_text(key)), number);
    else
        add_list(span, label_key(string_text(key)), type, count, data);
}

/* A length of 0 means that it ends in a 0. */
static void on_metadata_str_add(const __itt_domain *domain, __itt_id id, __itt_string_handle *key,
                                const char *data, size_t length)
{
    opscope_span span;
    char
        text[MAX_TEXT_BYTES + 2]; /* with more than is kept, the recorder cuts between characters */
    if (!data || !find_task(domain, id, &span))
        return;
    size_t size = strnlen(data, length && length < sizeof text ? length : sizeof text - 1);
    *(char *)mempcpy(text, data, size) = '\0';
    opscope_arg_string(span, label_key(string_text(key)), text);
}

static void on_metadata_add_with_scope(const __itt_domain *domain, __itt_scope scope,
                                       __itt_string_handle *key, __itt_metadata_type type,
                                       size_t count, void *data)
{
    if (scope == __itt_scope_task)
        on_metadata_add(domain, current_task, key, type, count, data);
}

static void on_metadata_str_add_with_scope(const __itt_domain *domain, __itt_scope scope,
                                           __itt_string_handle *key, const char *data,
                                           size_t length)
{
    if (scope == __itt_scope_task)
        on_metadata_str_add(domain, current_task, key, data, length);
}

/* oneDNN describes every call's shapes and layouts, in some 200 bytes. */
static void add_formatted(const __itt_domain *domain, __itt_id id,
                          const __itt_string_handle *format, va_list values)
{
    opscope_span span;
    char text[MAX_TEXT_BYTES + 2];
    bool is_wanted =
        domain_of(domain)->role != DOMAIN_DETAIL || opscope_adapter_wants() & OPSCOPE_WANTS_SHAPES;
    if (is_wanted && find_task(domain, id, &span) &&
        vsnprintf(text, sizeof text, string_text(format), values) > 0)
        opscope_arg_string(span, label_key("metadata"), text);
}

static void on_formatted_metadata_add(const __itt_domain *domain, __itt_string_handle *format, ...)
{
    va_list values;
    va_start(values, format);
    add_formatted(domain, current_task, format, values);
    va_end(values);
}

static void on_formatted_metadata_add_overlapped(const __itt_domain *domain, __itt_id id,
                                                 __itt_string_handle *format, ...)
{
    va_list values;
    va_start(values, format);
    add_formatted(domain, id, format, values);
    va_end(values);
}

const struct hook metadata_hooks[] = {
    HOOK(metadata_add),
    HOOK(metadata_str_add),
    HOOK(metadata_add_with_scope),
    HOOK(metadata_str_add_with_scope),
    UNCHECKED_HOOK(formatted_metadata_add),
    UNCHECKED_HOOK(formatted_metadata_add_overlapped),
    {0},
};
