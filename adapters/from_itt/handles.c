#include "handles.h"

#include <string.h>

struct string {
    struct symbol symbol;
    __itt_string_handle handle;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* OpenMP's are met only where its runtime is linked statically. */
static enum domain_role role_of(const char *name)
{
    if (strcmp(name, "tbb") == 0 || starts_with(name, "tbb.") || strstr(name, "$omp$") ||
        strcmp(name, "OMP Metadata") == 0)
        return DOMAIN_MUTED;
    return starts_with(name, "dnnl::") ? DOMAIN_DETAIL : DOMAIN_PLAIN;
}

static void prepare_domain(void *entry)
{
    struct domain *domain = entry;
    const char *name = domain->symbol.text;
    domain->role = role_of(name);
    /* With no flags, Intel's macros do not call us at all. */
    domain->handle =
        (__itt_domain){.flags = domain->role != DOMAIN_MUTED, .nameA = name, .extra2 = domain};
    categories_name(&domain->categories, "ITT", name);
}

static void prepare_string(void *entry)
{
    struct string *string = entry;
    string->handle.strA = string->symbol.text;
}

DEFINE_SYMBOLS(domains, struct domain, MAX_DOMAINS, prepare_domain);
DEFINE_SYMBOLS(strings, struct string, MAX_LABELS, prepare_string);

static struct domain other_domain = {.symbol.text = NAME_FOLDED};

__attribute__((constructor)) static void prepare_other_domain(void)
{
    prepare_domain(&other_domain);
}

struct domain *domain_named(const char *name)
{
    name = name ? name : "";
    struct domain *domain = symbols_get(&domains, NULL, name, text_size(name, SYMBOL_MAX_BYTES));
    return domain ? domain : &other_domain;
}

struct domain *domain_of(const __itt_domain *handle)
{
    if (!handle || !handle->nameA)
        return domain_named(NULL);
    struct domain *domain = __atomic_load_n(&handle->extra2, __ATOMIC_ACQUIRE);
    if (!domain) {
        domain = domain_named(handle->nameA);
        __atomic_store_n(&((__itt_domain *)handle)->extra2, domain, __ATOMIC_RELEASE);
    }
    return domain;
}

opscope_domain *domain_object(struct domain *domain)
{
    opscope_domain *object = domain->object, *earlier = NULL;
    if (object)
        return object;
    object = opscope_domain_create(domain->categories.spans);
    if (object && !atomic_compare_exchange_strong(&domain->object, &earlier, object))
        opscope_domain_destroy(object);
    return domain->object;
}

/* A string has no domain of its own, but is nearly always used in one. */
opscope_span string_begin(const struct domain *domain, __itt_string_handle *name)
{
    const char *category = domain->categories.spans;
    struct label *label = name ? __atomic_load_n(&name->extra2, __ATOMIC_ACQUIRE) : NULL;
    if (label && label->symbol.owner == category)
        return opscope_begin(label_name(label));
    const char *text = string_text(name);
    size_t size = text_size(text, SYMBOL_MAX_BYTES);
    if (name)
        __atomic_store_n(&name->extra2, label_get(category, text, size), __ATOMIC_RELEASE);
    return label_begin_text(category, text, size);
}

bool itt_number(__itt_metadata_type type, const void *array, size_t index, struct number *number)
{
    static const struct {
        enum number_kind kind;
        size_t bytes;
    } types[] = {
        [__itt_metadata_u64] = {NUMBER_UNSIGNED, 8}, [__itt_metadata_s64] = {NUMBER_SIGNED, 8},
        [__itt_metadata_u32] = {NUMBER_UNSIGNED, 4}, [__itt_metadata_s32] = {NUMBER_SIGNED, 4},
        [__itt_metadata_u16] = {NUMBER_UNSIGNED, 2}, [__itt_metadata_s16] = {NUMBER_SIGNED, 2},
        [__itt_metadata_float] = {NUMBER_REAL, 4},   [__itt_metadata_double] = {NUMBER_REAL, 8},
    };
    size_t bytes = (size_t)type < sizeof types / sizeof *types ? types[type].bytes : 0;
    if (!bytes || !array)
        return false;
    *number = number_read(types[type].kind, bytes, (const char *)array + index * bytes);
    return true;
}

static __itt_domain *on_domain_create(const char *name)
{
    return name ? &domain_named(name)->handle : NULL;
}

static __itt_string_handle *on_string_handle_create(const char *text)
{
    static __itt_string_handle other = {.strA = NAME_FOLDED};
    if (!text)
        return NULL;
    struct string *string = symbols_get(&strings, NULL, text, text_size(text, SYMBOL_MAX_BYTES));
    return string ? &string->handle : &other;
}

const struct hook handle_hooks[] = {HOOK(domain_create), HOOK(string_handle_create), {0}};
