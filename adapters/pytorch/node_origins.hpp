// Where each autograd node was made, for the backward pass to look up.
//
// A node bears the id of the thread that made it, and that thread's sequence number. Nothing says
// when a node dies, so this is a ring in which a thread's new nodes replace its oldest. Any thread
// may read it, as the engine has its own for each GPU.
#pragma once

#include <opscope/opscope.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace opscope_torch
{

struct Origin {
    opscope_name layer; // its backward name, or 0
    opscope_operator_mode mode;
};

struct NodeId {
    uint64_t thread, sequence;
};

class NodeOrigins
{
public:
    static constexpr uint64_t capacity = 1 << 17;

    bool is_empty() const { return !is_used_.load(std::memory_order_relaxed); }

    // The first word on a node stands.
    void add(NodeId node, Origin origin)
    {
        Slot &slot = slot_of(node);
        uint64_t old_key = slot.key.load(std::memory_order_relaxed);
        if (old_key == key_of(node) || old_key == busy ||
            !slot.key.compare_exchange_strong(old_key, busy))
            return;
        slot.layer.store(origin.layer, std::memory_order_release);
        slot.is_symbolic.store(origin.mode == OPSCOPE_SYMBOLIC, std::memory_order_release);
        slot.arrow.store(0, std::memory_order_release);
        slot.key.store(key_of(node), std::memory_order_release);
        if (is_empty())
            is_used_ = true;
    }

    std::optional<Origin> find(NodeId node)
    {
        const Slot &slot = slot_of(node);
        if (slot.key != key_of(node))
            return std::nullopt;
        const Origin origin{slot.layer, slot.is_symbolic ? OPSCOPE_SYMBOLIC : OPSCOPE_IMPERATIVE};
        return slot.key == key_of(node) ? std::optional(origin) : std::nullopt;
    }

    void set_arrow(NodeId node, uint64_t arrow)
    {
        Slot &slot = slot_of(node);
        if (slot.key != key_of(node))
            return;
        slot.era.store(era_, std::memory_order_release);
        slot.arrow.store(arrow, std::memory_order_release);
    }

    // Gives an arrow once, as a node of a retained graph runs again. 0 if there is none.
    uint64_t take_arrow(NodeId node)
    {
        Slot &slot = slot_of(node);
        return slot.key == key_of(node) && slot.era == era_ ? slot.arrow.exchange(0) : 0;
    }

    // For when their ends might go to another file or process than their starts did.
    void forget_arrows() { era_++; }

private:
    static constexpr uint64_t busy = UINT64_MAX;

    struct Slot {
        std::atomic<uint64_t> key, arrow;
        std::atomic<opscope_name> layer;
        std::atomic<uint16_t> era;
        std::atomic<bool> is_symbolic;
    };

    // Never 0, as torch numbers threads from 1.
    static uint64_t key_of(NodeId node) { return node.thread << 40 ^ node.sequence; }

    // The golden ratio keeps the threads' places far apart.
    Slot &slot_of(NodeId node)
    {
        constexpr auto stride = static_cast<uint64_t>(capacity * 0.618) | 1;
        return slots_[(node.thread * stride + node.sequence) % capacity];
    }

    std::array<Slot, capacity> slots_{}; // 3 MiB, of which untouched pages cost nothing
    std::atomic<uint16_t> era_{};
    std::atomic<bool> is_used_{};
};

inline NodeOrigins node_origins;

} // namespace opscope_torch
