#include "clocks.h"

enum { MAX_CLOCKS = 64, NS_PER_S = 1000000000 };

/* The symbol's owner is the callback's argument, and its text the callback. */
struct clock {
    struct symbol symbol;
    __itt_clock_domain handle;
    _Atomic uint64_t frequency, base;
    _Atomic int64_t base_ns;
};

static int64_t loaded_ns;

__attribute__((constructor)) static void note_load(void)
{
    loaded_ns = opscope_now_ns();
}

static void prepare_clock(void *entry)
{
    struct clock *clock = entry;
    clock->handle = (__itt_clock_domain){.fn = *(const __itt_get_clock_info_fn *)clock->symbol.text,
                                         .fn_data = (void *)clock->symbol.owner,
                                         .extra2 = clock};
}

DEFINE_SYMBOLS(clocks, struct clock, MAX_CLOCKS, prepare_clock);

/* The base is the clock's reading at the time of the call. */
static void read_clock(struct clock *clock)
{
    __itt_clock_info info = {0};
    clock->handle.fn(&info, clock->handle.fn_data);
    clock->base_ns = opscope_now_ns();
    clock->base = info.clock_base;
    clock->frequency = info.clock_freq;
    clock->handle.info = info;
}

static __itt_clock_domain *on_clock_domain_create(__itt_get_clock_info_fn read, void *argument)
{
    static __itt_clock_domain unknown;
    struct clock *clock = read ? symbols_get(&clocks, argument, &read, sizeof read) : NULL;
    if (!clock)
        return &unknown;
    read_clock(clock);
    return &clock->handle;
}

static void on_clock_domain_reset(void)
{
    for (size_t slot = 0; slot < clocks.slot_count; slot++) {
        struct clock *clock = symbols_at(&clocks, slot);
        if (clock)
            read_clock(clock);
    }
}

/* A clock may drift ahead a little. A time far ahead would stretch the whole trace. */
int64_t clock_convert(const __itt_clock_domain *handle, unsigned long long timestamp)
{
    __int128 ns = timestamp;
    if (handle) {
        const struct clock *clock = handle->extra2;
        uint64_t frequency = clock ? clock->frequency : 0;
        if (!frequency)
            return 0;
        ns = clock->base_ns + (ns - clock->base) * NS_PER_S / frequency;
    }
    return ns >= loaded_ns && ns <= opscope_now_ns() + NS_PER_S ? (int64_t)ns : 0;
}

const struct hook clock_hooks[] = {HOOK(clock_domain_create), HOOK(clock_domain_reset), {0}};
