/* Counters. Their values go on changing through a pause, and so do their samples. */
#include "handles.h"

enum { MAX_COUNTERS = 4096 };

/* How a handle starts, whether we made it or a copy of ittnotify did before it loaded us. The rest
 * of theirs is not initialised, so a counter is found by its names each time. */
struct handle {
    const char *name;
    const void *wide_name;
    const char *domain;
    const void *wide_domain;
    __itt_metadata_type type;
};

/* The symbol's owner is its domain. */
struct counter {
    struct symbol symbol;
    opscope_counter *object;
    struct handle handles[__itt_metadata_double + 1]; /* by type */
};

static void prepare_counter(void *entry)
{
    struct counter *counter = entry;
    struct domain *domain = (struct domain *)counter->symbol.owner;
    counter->object = opscope_counter_create(domain_object(domain), counter->symbol.text);
    for (__itt_metadata_type type = 0; type <= __itt_metadata_double; type++)
        counter->handles[type] = (struct handle){
            .name = counter->symbol.text, .domain = domain->symbol.text, .type = type};
}

DEFINE_SYMBOLS(counters, struct counter, MAX_COUNTERS, prepare_counter);

/* NULL if it is not recorded. */
static struct counter *counter_in(struct domain *domain, const char *name)
{
    return name && domain->role != DOMAIN_MUTED
               ? symbols_get(&counters, domain, name, text_size(name, SYMBOL_MAX_BYTES))
               : NULL;
}

static struct counter *counter_of(__itt_counter opaque)
{
    const struct handle *handle = (const void *)opaque;
    return handle ? counter_in(domain_named(handle->domain), handle->name) : NULL;
}

static __itt_counter on_counter_create_typed(const char *name, const char *domain,
                                             __itt_metadata_type type)
{
    struct counter *counter = counter_in(domain_named(domain), name);
    return counter && type <= __itt_metadata_double ? (void *)&counter->handles[type] : NULL;
}

static __itt_counter on_counter_create(const char *name, const char *domain)
{
    return on_counter_create_typed(name, domain, __itt_metadata_u64);
}

static __itt_counter on_counter_create_v3(const __itt_domain *domain, const char *name,
                                          __itt_metadata_type type)
{
    return on_counter_create_typed(name, domain_of(domain)->symbol.text, type);
}

static void on_counter_set_value(__itt_counter opaque, void *value)
{
    const struct counter *counter = counter_of(opaque);
    struct number number;
    if (!counter || !itt_number(((const struct handle *)opaque)->type, value, 0, &number))
        return;
    if (number_is_int64(number))
        opscope_counter_set(counter->object, number.integer);
    else
        opscope_counter_set_double(counter->object, number_as_double(number));
}

/* Modulo 2^64, as some programs add a negative number. */
static void add(const struct counter *counter, unsigned long long delta)
{
    if (counter)
        opscope_counter_add(counter->object, (int64_t)delta);
}

static void on_counter_inc_delta(__itt_counter counter, unsigned long long delta)
{
    add(counter_of(counter), delta);
}

static void on_counter_dec_delta(__itt_counter counter, unsigned long long delta)
{
    add(counter_of(counter), -delta);
}

static void on_counter_inc(__itt_counter counter)
{
    on_counter_inc_delta(counter, 1);
}

static void on_counter_dec(__itt_counter counter)
{
    on_counter_dec_delta(counter, 1);
}

static void on_counter_inc_delta_v3(const __itt_domain *domain, __itt_string_handle *name,
                                    unsigned long long delta)
{
    add(counter_in(domain_of(domain), string_text(name)), delta);
}

static void on_counter_dec_delta_v3(const __itt_domain *domain, __itt_string_handle *name,
                                    unsigned long long delta)
{
    on_counter_inc_delta_v3(domain, name, -delta);
}

static void on_counter_inc_v3(const __itt_domain *domain, __itt_string_handle *name)
{
    on_counter_inc_delta_v3(domain, name, 1);
}

static void on_counter_dec_v3(const __itt_domain *domain, __itt_string_handle *name)
{
    on_counter_dec_delta_v3(domain, name, 1);
}

#define on_counter_set_value_v3 on_counter_set_value

const struct hook counter_hooks[] = {
    HOOK(counter_create),
    HOOK(counter_create_typed),
    UNCHECKED_HOOK(counter_create_v3),
    HOOK(counter_set_value),
    UNCHECKED_HOOK(counter_set_value_v3),
    HOOK(counter_inc),
    HOOK(counter_dec),
    HOOK(counter_inc_delta),
    HOOK(counter_dec_delta),
    HOOK(counter_inc_v3),
    HOOK(counter_dec_v3),
    HOOK(counter_inc_delta_v3),
    HOOK(counter_dec_delta_v3),
    {0},
};
