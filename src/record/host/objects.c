/* MXNet's Domain, Task, Frame, Event, Counter and Marker. */
#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "opscope/adapter.h"
#include "record/host/events.h"
#include "record/host/handles.h"
#include "record/host/last_error.h"
#include "record/host/names.h"
#include "record/host/session.h"
#include "record/host/switches.h"
#include "record/host/tool_counters.h"

static bool check_name(const char *name, const char *what)
{
    if (!name)
        fail("a %s's name must not be null", what);
    return name != NULL;
}

opscope_domain *opscope_domain_create(const char *name)
{
    return check_name(name, "domain") ? handle_create(OBJECT_DOMAIN, 0, name) : NULL;
}

int opscope_domain_destroy(opscope_domain *domain)
{
    return handle_destroy(domain, OBJECT_DOMAIN);
}

/* 0 on failure. */
static opscope_name intern_in(opscope_domain *domain, const char *suffix, const char *name)
{
    struct object *object = handle_lock(domain, OBJECT_DOMAIN);
    if (!object)
        return 0;
    struct buffer category = {0};
    buffer_put_text(&category, object->state.text);
    object_unlock(object);
    buffer_put_text(&category, suffix);
    const char *text = buffer_text(&category);
    opscope_name interned = category.failed ? 0 : opscope_intern(text, name);
    buffer_free(&category);
    if (!interned)
        fail("out of memory");
    return interned;
}

static void *create_in(opscope_domain *domain, enum object_kind kind, const char *name)
{
    const char *suffix = kind == OBJECT_FRAME ? CATEGORY_FRAME_SUFFIX : "";
    opscope_name interned =
        check_name(name, object_kind_name(kind)) ? intern_in(domain, suffix, name) : 0;
    return interned ? handle_create(kind, interned, name) : NULL;
}

static double frame_rate(const struct object_state *frame)
{
    int64_t elapsed_ns = frame->last_stop_ns - frame->first_start_ns;
    return elapsed_ns > 0 ? (double)frame->frames_stopped * NS_PER_S / (double)elapsed_ns : 0;
}

/* Not pthread_self(), which a new thread takes over from one that has ended. */
static uint64_t calling_thread(void)
{
    static _Atomic uint64_t threads_seen;
    static _Thread_local uint64_t number;
    return number ? number : (number = ++threads_seen);
}

static int start(void *handle, enum object_kind wanted, const void *coroutine)
{
    struct object *object = handle_lock(handle, wanted);
    if (!object)
        return -1;
    struct object_state *state = &object->state;
    enum object_kind kind = state->kind;
    bool has_room = ARRAY_RESERVE(state->starts, state->start_capacity, state->start_count + 1);
    if (has_room) {
        opscope_span span = opscope_begin(state->name);
        state->starts[state->start_count++] = (struct start){calling_thread(), coroutine, span};
        if (kind == OBJECT_FRAME && !state->frames_started)
            state->first_start_ns = monotonic_ns();
        if (kind == OBJECT_FRAME)
            opscope_arg_int(span, builtin_names.frame_number, (int64_t)state->frames_started++);
    }
    object_unlock(object);
    if (kind == OBJECT_FRAME)
        switches_frame_started();
    return has_room ? 0 : fail("out of memory");
}

static size_t find_start(const struct object_state *state, const void *coroutine)
{
    for (size_t left = state->start_count; coroutine && left > 0; left--)
        if (state->starts[left - 1].coroutine == coroutine)
            return left - 1;
    uint64_t thread = calling_thread();
    size_t at = state->start_count - 1;
    while (at > 0 && state->starts[at].thread != thread)
        at--;
    return at;
}

static opscope_span take_start(struct object_state *state, const void *coroutine)
{
    size_t at = find_start(state, coroutine);
    opscope_span span = state->starts[at].span;
    memmove(&state->starts[at], &state->starts[at + 1],
            (--state->start_count - at) * sizeof *state->starts);
    return span;
}

static int stop(void *handle, enum object_kind wanted, const void *coroutine)
{
    struct object *object = handle_lock(handle, wanted);
    if (!object)
        return -1;
    struct object_state *state = &object->state;
    enum object_kind kind = state->kind;
    if (!state->start_count) {
        fail("the %s '%.200s' was stopped without having been started", object_kind_name(kind),
             state->text);
        object_unlock(object);
        return -1;
    }
    opscope_span span = take_start(state, coroutine);
    if (kind == OBJECT_FRAME) {
        state->frames_stopped++;
        state->last_stop_ns = monotonic_ns();
        opscope_arg_double(span, builtin_names.frame_rate, round(frame_rate(state) * 1e3) / 1e3);
    }
    opscope_name name = state->name;
    object_unlock(object);
    opscope_end(span);
    if (kind == OBJECT_FRAME)
        switches_frame_ended(name);
    return 0;
}

int opscope_adapter_start_as(void *handle, const void *coroutine)
{
    return start(handle, OBJECT_ANY_TIMED, coroutine);
}

