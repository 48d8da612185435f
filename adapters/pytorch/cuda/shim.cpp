// Reports the blocks of torch's CUDA caching allocator.
//
// A shim of its own, because it needs CUDA's headers and libc10_cuda. It is compiled and loaded
// once the program has initialised CUDA: see opscope_adapters/torch_memory.py. It never calls CUDA.
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <opscope/adapter.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "device_pool.hpp"

namespace opscope_torch
{
namespace
{

namespace caching = c10::cuda::CUDACachingAllocator;
using caching::TraceEntry;

const char *(*current_operator)();
pid_t owner; // a forked child cannot use CUDA, and may find the allocator's locks held
std::atomic<bool> frozen;

// Each is guarded by torch's lock for its device. Never deleted: torch frees blocks during exit.
std::vector<DevicePool> *pools;

// These only read settings. Their newer names are missing from older releases.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
SizeRules rules_for(size_t requested)
{
    using Config = caching::CUDAAllocatorConfig;
    return {Config::roundup_power2_divisions(requested), Config::max_split_size()};
}
#pragma GCC diagnostic pop

opscope_name current_label()
{
    const char *name =
        opscope_adapter_wants() & OPSCOPE_WANTS_MEMORY ? current_operator() : nullptr;
    return name ? opscope_intern("", name) : 0;
}

void translate(const TraceEntry &entry)
{
    DevicePool &pool = pools->at(entry.device_);
    const auto start = static_cast<uintptr_t>(entry.addr_);
    const auto size = static_cast<size_t>(entry.size_);
    switch (entry.action_) {
    case TraceEntry::ALLOC:
        return pool.allocated(start, size, rules_for(size), current_label());
    case TraceEntry::FREE_REQUESTED:
        return pool.free_requested(start);
    case TraceEntry::FREE_COMPLETED:
        return pool.free_completed(start);
    case TraceEntry::SEGMENT_ALLOC:
        return pool.segment_allocated(start, size);
    case TraceEntry::SEGMENT_MAP:
        return pool.pages_mapped(start, size);
    case TraceEntry::SEGMENT_FREE:
    case TraceEntry::SEGMENT_UNMAP:
        return pool.released(start, size);
    default: // the others change no block
        return;
    }
}

void on_trace_entry(const TraceEntry &entry) noexcept
{
    try {
        translate(entry);
    } catch (...) { // NOLINT(bugprone-empty-catch): out of memory, so this block goes unreported
    }
}

// A tracker cannot be taken out again, so torch is left as it is until a capture wants memory.
void on_wants_changed(unsigned wants) noexcept
{
    static bool tracking;
    if (!(wants & OPSCOPE_WANTS_MEMORY) || frozen || getpid() != owner ||
        std::exchange(tracking, true))
        return;
    try {
        caching::attachAllocatorTraceTracker(on_trace_entry);
    } catch (...) { // NOLINT(bugprone-empty-catch): a second try could track a device twice
    }
}

} // namespace
} // namespace opscope_torch

// Returns null, or why there will be no events. Only the first success does anything.
extern "C" __attribute__((visibility("default"))) const char *
opscope_torch_cuda_attach(int devices, const char *(*operator_name)()) noexcept
try {
    using namespace opscope_torch;
    if (pools)
        return nullptr;
    // The others throw or abort when they are given a tracker.
    if (caching::get()->name() != "native")
        return "PyTorch's native caching allocator is not in use";
    // Until then it has no devices, and would drop the tracker without a word.
    if (!caching::get()->initialized())
        return "CUDA has not been initialised";
    pools = new std::vector<DevicePool>;
    for (int i = 0; i < devices; i++)
        pools->emplace_back(opscope_intern_memory(("gpu/" + std::to_string(i)).c_str()));
    current_operator = operator_name;
    owner = getpid();
    (void)std::atexit([] { frozen = true; });
    if (opscope_adapter_watch(on_wants_changed) != 0)
        return "the recorder has no room for another adapter";
    return nullptr;
} catch (...) {
    return "PyTorch's allocator raised an error";
}
