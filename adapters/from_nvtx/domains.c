#include "domains.h"

enum { MAX_CATEGORIES = 4096 };

/* The symbol's owner is its domain, and its text the number. */
struct category {
    struct symbol symbol;
    _Atomic(const struct label *) name;
};

static void prepare_domain(void *entry)
{
    struct domain *domain = entry;
    categories_name(&domain->categories, "NVTX", domain->symbol.text);
}

DEFINE_SYMBOLS(domains, struct domain, MAX_DOMAINS, prepare_domain);
DEFINE_SYMBOLS(categories, struct category, MAX_CATEGORIES, NULL);

struct domain default_domain = {.symbol.text = ""};
static struct domain other_domain = {.symbol.text = NAME_FOLDED};

__attribute__((constructor)) static void prepare_fixed_domains(void)
{
    prepare_domain(&default_domain);
    prepare_domain(&other_domain);
}

nvtxDomainHandle_t domain_create(const char *name)
{
    name = name ? name : "";
    void *domain = symbols_get(&domains, NULL, name, text_size(name, SYMBOL_MAX_BYTES));
    return domain ? domain : &other_domain;
}

static struct label *label_in(nvtxDomainHandle_t domain, const char *text)
{
    text = text ? text : "";
    return label_get(domain_of(domain)->categories.spans, text, text_size(text, SYMBOL_MAX_BYTES));
}

nvtxStringHandle_t domain_register_string(nvtxDomainHandle_t domain, const char *text)
{
    static struct label other = {.symbol.text = NAME_FOLDED};
    void *label = label_in(domain, text);
    return label ? label : &other;
}

void domain_name_category(nvtxDomainHandle_t domain, uint32_t number, const char *name)
{
    struct category *category = symbols_get(&categories, domain_of(domain), &number, sizeof number);
    if (category)
        category->name = label_in(domain, name);
}

const char *domain_category_name(const struct domain *domain, uint32_t number)
{
    const struct category *category = symbols_find(&categories, domain, &number, sizeof number);
    const struct label *name = category ? category->name : NULL;
    return name ? name->symbol.text : NULL;
}

/* Not wcstombs(), whose result depends on the program's locale. */
const char *narrow(struct narrow *into, const wchar_t *wide, size_t limit)
{
    static const unsigned char lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    unsigned char *out = (unsigned char *)into->text, *end = out + SYMBOL_MAX_BYTES;
    for (size_t i = 0; wide && i < limit && wide[i] && out < end; i++) {
        uint32_t code = (uint32_t)wide[i];
        if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            code = 0xFFFD;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *out++ = (unsigned char)(lead[more] | code >> 6 * more);
        while (more--)
            *out++ = 0x80 | (code >> 6 * more & 0x3F);
    }
    *out = '\0';
    return into->text;
}
