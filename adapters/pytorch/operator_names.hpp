// Interned names, remembered by each thread. This is several times quicker than interning again.
#pragma once

#include <opscope/opscope.h>

#include <array>
#include <cstdint>
#include <cstring>

namespace opscope_torch
{

// The address only picks the slot: torch reuses an address for other names, so the text decides.
// `device` must be null or a literal.
inline opscope_name operator_name(const char *text, const char *device)
{
    constexpr int slot_bits = 8;
    struct Slot {
        const char *device;
        opscope_name name;
        std::array<char, 52> text;
    };
    static thread_local std::array<Slot, 1 << slot_bits> slots;

    const uint64_t hash = reinterpret_cast<uintptr_t>(text) * 0x9E3779B97F4A7C15U;
    Slot &slot = slots[hash >> (64 - slot_bits)];
    if (slot.name != 0 && slot.device == device && std::strcmp(slot.text.data(), text) == 0)
        return slot.name;

    const opscope_name name = opscope_intern_operator(text, device, OPSCOPE_IMPERATIVE);
    const size_t size = std::strlen(text) + 1;
    if (size <= slot.text.size()) {
        slot.device = device;
        slot.name = name;
        std::memcpy(slot.text.data(), text, size);
    }
    return name;
}

} // namespace opscope_torch
