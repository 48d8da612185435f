// An operator's device, where it is certain. torch does not say, and a guess would be a lie.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <atomic>
#include <string>

#include "shapes.hpp"

namespace opscope_torch
{

// "cpu/0" for as long as the process has no way to reach anything else.
class HostDevice
{
public:
    void set_cuda_unusable(bool unusable) { cuda_unusable_ = unusable; }

    // Checked every time, because a backend such as XLA registers itself when it is imported.
    const char *name() const
    {
        using c10::DeviceType;
        if (!cuda_unusable_ && registered(DeviceType::CUDA))
            return nullptr;
        constexpr int types = static_cast<int>(DeviceType::COMPILE_TIME_MAX_DEVICE_TYPES);
        bool others = false;
#pragma GCC unroll 32
        for (int i = 0; i < types; i++) {
            const auto type = static_cast<DeviceType>(i);
            // Meta and Lazy are in every build, and have no hardware of their own.
            if (type != DeviceType::CPU && type != DeviceType::CUDA && type != DeviceType::Meta &&
                type != DeviceType::Lazy)
                others |= registered(type);
        }
        return others ? nullptr : "cpu/0";
    }

private:
    static bool registered(c10::DeviceType type)
    {
        const auto &guard = c10::impl::device_guard_impl_registry[static_cast<size_t>(type)];
        return guard.load(std::memory_order_relaxed) != nullptr;
    }

    bool cuda_unusable_ = false;
};

// The first input that is not on the CPU, if there is one. CPU inputs prove nothing: a copy to a
// GPU has them, and so may a range around a whole model.
class InputDevice
{
public:
    explicit InputDevice(c10::ArrayRef<const c10::IValue> inputs)
    {
        for (const c10::IValue &input : inputs) {
            if (is_tensor_list(input)) {
                if (!input.toListRef().empty())
                    consider(input.toListRef().front());
            } else {
                consider(input);
            }
        }
    }

    const char *name() const { return name_[0] ? name_.data() : nullptr; }

private:
    __attribute__((always_inline)) void consider(const c10::IValue &input)
    {
        if (name() || !input.isTensor())
            return;
        const at::Tensor &tensor = input.toTensor();
        // A Python subclass may answer by running Python code, or only pretend to have a device.
        if (tensor.defined() && !tensor.unsafeGetTensorImpl()->is_python_dispatch() &&
            !tensor.is_cpu())
            set_name(tensor.device());
    }

    __attribute__((noinline)) void set_name(c10::Device device)
    {
        // On a GPU this runs for every operator, so it keeps clear of snprintf().
        std::string name = device.is_cuda() ? "gpu" : DeviceTypeName(device.type(), true);
        name += '/';
        name += std::to_string(device.has_index() ? device.index() : 0);
        name.copy(name_.data(), name_.size() - 1);
    }

    std::array<char, 48> name_{};
};

} // namespace opscope_torch
