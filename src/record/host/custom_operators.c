#include "record/host/custom_operators.h"

#include "event/event.h"
#include "record/host/names.h"
#include "record/host/switches.h"

#define BODY_NAME "pure_python"

enum { ROWS = 512 };

/* The keys of the custom operators that are open, in a row for each thread. They are not the
 * thread's own, as another may end one after it has exited. Should two threads ever share a place,
 * the worst is that an operator keeps its plain name. */
static struct {
    _Alignas(64) _Atomic uint64_t keys[MAX_CUSTOM_OPERATORS];
} rows[ROWS];

/* Later spans of a thread have greater keys. */
static uint64_t key_of(opscope_span span)
{
    return ((span.opaque[0] >> RECORD_PAYLOAD_SHIFT) + 1) << 16 | (uint16_t)span.opaque[1];
}

static _Atomic uint64_t *row_of(uint64_t key)
{
    return rows[key % ROWS].keys;
}

/* The latest that is still open, or NULL. It forgets the ones that are not. */
static const struct open_custom_operator *find_current(struct producer *self)
{
    const struct open_custom_operator *current = NULL;
    for (size_t i = 0; i < MAX_CUSTOM_OPERATORS; i++) {
        struct open_custom_operator *open = &self->custom_operators[i];
        if (open->key &&
            atomic_load_explicit(&row_of(open->key)[i], memory_order_relaxed) != open->key)
            open->key = 0;
        if (open->key && (!current || open->key > current->key))
            current = open;
    }
    self->is_in_custom_operator = current != NULL;
    return current;
}

void custom_operator_began(struct producer *self, opscope_name name, opscope_span span)
{
    uint64_t key = key_of(span);
    find_current(self);
    for (size_t i = 0; i < MAX_CUSTOM_OPERATORS; i++) {
        if (self->custom_operators[i].key)
            continue;
        self->custom_operators[i] = (struct open_custom_operator){key, name};
        atomic_store_explicit(&row_of(key)[i], key, memory_order_relaxed);
        self->is_in_custom_operator = true;
        self->fast_limit = 0;
        return;
    }
}

void custom_operator_ended(struct producer *self, opscope_span span)
{
    uint64_t key = key_of(span);
    for (size_t i = 0; i < MAX_CUSTOM_OPERATORS; i++)
        if (atomic_load_explicit(&row_of(key)[i], memory_order_relaxed) == key)
            atomic_store_explicit(&row_of(key)[i], 0, memory_order_relaxed);
    find_current(self);
}

opscope_name custom_operator_rename(struct producer *self, opscope_name name)
{
    if (!(name >> NAME_INDEX_BITS & (CLASS_SYMBOLIC | CLASS_IMPERATIVE)))
        return name;
    const struct open_custom_operator *current = find_current(self);
    struct name_key inner = names_text(name);
    if (!current || !text_equal(inner.category, text_of(CATEGORY_OPERATOR)))
        return name;
    struct text prefix = names_text(current->name).name;
    if (prefix.size <= strlen(BODY_NAME)) /* it was folded */
        return name;
    prefix.size -= strlen(BODY_NAME);
    const struct text parts[] = {prefix, inner.name};
    return names_intern_joined(CATEGORY_CUSTOM_OPERATOR, parts, COUNT_OF(parts), inner.device,
                               CLASS_IMPERATIVE);
}

opscope_name opscope_intern_custom_operator(const char *name, const char *device, opscope_pass pass)
{
    const struct text parts[] = {text_of(pass == OPSCOPE_BACKWARD ? "_backward_" : ""),
                                 text_of(name), text_of("::" BODY_NAME)};
    return names_intern_joined(CATEGORY_CUSTOM_OPERATOR, parts, COUNT_OF(parts), text_of(device),
                               CLASS_IMPERATIVE | CLASS_CUSTOM);
}
