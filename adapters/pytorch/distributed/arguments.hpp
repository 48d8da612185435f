// What a call of a c10d operator says of itself. Arguments go by name: versions add and move them.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <optional>
#include <string_view>

#include "group.hpp"

namespace opscope_torch
{

class Arguments
{
public:
    c10::intrusive_ptr<c10d::ProcessGroup> group;
    std::optional<c10::DeviceType> device;
    std::optional<int64_t> peer; // within the group
    std::optional<int64_t> tag;
    bool has_split_sizes = false;

    Arguments(const c10::FunctionSchema &schema, const torch::jit::Stack &stack)
    {
        const c10::IValue *value = stack.data() + stack.size() - schema.arguments().size();
        for (const c10::Argument &argument : schema.arguments())
            take(argument.name(), *value++);
    }

    std::optional<int64_t> bytes() const
    {
        if (is_sparse_)
            return {};
        return given_ ? given_ : got_;
    }

private:
    void take(std::string_view name, const c10::IValue &value)
    {
        if (name == "process_group")
            group = value.toCustomClass<c10d::ProcessGroup>();
        else if (name == "root_rank" || name == "dst" || name == "src")
            peer = value.toInt();
        else if (name == "tag")
            tag = value.toInt();
        else if (name == "input_split_sizes" || name == "output_split_sizes")
            has_split_sizes |= !value.toListRef().empty();
        else if (name == "tensors" || name.rfind("input", 0) == 0)
            given_ += measure(value);
        else if (name.rfind("output", 0) == 0)
            got_ += measure(value);
        else if (name == "tensor") // a barrier's, which only picks the device
            measure(value);
    }

    int64_t measure(const c10::IValue &value) // NOLINT(misc-no-recursion): lists of lists at most
    {
        int64_t total = 0;
        if (value.isList()) {
            for (const c10::IValue &item : value.toListRef())
                total += measure(item);
        } else if (value.isTensor() && value.toTensor().defined()) {
            const at::Tensor &tensor = value.toTensor();
            device = tensor.device().type();
            is_sparse_ |= tensor.layout() != at::kStrided;
            total = tensor.numel() * tensor.element_size();
        }
        return total;
    }

    int64_t given_ = 0;
    int64_t got_ = 0;
    bool is_sparse_ = false;
};

} // namespace opscope_torch
