// Turns what torch's caching allocator tells of one GPU into the recorder's memory events.
//
// torch gives a block's address and requested size, and the segments that it takes from the driver
// and gives back. The rest follows from a map of the pool. Nothing here calls torch or CUDA.
#pragma once

#include <opscope/opscope.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>

namespace opscope_torch
{

// torch's settings for a request, from PYTORCH_ALLOC_CONF.
struct SizeRules {
    size_t power2_divisions = 0;
    size_t max_split_size = SIZE_MAX;
};

// Calls must not overlap. torch makes them under the device's lock.
class DevicePool
{
public:
    explicit DevicePool(opscope_name memory) : memory_(memory) {}

    void segment_allocated(uintptr_t start, size_t size)
    {
        segment_ends_[start] = start + size;
        pages_mapped(start, size);
    }

    // With expandable segments, where a block is always cut to its rounded size.
    void pages_mapped(uintptr_t start, size_t size)
    {
        fresh_start_ = start;
        fresh_end_ = start + size;
    }

    // A segment was freed, or pages were unmapped.
    void released(uintptr_t start, size_t size)
    {
        segment_ends_.erase(start);
        forget_pooled(start, start + size);
    }

    void allocated(uintptr_t start, size_t requested, SizeRules rules, opscope_name label)
    {
        const size_t actual = actual_size(start, requested, rules);
        const uintptr_t end = start + actual;
        // torch turns to the driver only when the pool has no block for the request.
        const bool from_pool = end <= fresh_start_ || fresh_end_ <= start;
        fresh_start_ = fresh_end_ = 0;
        forget_pooled(start, end);
        blocks_[start] = Block{end, false};
        opscope_allocated(memory_, address(start), requested, actual, from_pool, label);
    }

    // The program is done with the block, though another stream may not be.
    void free_requested(uintptr_t start) const { opscope_freed(memory_, address(start), true); }

    void free_completed(uintptr_t start)
    {
        const auto block = blocks_.find(start);
        if (block != blocks_.end())
            block->second.pooled = true;
    }

private:
    struct Block {
        uintptr_t end;
        bool pooled;
    };

    static constexpr size_t smallest_block = 512;
    static constexpr size_t largest_small_block = size_t{1} << 20;

    static const void *address(uintptr_t start) { return reinterpret_cast<const void *>(start); }

    static size_t floor_power2(size_t size) { return size_t{1} << (63 - __builtin_clzll(size)); }

    static size_t rounded_size(size_t requested, size_t divisions)
    {
        size_t step = smallest_block;
        if (divisions > 1 && requested > smallest_block * divisions)
            step = floor_power2(requested) / floor_power2(divisions);
        return std::max((requested + step - 1) / step * step, smallest_block);
    }

    // A large block keeps the rest of the free range that it is cut from, if that is small.
    size_t actual_size(uintptr_t start, size_t requested, SizeRules rules) const
    {
        const size_t rounded = rounded_size(requested, rules.power2_divisions);
        if (rounded <= largest_small_block)
            return rounded;
        const size_t room = room_at(start);
        const bool whole = rounded >= rules.max_split_size || room <= rounded + largest_small_block;
        return whole ? std::max(room, rounded) : rounded;
    }

    // The free bytes from `start` on, or 0 in a segment whose blocks are not all known.
    size_t room_at(uintptr_t start) const
    {
        auto segment = segment_ends_.upper_bound(start);
        if (segment == segment_ends_.begin() || (--segment)->second <= start)
            return 0;
        const uintptr_t end = segment->second;
        for (auto next = blocks_.upper_bound(start); next != blocks_.end() && next->first < end;
             ++next) {
            if (!next->second.pooled)
                return next->first - start;
        }
        return end - start;
    }

    // torch merges and splits pooled blocks, so one is gone once any part of it is.
    void forget_pooled(uintptr_t start, uintptr_t end)
    {
        auto block = blocks_.lower_bound(start);
        if (block != blocks_.begin() && std::prev(block)->second.end > start)
            --block;
        while (block != blocks_.end() && block->first < end) {
            if (block->second.pooled) {
                opscope_freed(memory_, address(block->first), false);
                block = blocks_.erase(block);
            } else {
                ++block;
            }
        }
    }

    opscope_name memory_;
    std::map<uintptr_t, Block> blocks_;
    std::map<uintptr_t, uintptr_t> segment_ends_;
    uintptr_t fresh_start_ = 0, fresh_end_ = 0; // what the driver has just given
};

} // namespace opscope_torch