int opscope_adapter_stop_as(void *handle, const void *coroutine)
{
    return stop(handle, OBJECT_ANY_TIMED, coroutine);
}

opscope_task *opscope_task_create(opscope_domain *domain, const char *name)
{
    return create_in(domain, OBJECT_TASK, name);
}

int opscope_task_start(opscope_task *task)
{
    return start(task, OBJECT_TASK, NULL);
}

int opscope_task_stop(opscope_task *task)
{
    return stop(task, OBJECT_TASK, NULL);
}

int opscope_task_destroy(opscope_task *task)
{
    return handle_destroy(task, OBJECT_TASK);
}

opscope_frame *opscope_frame_create(opscope_domain *domain, const char *name)
{
    return create_in(domain, OBJECT_FRAME, name);
}

int opscope_frame_start(opscope_frame *frame)
{
    return start(frame, OBJECT_FRAME, NULL);
}

int opscope_frame_stop(opscope_frame *frame)
{
    return stop(frame, OBJECT_FRAME, NULL);
}

int opscope_frame_destroy(opscope_frame *frame)
{
    return handle_destroy(frame, OBJECT_FRAME);
}

int opscope_frame_rate(opscope_frame *frame, uint64_t *count, double *per_second)
{
    struct object *object = handle_lock(frame, OBJECT_FRAME);
    if (!object)
        return -1;
    if (count)
        *count = object->state.frames_stopped;
    if (per_second)
        *per_second = frame_rate(&object->state);
    object_unlock(object);
    return 0;
}

opscope_event *opscope_event_create(const char *name)
{
    if (!check_name(name, "event"))
        return NULL;
    return handle_create(OBJECT_EVENT, opscope_intern(CATEGORY_EVENT, name), name);
}

int opscope_event_start(opscope_event *event)
{
    return start(event, OBJECT_EVENT, NULL);
}

int opscope_event_stop(opscope_event *event)
{
    return stop(event, OBJECT_EVENT, NULL);
}

int opscope_event_destroy(opscope_event *event)
{
    return handle_destroy(event, OBJECT_EVENT);
}

opscope_counter *opscope_counter_create(opscope_domain *domain, const char *name)
{
    return create_in(domain, OBJECT_COUNTER, name);
}

static double as_double(struct number number)
{
    return number.is_double ? number.real : (double)number.integer;
}

static bool add_numbers(struct number a, struct number b, struct number *sum)
{
    sum->is_double = a.is_double || b.is_double;
    if (!sum->is_double)
        return !__builtin_add_overflow(a.integer, b.integer, &sum->integer);
    sum->real = as_double(a) + as_double(b);
    return isfinite(sum->real);
}

/* The sample is stamped under the lock, so the latest sample is the counter's value. */
static int change_counter(opscope_counter *counter, struct number operand, bool adds,
                          const void *caller)
{
    struct object *object = handle_lock(counter, OBJECT_COUNTER);
    if (object && !session_is_settled() && is_routed_to_journal(object->state.name)) {
        opscope_name name = object->state.name;
        object_unlock(object); /* the allocator may change this very counter */
        session_settle_for(name);
        object = handle_lock(counter, OBJECT_COUNTER);
    }
    if (!object)
        return -1;
    struct object_state *state = &object->state;
    struct number value;
    bool ok = add_numbers(adds ? state->value : (struct number){0}, operand, &value);
    if (!ok)
        fail("the counter '%.200s' would %s", state->text,
             value.is_double ? "not be a finite number" : "overflow 64 bits");
    else
        note_sample(state->name, state->value = value);
    object_unlock(object);
    tool_counters_send(caller);
    return ok ? 0 : -1;
}

int opscope_counter_set(opscope_counter *counter, int64_t value)
{
    return change_counter(counter, (struct number){.integer = value}, false,
                          __builtin_return_address(0));
}

int opscope_counter_add(opscope_counter *counter, int64_t delta)
{
    return change_counter(counter, (struct number){.integer = delta}, true,
                          __builtin_return_address(0));
}

int opscope_counter_set_double(opscope_counter *counter, double value)
{
    return change_counter(counter, (struct number){.is_double = true, .real = value}, false,
                          __builtin_return_address(0));
}

int opscope_counter_add_double(opscope_counter *counter, double delta)
{
    return change_counter(counter, (struct number){.is_double = true, .real = delta}, true,
                          __builtin_return_address(0));
}

int opscope_counter_destroy(opscope_counter *counter)
{
    return handle_destroy(counter, OBJECT_COUNTER);
}

int opscope_mark(opscope_domain *domain, const char *name, opscope_mark_scope scope)
{
    if ((unsigned)scope > OPSCOPE_MARK_MARKER)
        return fail("%d is not a marker's scope", (int)scope);
    opscope_name interned =
        check_name(name, "marker") ? intern_in(domain, CATEGORY_MARKER_SUFFIX, name) : 0;
    session_settle_for(interned);
    opscope_instant(interned, scope);
    return interned ? 0 : -1;
}
