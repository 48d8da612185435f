/* Jobs and waits. They are spans with agreed arguments (event/job.h), so every format carries them,
 * and one flow leads from a job's submission through its run to a wait for it. */
#include "base/clock.h"
#include "base/os.h"
#include "event/job.h"
#include "opscope/adapter.h"
#include "record/host/events.h"
#include "record/host/lock.h"
#include "record/host/names.h"
#include "record/host/producer.h"
#include "record/host/session.h"
#include "record/host/switches.h"

enum { ID_TEXT_BYTES = sizeof "9007199254740991,", STREAMS_WITH_ARROWS = 1 << 16 };

struct job {
    uint64_t flow;        /* its id, above the owners that have its submission */
    int64_t submitted_ns; /* 0 if that is not known */
    opscope_name name;
    opscope_name stream;
};

_Static_assert(sizeof(struct job) == sizeof(opscope_job), "one is the other");

/* The flows of the latest jobs, in all and by stream, until a wait takes its arrow from one. */
static _Atomic uint64_t latest_of_all, latest_of_stream[STREAMS_WITH_ARROWS];

static struct job opened(opscope_job handle)
{
    struct job job;
    memcpy(&job, &handle, sizeof job);
    return job;
}

static opscope_job closed(struct job job)
{
    opscope_job handle;
    memcpy(&handle, &job, sizeof job);
    return handle;
}

uint64_t opscope_adapter_job_id(opscope_job job)
{
    return opened(job).flow >> OWNERS;
}

/* Numbers in a row compress well. They start at random, so that files can be merged. */
uint64_t opscope_adapter_new_job_ids(uint64_t count)
{
    static _Atomic uint64_t next;
    static _Atomic uint32_t generation;
    if (atomic_load_explicit(&generation, memory_order_acquire) != fork_generation()) {
        session_init(); /* for the fork handlers */
        next = 1 + os_random_id() % (JOB_ID_LIMIT / 2);
        generation = fork_generation();
    }
    return atomic_fetch_add_explicit(&next, count, memory_order_relaxed);
}

opscope_job opscope_adapter_job(uint64_t id, opscope_name name, opscope_name stream,
                                int64_t submitted_ns)
{
    uint64_t flow = (id % JOB_ID_LIMIT) << OWNERS | (route_of(name) & OWNER_BITS);
    return closed((struct job){flow, submitted_ns, name, stream});
}

opscope_job opscope_adapter_job_renamed(opscope_job handle, opscope_name name, opscope_name stream)
{
    struct job job = opened(handle);
    return closed((struct job){job.flow, job.submitted_ns, name, stream});
}

static void put_text(opscope_span span, enum job_key key, struct text text)
{
    record_string_arg(span, builtin_names.job_keys[key], text);
}

static void put_id(opscope_span span, struct job job)
{
    opscope_arg_int(span, builtin_names.job_keys[JOB_KEY_ID], (int64_t)(job.flow >> OWNERS));
}

static void put_stream(opscope_span span, opscope_name stream)
{
    if (!stream)
        return;
    struct name_key text = names_text(stream);
    put_text(span, job_key_of_stream(text.category), text.name);
}

static char *put_decimal(char *at, uint64_t value)
{
    char digits[ID_TEXT_BYTES], *end = digits + sizeof digits, *start = end;
    do
        *--start = (char)('0' + value % 10);
    while (value /= 10);
    return mempcpy(at, start, (size_t)(end - start));
}

/* What one argument cannot hold goes on in spans within this one. Each takes a fixed number of ids:
 * their digits are random, and two runs of a program must have the same spans. */
static void put_list(opscope_span span, enum job_key key, const opscope_job *jobs, size_t count)
{
    char text[RECORD_MAX_STRING_BYTES];
    size_t done = 0;
    do {
        bool is_first = !done;
        char *at = text;
        for (size_t last = MIN(count, done + sizeof text / ID_TEXT_BYTES); done < last; done++) {
            *at = ',';
            at = put_decimal(at + (at > text), opscope_adapter_job_id(jobs[done]));
        }
        opscope_span holder =
            is_first ? span : record_begin(builtin_names.job_more, span.opaque[0] & OWNER_BITS);
        put_text(holder, key, (struct text){text, (size_t)(at - text)});
        if (!is_first)
            opscope_end(holder);
    } while (done < count);
}

static void record_arrow(opscope_span span, uint64_t flow, enum flow_phase phase)
{
    unsigned owners = span.opaque[0] & flow & OWNER_BITS;
    if (owners && producer_knows(span))
        record_flow(owners, builtin_names.job_arrow, flow >> OWNERS, phase);
}

static _Atomic uint64_t *latest_of(opscope_name stream)
{
    uint32_t index = stream & NAME_INDEX_MASK;
    return index < STREAMS_WITH_ARROWS ? &latest_of_stream[index] : &latest_of_stream[0];
}

static opscope_span begin_for(opscope_name job_name, opscope_name what)
{
    session_settle_for(job_name);
    unsigned owners = route_of(job_name) & OWNER_BITS;
    return owners ? record_begin(what, owners) : (opscope_span){{0, 0}};
}

