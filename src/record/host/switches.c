#include "record/host/switches.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "opscope/adapter.h"
#include "record/host/last_error.h"
#include "record/host/lock.h"

enum {
    OPERATOR_CLASSES = CLASS_SYMBOLIC | CLASS_IMPERATIVE,
    ADAPTER_CLASSES = OPERATOR_CLASSES | CLASS_MEMORY | CLASS_LAYER,
    MXNET_CLASSES = OPERATOR_CLASSES | CLASS_API | CLASS_MEMORY,
    SWITCHED_CLASSES = CLASS_USER | MXNET_CLASSES | CLASS_LAYER,
    MAX_WATCHERS = 16,

    /* No name is one of these, as they have no class. */
    STEPS_ARE_CALLS = 1,
    STEPS_ARE_OPTIMIZERS,
    STEPS_AWAIT_FRAME, /* one has started, and none has stopped */
};

struct capture_switches {
    unsigned set_classes;      /* whatever its state */
    unsigned classes;          /* 0 while it is stopped or paused */
    unsigned expected_classes; /* what it may record without a call from the program */
    bool wants_shapes;
    struct schedule schedule;
    uint64_t step;
    _Atomic int64_t layers_since_ns; /* 0 while they are off */
    struct optimizer_steps optimizer_steps;
    char filename[PATH_MAX];
};

uint32_t opscope_private_mask;
struct hot_page hot_page;

static struct capture_switches captures[OWNERS];
static enum detour detour;
static bool is_closed;
static unsigned tool_classes;
static bool are_tools_paused;
static _Atomic unsigned wants;
static _Atomic bool has_schedule;
static _Atomic uint32_t step_source; /* a Frame's name, one of STEPS_*, or 0 */

static struct {
    struct lock lock;
    void (*callbacks[MAX_WATCHERS])(unsigned wants);
    size_t count;
    _Atomic unsigned told;
} watchers;

static bool is_recorded_step(const struct schedule *schedule, uint64_t step)
{
    uint64_t cycle = schedule->skip_steps + schedule->record_steps;
    if (!schedule->record_steps)
        return step >= schedule->skip_steps;
    return step % cycle >= schedule->skip_steps &&
           (!schedule->repeat_steps || step / cycle < schedule->repeat_steps);
}

static void publish(void)
{
    unsigned classes[OWNERS], all = 0, wanted = 0, for_tools = 0;
    bool is_scheduled = false;
    for (int owner = 0; owner < OWNERS; owner++) {
        struct capture_switches *capture = &captures[owner];
        bool is_on = !is_closed && is_recorded_step(&capture->schedule, capture->step);
        classes[owner] = is_on ? capture->classes : 0;
        all |= classes[owner];
        if (!(classes[owner] & CLASS_LAYER))
            capture->layers_since_ns = 0;
        else if (!capture->layers_since_ns)
            capture->layers_since_ns = monotonic_ns();
        wanted |= classes[owner] && capture->wants_shapes ? OPSCOPE_WANTS_SHAPES : 0;
        for_tools |= capture->set_classes & tool_classes;
        unsigned expected = capture->expected_classes | for_tools;
        wanted |= expected & ADAPTER_CLASSES ? OPSCOPE_WANTS_ADAPTERS_READY : 0;
        wanted |= expected & CLASS_LAYER ? OPSCOPE_WANTS_LAYERS_READY : 0;
        bool follows_steps = capture->schedule.skip_steps || capture->schedule.record_steps;
        if (capture->expected_classes & (follows_steps ? SWITCHED_CLASSES : CLASS_LAYER))
            wanted |= OPSCOPE_WANTS_STEPS_READY;
        is_scheduled |= follows_steps;
    }
    for_tools = is_closed || are_tools_paused ? 0 : for_tools;
    bool detours_all = detour == DETOUR_ALL && !is_closed;
    for (unsigned class = 0; class < COUNT_OF(hot_page.routes); class ++) {
        unsigned route = 0;
        for (int owner = 0; owner < OWNERS; owner++)
            route |= class & classes[owner] ? 1U << owner : 0;
        if ((route && (class & (CLASS_COUNTED | CLASS_CUSTOM) || detour)) || (detours_all && class))
            route |= ROUTE_SLOW;
        route |= class & for_tools ? ROUTE_TOOLS : 0;
        atomic_store_explicit(&hot_page.routes[class], (uint8_t)route, memory_order_relaxed);
    }
    wanted |=
        (all || detours_all ? OPSCOPE_WANTS_ANYTHING : 0) | (for_tools ? OPSCOPE_WANTS_TOOLS : 0);
    all |= for_tools;
    wanted |= classes[OWNER_PROGRAM] ? OPSCOPE_WANTS_FOR_PROGRAM : 0;
    wanted |= all & CLASS_MEMORY ? OPSCOPE_WANTS_MEMORY : 0;
    wanted |= all & CLASS_LAYER ? OPSCOPE_WANTS_LAYERS : 0;
    all = detours_all ? SWITCHED_CLASSES : all;
    __atomic_store_n(&opscope_private_mask, all << NAME_INDEX_BITS, __ATOMIC_SEQ_CST);
    wants = wanted | (all & OPERATOR_CLASSES ? OPSCOPE_WANTS_OPERATORS : 0);
    has_schedule = is_scheduled;
}

