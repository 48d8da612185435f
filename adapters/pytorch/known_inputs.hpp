// A model meets the same inputs at every step. So they are spelled out and interned once, and from
// then on known by a hash of their sizes and dtypes, which takes a fraction of the time.
#pragma once

#include <opscope/adapter.h>

#include <array>
#include <atomic>

#include "shapes.hpp"

namespace opscope_torch
{

// Of all that Shapes writes.
class InputsHash
{
public:
    __attribute__((always_inline)) explicit InputsHash(c10::ArrayRef<const c10::IValue> inputs)
    {
        for (const c10::IValue &input : inputs) {
            if (!is_tensor_list(input)) {
                add(input);
                continue;
            }
            mix(~input.toListRef().size());
            for (const c10::IValue &item : input.toListRef())
                add(item);
        }
    }

    uint64_t value = 0;
    bool has_tensor = false;
    bool is_all_on_cpu = true; // for certain

private:
    __attribute__((always_inline)) void mix(uint64_t word)
    {
        const auto product =
            static_cast<__uint128_t>(value ^ word ^ 0x2D358DCCAA6C78A5U) * 0x9E3779B97F4A7C15U;
        value = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    }

    __attribute__((always_inline)) void add(const c10::IValue &input)
    {
        if (!input.isTensor() || !input.toTensor().defined()) {
            mix(0);
            return;
        }
        const c10::TensorImpl &impl = *input.toTensor().unsafeGetTensorImpl();
        has_tensor = true;
        is_all_on_cpu &= !impl.is_python_dispatch() && impl.is_cpu();
        const bool has_sizes = !impl.is_nested() && !impl.has_symbolic_sizes_strides();
        const c10::IntArrayRef sizes = has_sizes ? impl.sizes_default() : c10::IntArrayRef();
        mix(sizes.size() << 16 | static_cast<uint64_t>(input.toTensor().scalar_type()) << 8 |
            (has_sizes ? 1 : 2));
        for (const int64_t size : sizes)
            mix(static_cast<uint64_t>(size));
    }
};

// Shared by all threads. A slot is the top of a hash above a name, which is 0 until those inputs
// come a second time: ones that never recur should take no room in the recorder.
class KnownInputs
{
public:
    opscope_name find(uint64_t hash) const
    {
        const uint64_t slot = slots_[hash % slots_.size()].load(std::memory_order_acquire);
        return is_for(slot, hash) ? static_cast<opscope_name>(slot & name_mask) : 0;
    }

    void meet(uint64_t hash, const Shapes &shapes)
    {
        std::atomic<uint64_t> &slot = slots_[hash % slots_.size()];
        const opscope_name name =
            is_for(slot.load(std::memory_order_relaxed), hash)
                ? opscope_adapter_intern_inputs(shapes.sizes(), shapes.dtypes())
                : 0;
        slot.store((hash & ~name_mask) | name, std::memory_order_release);
    }

private:
    static constexpr uint64_t name_mask = (1 << OPSCOPE_INPUTS_BITS) - 1;

    static bool is_for(uint64_t slot, uint64_t hash) { return (slot ^ hash) <= name_mask; }

    std::array<std::atomic<uint64_t>, 16384> slots_{};
};

inline KnownInputs known_inputs;

} // namespace opscope_torch
