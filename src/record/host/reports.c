/* Events that adapters piece together: arrows between spans, and spans that are already over. */
#include "base/clock.h"
#include "event/event.h"
#include "opscope/adapter.h"
#include "record/host/events.h"
#include "record/host/names.h"
#include "record/host/producer.h"
#include "record/host/session.h"
#include "record/host/switches.h"

/* An id carries the captures that have the start, so that none gets an end alone. */
uint64_t opscope_adapter_flow_start(opscope_span span, opscope_name name)
{
    if (!name || !producer_knows(span))
        return 0;
    unsigned owners = span.opaque[0] & OWNER_BITS;
    uint64_t flow = opscope_adapter_new_job_ids(1) << OWNERS | owners;
    record_flow(owners, name, flow >> OWNERS, FLOW_START);
    return flow;
}

void opscope_adapter_flow_end(opscope_span span, opscope_name name, uint64_t flow)
{
    unsigned owners = span.opaque[0] & flow & OWNER_BITS;
    if (name && owners && producer_knows(span))
        record_flow(owners, name, flow >> OWNERS, FLOW_END);
}

void opscope_adapter_end_apart(opscope_span span)
{
    if (producer_knows(span))
        span.opaque[0] ^= record_word(RECORD_END, 0, 0) ^ record_word(RECORD_APART_END, 0, 0);
    opscope_end(span);
}

static void record_report(unsigned owners, opscope_name track, opscope_name name,
                          struct report_operand operand)
{
    struct producer *self = producer_self();
    struct record *record = producer_reserve(self, REPORT_RECORDS, owners, false);
    if (!record)
        return;
    record->word = record_word(RECORD_REPORT, owners,
                               (uint64_t)(track & NAME_INDEX_MASK) << NAME_INDEX_BITS |
                                   (name & NAME_INDEX_MASK));
    operand.key &= NAME_INDEX_MASK;
    memcpy(record + 1, &operand, sizeof operand);
    producer_commit(self, REPORT_RECORDS);
}

void opscope_adapter_report(opscope_name track, opscope_name name, int64_t start_ns, int64_t end_ns,
                            opscope_name key, int64_t value)
{
    session_settle_for(name);
    unsigned owners = route_of(name) & OWNER_BITS;
    if (owners && track)
        record_report(owners, track, name, (struct report_operand){start_ns, end_ns, value, key});
}

void opscope_adapter_count_dropped(uint64_t count)
{
    if (!count)
        return;
    session_settle_for(builtin_names.job_submit); /* a name that is on whenever anything is */
    unsigned owners = route_of(builtin_names.job_submit) & OWNER_BITS;
    for (; owners && count; count--)
        producer_count_drop(owners);
}

void opscope_adapter_optimizer_made(void)
{
    for (int owner = 0; owner < OWNERS; owner++) {
        struct optimizer_steps *steps = switches_optimizer_steps(owner);
        if (!steps->done) {
            steps->start_ns = monotonic_ns();
            steps->has_met_model = false;
        }
    }
}

void opscope_adapter_model_called(void)
{
    for (int owner = 0; owner < OWNERS; owner++) {
        struct optimizer_steps *steps = switches_optimizer_steps(owner);
        if (!steps->done && !steps->has_met_model) {
            steps->start_ns = monotonic_ns();
            steps->has_met_model = true;
        }
    }
}

void opscope_adapter_optimizer_step(void)
{
    session_settle_for(builtin_names.optimizer_step);
    int64_t end_ns = monotonic_ns();
    unsigned owners = route_of(builtin_names.optimizer_step);
    for (int owner = 0; owner < OWNERS; owner++) {
        struct optimizer_steps *steps = switches_optimizer_steps(owner);
        int64_t number = steps->done++;
        /* Not at the same instant, which viewers would take for an overlap. */
        int64_t start_ns = atomic_exchange(&steps->start_ns, end_ns + 2);
        if (owners >> owner & 1)
            record_report(1U << owner, builtin_names.steps_track, builtin_names.optimizer_step,
                          (struct report_operand){MAX(start_ns, switches_layers_since_ns(owner)),
                                                  end_ns, number, builtin_names.frame_number});
    }
    switches_optimizer_stepped();
}