void switches_init(void)
{
    if ((size_t)getpagesize() == sizeof hot_page)
        madvise(&hot_page, sizeof hot_page, MADV_WIPEONFORK);
    hot_page.is_ours = true;
}

static unsigned classes_of(const struct settings *settings)
{
    return CLASS_USER | (settings->profile_all ? MXNET_CLASSES : 0) |
           (settings->profile_layers ? CLASS_LAYER : 0) |
           (settings->profile_symbolic ? CLASS_SYMBOLIC : 0) |
           (settings->profile_imperative ? CLASS_IMPERATIVE : 0) |
           (settings->profile_api ? CLASS_API : 0) | (settings->profile_memory ? CLASS_MEMORY : 0);
}

static void restart_optimizer_steps(struct optimizer_steps *steps)
{
    steps->done = 0;
    steps->start_ns = 0;
    steps->has_met_model = false;
}

void switches_set(enum owner owner, const struct settings *settings, opscope_state state)
{
    struct capture_switches *capture = &captures[owner];
    capture->set_classes = classes_of(settings);
    capture->classes = state == OPSCOPE_RUNNING ? classes_of(settings) : 0;
    capture->expected_classes =
        state != OPSCOPE_STOPPED || owner == OWNER_RUN ? classes_of(settings) : 0;
    capture->wants_shapes = settings->record_shapes;
    if (memcmp(&capture->schedule, &settings->schedule, sizeof capture->schedule) != 0)
        capture->step = 0;
    capture->schedule = settings->schedule;
    if (strcmp(capture->filename, settings->filename) != 0) {
        text_copy(capture->filename, sizeof capture->filename, text_of(settings->filename));
        restart_optimizer_steps(&capture->optimizer_steps);
    }
    publish();
}

void switches_restart_schedule(enum owner owner)
{
    captures[owner].step = 0;
    restart_optimizer_steps(&captures[owner].optimizer_steps);
    if (owner == OWNER_PROGRAM && !captures[OWNER_RUN].classes)
        step_source = 0;
}

void switches_set_detour(enum detour wanted)
{
    detour = wanted;
    publish();
}

void switches_set_tools(unsigned classes, bool are_paused)
{
    tool_classes = classes;
    are_tools_paused = are_paused;
    publish();
}

void switches_close(void)
{
    is_closed = true;
    publish();
}

void switches_notify(void)
{
    if (watchers.told == wants || !lock_acquire(&watchers.lock))
        return;
    while (watchers.told != wants) {
        unsigned now = wants;
        watchers.told = now;
        for (size_t i = 0; i < watchers.count; i++)
            watchers.callbacks[i](now);
    }
    lock_release(&watchers.lock);
}

unsigned opscope_adapter_wants(void)
{
    return atomic_load_explicit(&wants, memory_order_relaxed);
}

int opscope_adapter_watch(void (*changed)(unsigned wants))
{
    switches_notify();
    if (!changed || !lock_acquire(&watchers.lock))
        return fail("cannot add the watcher");
    bool has_room = watchers.count < MAX_WATCHERS;
    if (has_room) {
        watchers.callbacks[watchers.count++] = changed;
        changed(watchers.told);
    }
    lock_release(&watchers.lock);
    switches_notify();
    return has_room ? 0 : fail("there is room for only %d watchers", MAX_WATCHERS);
}

int64_t switches_layers_since_ns(enum owner owner)
{
    int64_t since_ns = captures[owner].layers_since_ns;
    return since_ns ? since_ns : monotonic_ns();
}

struct optimizer_steps *switches_optimizer_steps(enum owner owner)
{
    return &captures[owner].optimizer_steps;
}

/* If the steps so far were an optimizer's, and the program now marks its own, it counts afresh. */
static int end_step(bool is_taken_over)
{
    struct process_guard guard;
    if (!has_schedule)
        return 0;
    if (!process_lock(&guard))
        return fail("the profiler's lock is stuck");
    for (int owner = 0; owner < OWNERS; owner++)
        if (captures[owner].classes)
            captures[owner].step = is_taken_over ? 1 : captures[owner].step + 1;
    publish();
    process_unlock(&guard);
    switches_notify();
    return 0;
}

void switches_frame_started(void)
{
    uint32_t source = 0;
    if (has_schedule && !step_source)
        atomic_compare_exchange_strong(&step_source, &source, STEPS_AWAIT_FRAME);
}

void switches_frame_ended(uint32_t name)
{
    uint32_t source = step_source;
    bool is_free = !source || source == STEPS_AWAIT_FRAME || source == STEPS_ARE_OPTIMIZERS;
    if (has_schedule && ((is_free && atomic_compare_exchange_strong(&step_source, &source, name)) ||
                         source == name))
        end_step(source == STEPS_ARE_OPTIMIZERS);
}

void switches_optimizer_stepped(void)
{
    uint32_t source = 0;
    if (has_schedule &&
        (atomic_compare_exchange_strong(&step_source, &source, STEPS_ARE_OPTIMIZERS) ||
         source == STEPS_ARE_OPTIMIZERS))
        end_step(false);
}

int opscope_step(void)
{
    return end_step(atomic_exchange(&step_source, STEPS_ARE_CALLS) == STEPS_ARE_OPTIMIZERS);
}