opscope_job opscope_adapter_job_submit(uint64_t id, opscope_name name, opscope_name stream,
                                       const opscope_job *after, size_t count)
{
    opscope_span span = begin_for(name, builtin_names.job_submit);
    struct job job = {(id % JOB_ID_LIMIT) << OWNERS | (span.opaque[0] & OWNER_BITS), 0, name,
                      stream};
    if (!span.opaque[0])
        return closed(job);
    record_arrow(span, job.flow, FLOW_START);
    put_id(span, job);
    put_text(span, JOB_KEY_NAME, names_text(name).name);
    put_stream(span, stream);
    if (after && count)
        put_list(span, JOB_KEY_AFTER, after, count);
    opscope_end(span);
    atomic_store_explicit(&latest_of_all, job.flow, memory_order_relaxed);
    if (stream && latest_of(stream) != latest_of_stream)
        atomic_store_explicit(latest_of(stream), job.flow, memory_order_relaxed);
    job.submitted_ns = monotonic_ns();
    return closed(job);
}

opscope_job opscope_job_submit(opscope_name name, opscope_name stream, const opscope_job *after,
                               size_t count)
{
    return name ? opscope_adapter_job_submit(opscope_adapter_new_job_ids(1), name, stream, after,
                                             count)
                : (opscope_job){{0}};
}

void opscope_job_depend(opscope_job job, opscope_job on)
{
    opscope_span span = begin_for(opened(job).name, builtin_names.job_depend);
    if (!span.opaque[0])
        return;
    put_id(span, opened(job));
    put_list(span, JOB_KEY_AFTER, &on, 1);
    opscope_end(span);
}

opscope_span opscope_job_begin(opscope_job handle)
{
    struct job job = opened(handle);
    opscope_span span = opscope_begin(job.name);
    if (!(span.opaque[0] & OWNER_BITS))
        return span;
    record_arrow(span, job.flow, FLOW_STEP);
    put_id(span, job);
    put_stream(span, job.stream);
    if (job.submitted_ns)
        opscope_arg_int(span, builtin_names.job_keys[JOB_KEY_QUEUED],
                        MAX(monotonic_ns() - job.submitted_ns, 0));
    return span;
}

void opscope_job_report(opscope_job handle, int64_t start_ns, int64_t end_ns)
{
    struct job job = opened(handle);
    session_settle_for(job.name);
    /* A device tells late, so a capture that has the submission gets the run even after a pause. */
    unsigned owners = (route_of(job.name) | (session_has_journal() ? job.flow : 0)) & OWNER_BITS;
    struct producer *self = producer_self();
    struct record *record = owners ? producer_reserve(self, JOB_RECORDS, owners, false) : NULL;
    if (!record)
        return;
    opscope_name stream = job.stream ? job.stream : builtin_names.default_stream;
    struct job_operand operand = {start_ns, end_ns, job.submitted_ns, job.flow};
    record->word = record_word(RECORD_JOB, owners,
                               (uint64_t)(stream & NAME_INDEX_MASK) << NAME_INDEX_BITS |
                                   (job.name & NAME_INDEX_MASK));
    memcpy(record + 1, &operand, sizeof operand);
    producer_commit(self, JOB_RECORDS);
}

int64_t opscope_now_ns(void)
{
    return monotonic_ns();
}

/* ---- Waits: a span, and the flow that will lead to it ---- */

static opscope_wait wait_of(opscope_span span, uint64_t flow)
{
    return (opscope_wait){{span.opaque[0], span.opaque[1], flow}};
}

opscope_wait opscope_adapter_waits_for(opscope_span span, const opscope_job *jobs, size_t count)
{
    count = jobs ? count : 0;
    if (span.opaque[0] & OWNER_BITS)
        put_list(span, JOB_KEY_WAITS_FOR, jobs, count);
    return wait_of(span, count ? opened(jobs[count - 1]).flow : 0);
}

opscope_wait opscope_adapter_waits_for_stream(opscope_span span, opscope_name stream)
{
    if (!(span.opaque[0] & OWNER_BITS))
        return wait_of(span, 0);
    if (stream)
        put_text(span, JOB_KEY_WAITS_FOR_STREAM, names_text(stream).name);
    else
        opscope_arg_bool(span, builtin_names.job_keys[JOB_KEY_WAITS_FOR_ALL], true);
    return wait_of(span, atomic_exchange(stream ? latest_of(stream) : &latest_of_all, 0));
}

opscope_wait opscope_wait_begin(opscope_name call, const opscope_job *jobs, size_t count)
{
    return opscope_adapter_waits_for(opscope_begin(call), jobs, count);
}

opscope_wait opscope_wait_begin_stream(opscope_name call, opscope_name stream)
{
    return opscope_adapter_waits_for_stream(opscope_begin(call),
                                            stream ? stream : builtin_names.default_stream);
}

opscope_wait opscope_wait_begin_all(opscope_name call)
{
    return opscope_adapter_waits_for_stream(opscope_begin(call), 0);
}

/* Only now, as viewers join a flow's points in the order of their times. */
void opscope_wait_end(opscope_wait wait)
{
    opscope_span span = {{wait.opaque[0], wait.opaque[1]}};
    if (span.opaque[0] && span_identity(span) == producer_self()->identity)
        record_arrow(span, wait.opaque[2], FLOW_STEP);
    opscope_end(span);
}

opscope_name opscope_intern_stream(const char *name, opscope_stream_order order)
{
    return opscope_intern(job_keys[order == OPSCOPE_ANY_ORDER ? JOB_KEY_POOL : JOB_KEY_STREAM],
                          name);
}
