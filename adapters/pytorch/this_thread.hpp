// What the calling thread is in the middle of.
#pragma once

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "node_origins.hpp"
#include "range_kinds.hpp"

namespace opscope_torch
{

// A layer, a custom operator, compiled code or a backward step: a stretch that changes how the
// operators within it are recorded. It belongs to the thread that entered it.
struct Region {
    Origin origin; // of the autograd nodes that are made in it
    const CustomOperator *custom;
    opscope_span span; // its own, if it has one besides torch's range
    Region *outer;
    std::atomic<bool> is_over;
};

// It has no destructor, as operators still run in a thread's other destructors.
class ThisThread
{
public:
    const char *operator_name;
    RangeKinds kinds;

    // The latest autograd node that this thread has run.
    struct {
        int backward_pass;
        opscope_name layer;
    } last_node;

    // The operator that has just begun, if an arrow may start there.
    struct {
        NodeId node;
        opscope_span span;
    } offer;

    const Region *region()
    {
        if (region_ && region_->is_over.load(std::memory_order_acquire))
            drop_finished();
        return region_;
    }

    Origin origin() { return region() ? region_->origin : Origin{0, OPSCOPE_IMPERATIVE}; }
    const CustomOperator *custom() { return region() ? region_->custom : nullptr; }

    Region *enter(Origin origin, const CustomOperator *custom, opscope_name span_name = 0)
    {
        region();
        claim_nodes();
        region_ = new Region{origin, custom, {}, region_, false};
        region_->span = opscope_begin(span_name);
        return region_;
    }

    // TorchScript may finish a function on another thread, and greenlets leave in any order. So a
    // region is only marked here, and is freed once its own thread finds it on top.
    void leave(Region *left)
    {
        opscope_end(left->span);
        left->is_over.store(true, std::memory_order_release);
        region();
    }

private:
    // Gives the nodes made since the last change of region to the region that is current.
    void claim_nodes()
    {
        const uint64_t end = at::sequence_number::peek();
        if (region_ && (region_->origin.layer || region_->origin.mode == OPSCOPE_SYMBOLIC)) {
            const uint64_t thread = at::RecordFunction::currentThreadId();
            const uint64_t count = std::min(end - first_unclaimed_, NodeOrigins::capacity);
            for (uint64_t sequence = end - count; sequence != end; sequence++)
                node_origins.add({thread, sequence}, region_->origin);
        }
        first_unclaimed_ = end;
    }

    __attribute__((noinline)) void drop_finished()
    {
        claim_nodes();
        while (region_ && region_->is_over.load(std::memory_order_acquire))
            delete std::exchange(region_, region_->outer);
    }

    Region *region_;
    uint64_t first_unclaimed_;
};

inline thread_local ThisThread this_thread;

// The innermost open operator that is more than an allocation, or null. Copy it to keep it.
inline const char *current_operator_name() noexcept
{
    return this_thread.operator_name;
}

} // namespace opscope_torch
