// What a range is, going by its name. Each thread remembers the answers and the interned names,
// which is several times quicker than working them out again.
#pragma once

#include <ATen/record_function.h>
#include <opscope/opscope.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "custom_operators.hpp"

namespace opscope_torch
{

enum class Role : uint8_t {
    plain,
    compiled,            // all within it is symbolic
    custom,              // see RangeKind::custom
    evaluation,          // the engine's work on one autograd node
    compiled_evaluation, // ... that is itself a compiled graph
};

struct RangeKind {
    const char *address; // of the name that it was filled from
    const char *device;
    const char *label; // for allocations: the schema's own string, which outlives the range
    const CustomOperator *custom;
    std::array<opscope_name, 2> names; // by mode, each interned when it is first needed
    unsigned custom_count;
    at::RecordScope scope;
    Role role;
    std::array<char, 82> text;

    opscope_name intern(const char *range, const char *on, opscope_operator_mode mode) const
    {
        return custom ? opscope_intern_custom_operator(custom->name.c_str(), on, custom->pass)
                      : opscope_intern_operator(range, on, mode);
    }

    opscope_name name(const char *range, opscope_operator_mode mode)
    {
        if (!names[mode])
            names[mode] = intern(range, device, mode);
        return names[mode];
    }
};

class RangeKinds
{
public:
    // Valid until the next call. `device` must be null or a literal.
    RangeKind &of(const at::RecordFunction &range, const char *text, const char *device)
    {
        // The address only picks the slot: torch reuses an address for other names.
        RangeKind &kind = slot_for(text);
        if (kind.device != device || kind.scope != range.scope() ||
            kind.custom_count != custom_operators.count() || !kind.text[0] ||
            std::strcmp(kind.text.data(), text) != 0)
            fill(kind, range, text, device);
        return kind;
    }

private:
    static constexpr int slot_bits = 8;

    // Of two slots, because some two of even twenty names will want the same one.
    RangeKind &slot_for(const char *text)
    {
        const uint64_t hash = reinterpret_cast<uintptr_t>(text) * 0x9E3779B97F4A7C15U;
        RangeKind &first = slots_[hash >> (64 - slot_bits)];
        if (first.address == text || !first.address)
            return first;
        RangeKind &second = slots_[(hash >> (64 - slot_bits)) ^ 1];
        return second.address == text || !second.address ? second : first;
    }

    static bool starts_with(std::string_view text, std::string_view start)
    {
        return text.substr(0, start.size()) == start;
    }

    static bool is_compiled(std::string_view text)
    {
        return starts_with(text, "CompiledFunction") ||
               starts_with(text, "Torch-Compiled Region") ||
               starts_with(text, "## Call CompiledFxGraph") || text == "TorchDynamo Cache Lookup" ||
               text == "torch::jit::(anonymous namespace)::DifferentiableGraphBackward";
    }

    static Role role_of(at::RecordScope scope, std::string_view text)
    {
        constexpr std::string_view engine = "autograd::engine::evaluate_function: ";
        if (scope == at::RecordScope::FUNCTION && starts_with(text, engine))
            return is_compiled(text.substr(engine.size())) ? Role::compiled_evaluation
                                                           : Role::evaluation;
        const bool is_script = scope == at::RecordScope::TORCHSCRIPT_FUNCTION;
        return is_script || is_compiled(text) ? Role::compiled : Role::plain;
    }

    static bool only_allocates(std::string_view text)
    {
        return starts_with(text, "aten::empty") || starts_with(text, "aten::new_empty") ||
               text == "aten::resize_";
    }

    __attribute__((noinline)) static void fill(RangeKind &kind, const at::RecordFunction &range,
                                               std::string_view text, const char *device)
    {
        kind.text[0] = '\0';
        kind.address = text.data();
        kind.device = device;
        kind.scope = range.scope();
        kind.names = {};
        kind.custom_count = custom_operators.count();
        const bool is_function = kind.scope == at::RecordScope::FUNCTION ||
                                 kind.scope == at::RecordScope::BACKWARD_FUNCTION;
        kind.custom = is_function ? custom_operators.find(text) : nullptr;
        kind.role = kind.custom ? Role::custom : role_of(kind.scope, text);
        kind.label = !only_allocates(text) && range.operator_name() ? text.data() : nullptr;
        if (text.size() < kind.text.size())
            std::memcpy(kind.text.data(), text.data(), text.size() + 1);
    }

    std::array<RangeKind, 1 << slot_bits> slots_;
};

} // namespace opscope_torch
