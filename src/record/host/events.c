/* Every kind of record but the begins and ends of the fast path. */
#include "record/host/events.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "opscope/adapter.h"
#include "record/host/api_calls.h"
#include "record/host/custom_operators.h"
#include "record/host/last_error.h"
#include "record/host/lock.h"
#include "record/host/producer.h"
#include "record/host/session.h"
#include "record/host/switches.h"
#include "record/host/tool_counters.h"
#include "record/host/tool_ranges.h"
#include "record/host/tools.h"

static unsigned owners_of(opscope_name name)
{
    return route_of(name) & OWNER_BITS;
}

static void put_operand(struct record *record, struct operand operand)
{
    memcpy(record + 1, &operand, sizeof operand);
}

opscope_span record_begin(opscope_name name, unsigned owners)
{
    struct producer *self = producer_self();
    struct record *record = producer_reserve(self, 1, owners, false);
    if (!record)
        return (opscope_span){{0, 0}};
    record->word = record_word(RECORD_BEGIN, owners, name & NAME_INDEX_MASK);
    opscope_span span = {{self->end_word | owners, self->identity}};
    self->end_word += 1 << RECORD_PAYLOAD_SHIFT;
    producer_commit(self, 1);
    return span;
}

static opscope_span begin_api_call(opscope_name name, unsigned owners)
{
    api_call_entered(owners);
    opscope_span span = record_begin(name, owners);
    if (span.opaque[0])
        span.opaque[1] |= SPAN_IS_COUNTED;
    else
        api_call_left(owners);
    return span;
}

/* A tool is told first and last, so that its time is no part of the span's. */
opscope_span begin_in_color(opscope_name name, uint32_t color)
{
    struct producer *self = producer_self();
    if (!producer_is_busy(self)) {
        session_settle_for(name);
        if (self->is_in_custom_operator)
            name = custom_operator_rename(self, name);
    }
    struct range *range = route_of(name) & ROUTE_TOOLS ? tool_range_begin(name, color) : NULL;
    unsigned owners = owners_of(name);
    opscope_span span = {{0, 0}};
    if (owners)
        span = name >> NAME_INDEX_BITS & CLASS_COUNTED ? begin_api_call(name, owners)
                                                       : record_begin(name, owners);
    if (range)
        span = tool_range_attach(range, span);
    if (name >> NAME_INDEX_BITS & CLASS_CUSTOM && span.opaque[0]) {
        custom_operator_began(self, name, span);
        span.opaque[1] |= SPAN_IS_CUSTOM;
    }
    return span;
}

opscope_span producer_begin_slowly(opscope_name name)
{
    return begin_in_color(name, 0);
}

static void record_end(struct producer *self, opscope_span span)
{
    unsigned owners = span.opaque[0] & OWNER_BITS;
    size_t count = span_identity(span) == self->identity ? 1 : 2;
    struct record *record = producer_reserve(self, count, owners, true);
    if (record && producer_owns(self, span)) {
        record->word = span.opaque[0];
        producer_commit(self, 1);
    } else if (record) {
        record->word =
            record_word(RECORD_FOREIGN_END, owners, span.opaque[0] >> RECORD_PAYLOAD_SHIFT);
        put_operand(record, (struct operand){.thread = (uint32_t)span.opaque[1]});
        producer_commit(self, 2);
    }
    if (span.opaque[1] & SPAN_IS_COUNTED)
        api_call_left(owners);
}

void producer_end_slowly(opscope_span span)
{
    bool is_recorded = producer_knows(span);
    bool is_shown = span.opaque[1] & SPAN_IS_SHOWN &&
                    span_identity(span) >> 32 == fork_generation() && hot_page.is_ours;
    if (!is_recorded && !is_shown)
        return;
    struct producer *self = producer_self();
    if (span.opaque[1] & SPAN_IS_CUSTOM)
        custom_operator_ended(self, span);
    if (is_recorded)
        record_end(self, span);
    if (is_shown)
        tool_range_end(span);
}

static void record_arg(opscope_span span, opscope_name key, struct arg arg)
{
    if (!key || !producer_knows(span))
        return;
    struct producer *self = producer_self();
    unsigned owners = span.opaque[0] & OWNER_BITS;
    bool is_string = arg.type == ARG_STRING;
    size_t count = 2 + (is_string ? records_for_text(arg.string.size) : 0);
    struct record *record = producer_reserve_unstamped(self, count, owners, false);
    if (!record)
        return;
    /* Only an argument for another thread's span needs a time, to find its place there. */
    if (!producer_owns(self, span))
        producer_stamp(self, record);
    record->word = record_word(RECORD_ARG, owners, span.opaque[0] >> RECORD_PAYLOAD_SHIFT);
    put_operand(record,
                (struct operand){is_string ? arg.string.size : (uint64_t)arg.integer,
                                 (uint32_t)span.opaque[1], key & NAME_INDEX_MASK, arg.type});
    if (is_string)
        memcpy(record + 2, arg.string.data, arg.string.size);
    producer_commit(self, count);
}

