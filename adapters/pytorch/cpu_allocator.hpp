// Reports the blocks of torch's CPU allocator, on every thread.
//
// The allocator's own object is hooked, because neither public way sees every block. The reporting
// slot is per thread, and is torch.profiler's. SetCPUAllocator() misses whatever holds the default
// allocator itself: copy.deepcopy() of a tensor, torch.UntypedStorage, and earlier tensors that
// grow.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <opscope/adapter.h>
#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "this_thread.hpp"
#include "virtual_table.hpp"

namespace opscope_torch
{

// A block keeps its address as its context, and only gets another deleter. So it is still "simple"
// for copy-on-write, and raw_deallocate() takes blocks from before the hook as well as after.
class CpuAllocatorHook
{
public:
    // For good: raw_deallocate() would miss the frees of recorded blocks if this were undone.
    static bool install(c10::Allocator *allocator, opscope_name memory)
    {
        torch_free_ = allocator->raw_deleter();
        if (!torch_free_ || !table_.copy_from(allocator))
            return false;
        memory_ = memory;
        torch_allocate_ = table_.replace(&c10::Allocator::allocate, allocate);
        table_.replace(&c10::Allocator::raw_deleter, raw_deleter);
        pthread_atfork(nullptr, nullptr, [] { may_lack_drain_ = true; });
        table_.give_to(allocator);
        return true;
    }

private:
    // Out of memory is torch's exception, and passes through.
    static c10::DataPtr allocate(c10::Allocator *allocator, size_t size)
    {
        if (may_lack_drain_.load(std::memory_order_relaxed))
            start_drain();
        c10::DataPtr block = torch_allocate_(allocator, size);
        if (block.compare_exchange_deleter(torch_free_, report_and_free) && block)
            opscope_allocated(memory_, block.get_context(), size, 0, false, 0);
        return block;
    }

    // Memory events never start the recorder's thread, and a forked worker may record no others.
    static void start_drain()
    {
        if ((opscope_adapter_wants() & OPSCOPE_WANTS_MEMORY) && may_lack_drain_.exchange(false))
            opscope_adapter_settle();
    }

    static c10::DeleterFnPtr raw_deleter(const c10::Allocator * /*allocator*/)
    {
        return report_and_free;
    }

    static void report_and_free(void *context)
    {
        if (context)
            opscope_freed(memory_, context, false);
        torch_free_(context);
    }

    // None has a destructor: tensors are still freed while the process exits.
    static inline VirtualTable<c10::Allocator> table_;
    static inline decltype(allocate) *torch_allocate_;
    static inline c10::DeleterFnPtr torch_free_;
    static inline opscope_name memory_;
    static inline std::atomic<bool> may_lack_drain_{true};
};

// 0 if the blocks are not to be reported.
inline std::atomic<opscope_name> cpu_memory;

// torch is left as it is until a capture first wants memory. Calls are serialised.
inline void follow_cpu_allocator(unsigned wants) noexcept
{
    static bool settled;
    if (!(wants & OPSCOPE_WANTS_MEMORY) || !cpu_memory || std::exchange(settled, true))
        return;
    // Another's allocator may wrap the default one, and count on the deleter that it has seen.
    c10::Allocator *allocator = c10::GetDefaultCPUAllocator();
    if (c10::GetCPUAllocator() != allocator || !CpuAllocatorHook::install(allocator, cpu_memory))
        (void)std::fputs("opscope: PyTorch's CPU memory will not be recorded: its default "
                         "allocator is not in use; try `opscope run --malloc`\n",
                         stderr);
}

// These two are for opscope_adapters/torch_memory.py.
#define OPSCOPE_TORCH_ENTRY extern "C" __attribute__((visibility("default"), used)) inline

// Apart from follow_cpu_allocator(), which may be called where a new name must not be made.
OPSCOPE_TORCH_ENTRY void opscope_torch_enable_cpu_memory() noexcept
{
    cpu_memory = opscope_intern_memory("cpu/0");
}

// The CUDA allocator's shim labels its blocks with this.
OPSCOPE_TORCH_ENTRY const char *opscope_torch_current_operator() noexcept
{
    return current_operator_name();
}

} // namespace opscope_torch
