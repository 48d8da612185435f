#include "timed.h"

#include "ranges.h"

/* The table of ranges holds a name and a start in a span's place, so these have another owner. */
static const void *owner_of(const struct domain *domain)
{
    return &domain->handle;
}

static void report(const struct domain *domain, opscope_name name, int64_t start_ns, int64_t end_ns)
{
    if (start_ns && start_ns <= end_ns)
        opscope_adapter_report(opscope_intern("", domain->categories.spans), name, start_ns, end_ns,
                               0, 0);
    else
        opscope_adapter_count_dropped(1);
}

void timed_begin(const struct domain *domain, uint64_t number, const char *name, int64_t start_ns)
{
    if (domain_is_heard(domain))
        range_open(
            owner_of(domain), number,
            (opscope_span){{label_intern(domain->categories.spans, name), (uint64_t)start_ns}});
}

void timed_end(const struct domain *domain, uint64_t number, int64_t end_ns)
{
    opscope_span begun;
    if (range_close(owner_of(domain), number, &begun))
        report(domain, (opscope_name)begun.opaque[0], (int64_t)begun.opaque[1], end_ns);
}

void timed_mark(const struct domain *domain, const char *name, int64_t time_ns)
{
    if (domain_is_heard(domain))
        report(domain, label_intern(domain->categories.marks, name), time_ns, time_ns);
}