void opscope_arg_int(opscope_span span, opscope_name key, int64_t value)
{
    record_arg(span, key, (struct arg){.type = ARG_INTEGER, .integer = value});
}

void opscope_arg_double(opscope_span span, opscope_name key, double value)
{
    record_arg(span, key, (struct arg){.type = ARG_DOUBLE, .real = value});
}

void opscope_arg_bool(opscope_span span, opscope_name key, bool value)
{
    record_arg(span, key, (struct arg){.type = ARG_BOOL, .integer = value});
}

static struct text leading_text(const char *string, size_t limit)
{
    struct text text = {string, strnlen(string, limit + 1)};
    return (struct text){string, utf8_prefix(text, limit)};
}

void record_string_arg(opscope_span span, opscope_name key, struct text text)
{
    text.size = utf8_prefix(text, RECORD_MAX_STRING_BYTES);
    record_arg(span, key, (struct arg){.type = ARG_STRING, .string = text});
}

void opscope_arg_string(opscope_span span, opscope_name key, const char *value)
{
    if (span.opaque[0])
        record_string_arg(span, key, leading_text(value ? value : "", RECORD_MAX_STRING_BYTES));
}

void opscope_adapter_set_inputs(opscope_span span, opscope_name inputs)
{
    struct producer *self = producer_self();
    if (!inputs || !producer_knows(span) || span_identity(span) != self->identity)
        return;
    unsigned owners = span.opaque[0] & OWNER_BITS;
    struct record *record = producer_reserve_unstamped(self, 1, owners, false);
    if (!record)
        return;
    uint64_t serial = span.opaque[0] >> RECORD_PAYLOAD_SHIFT;
    record->word =
        record_word(RECORD_INPUTS, owners, serial << NAME_INDEX_BITS | (inputs & NAME_INDEX_MASK));
    producer_commit(self, 1);
}

void record_flow(unsigned owners, opscope_name name, uint64_t id, enum flow_phase phase)
{
    struct producer *self = producer_self();
    struct record *record = producer_reserve(self, 2, owners, false);
    if (!record)
        return;
    struct operand operand = {.value = id, .type = phase};
    record->word = record_word(RECORD_FLOW, owners, name & NAME_INDEX_MASK);
    memcpy(record + 1, &operand, sizeof operand);
    producer_commit(self, 2);
}

void record_sample(opscope_name name, unsigned owners, struct number value)
{
    struct producer *self = producer_self();
    struct record *record = owners ? producer_reserve(self, 2, owners, false) : NULL;
    if (!record)
        return;
    record->word = record_word(RECORD_SAMPLE, owners, name & NAME_INDEX_MASK);
    put_operand(record, (struct operand){.value = (uint64_t)value.integer,
                                         .type = value.is_double ? ARG_DOUBLE : ARG_INTEGER});
    producer_commit(self, 2);
}

void note_sample(opscope_name name, struct number value)
{
    unsigned route = route_of(name);
    record_sample(name, route & OWNER_BITS, value);
    if (route & ROUTE_TOOLS)
        tool_counters_note(name, value.is_double ? value.real : (double)value.integer);
}

void opscope_sample(opscope_name name, int64_t value)
{
    note_sample(name, (struct number){.integer = value});
    tool_counters_send(__builtin_return_address(0));
}

void opscope_sample_double(opscope_name name, double value)
{
    if (isfinite(value))
        note_sample(name, (struct number){.is_double = true, .real = value});
    tool_counters_send(__builtin_return_address(0));
}

void opscope_instant(opscope_name name, opscope_mark_scope scope)
{
    if (route_of(name) & ROUTE_TOOLS)
        tools_mark(name, scope, __builtin_return_address(0));
    struct producer *self = producer_self();
    unsigned owners = owners_of(name);
    struct record *record = owners ? producer_reserve(self, 1, owners, false) : NULL;
    if (!record)
        return;
    record->word =
        record_word(RECORD_INSTANT, owners,
                    (uint64_t)(uint8_t)scope << NAME_INDEX_BITS | (name & NAME_INDEX_MASK));
    producer_commit(self, 1);
}

static pthread_key_t name_key;
static bool has_name_key;

static void release_thread_name(void *name)
{
    producer_set_name(NULL);
    free(name);
}

static void create_name_key(void)
{
    has_name_key = pthread_key_create(&name_key, release_thread_name) == 0;
}

bool opscope_adapter_thread_has_name(void)
{
    return producer_self()->name != NULL;
}

/* The name is kept, as the thread may not record until later, or may go on in a forked child. */
int opscope_set_thread_name(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!name || !name[0])
        return fail("a thread's name must not be null or empty");
    pthread_once(&once, create_name_key);
    char *copy =
        has_name_key ? strndup(name, leading_text(name, RECORD_MAX_THREAD_NAME_BYTES).size) : NULL;
    char *earlier = copy ? pthread_getspecific(name_key) : NULL;
    if (!copy || pthread_setspecific(name_key, copy) != 0) {
        free(copy);
        return fail("out of memory");
    }
    producer_set_name(copy);
    tools_name_thread(copy);
    free(earlier);
    return 0;
}
