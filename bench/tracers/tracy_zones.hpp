// Tracy's inline C++ zones, for C. Its C interface also sends events that check the others, which
// doubles its cost. bench_spans.py compiles this as a source, and the linker inlines it.
#define TRACY_ENABLE
#define TRACY_IMPORTS
#include <new>
#include <tracy/Tracy.hpp>

// A zone holds only whether it is active, so that can travel as a byte.
static_assert(sizeof(tracy::ScopedZone) == 1);

extern "C" char tracy_begin(const tracy::SourceLocationData *place, bool is_active)
{
    char zone;
    new (&zone) tracy::ScopedZone(place, TRACY_CALLSTACK, is_active);
    return zone;
}

extern "C" void tracy_end(char zone)
{
    reinterpret_cast<tracy::ScopedZone *>(&zone)->~ScopedZone();
}
