// Records PyTorch's RecordFunction ranges as operators.
//
// torch has no stable C++ ABI, so this is compiled against the user's own on first use: see
// opscope_adapters/pytorch.py. torch's callbacks are in place only while a capture wants them.
#include <ATen/record_function.h>
#include <opscope/adapter.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "cpu_allocator.hpp"
#include "device.hpp"
#include "open_operator.hpp"
#include "operator_names.hpp"
#include "shapes.hpp"
#include "this_thread.hpp"

namespace opscope_torch
{
namespace
{

opscope_name shapes_key, dtypes_key;
HostDevice host_device;

opscope_span begin_with_shapes(const at::RecordFunction &range)
{
    // Described first, so that describing is no part of the operator's time.
    const Shapes shapes(range.inputs());
    const InputDevice device(range.inputs());
    const char *device_name = device.name() ? device.name() : host_device.name();
    const opscope_span span =
        opscope_begin(opscope_intern_operator(range.name(), device_name, OPSCOPE_IMPERATIVE));
    if (shapes.has_tensor()) {
        opscope_arg_string(span, shapes_key, shapes.sizes());
        opscope_arg_string(span, dtypes_key, shapes.dtypes());
    }
    return span;
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction &range) noexcept
{
    try {
        auto open = std::make_unique<OpenOperator>();
        // Inputs are also there when only torch.profiler has asked for them.
        if (range.needsInputs() && (opscope_adapter_wants() & OPSCOPE_WANTS_SHAPES))
            open->span = begin_with_shapes(range);
        else
            open->span = opscope_begin(operator_name(range.name(), host_device.name()));
        return open;
    } catch (...) {
        return nullptr;
    }
}

// An asynchronous range ends on another thread, and out of order. opscope_end() allows both.
void on_end(const at::RecordFunction & /*range*/, at::ObserverContext *context) noexcept
{
    if (context)
        opscope_end(static_cast<OpenOperator *>(context)->span);
}

std::unique_ptr<at::ObserverContext> do_nothing(const at::RecordFunction & /*range*/) noexcept
{
    return nullptr;
}

// The header says that callbacks must not change while operators run. In fact the list is
// behind a mutex, and each range keeps a copy of the callbacks that it began with.
void keep_installed(at::CallbackHandle &handle, bool wanted,
                    const at::RecordFunctionCallback &callback)
{
    if (wanted && !handle) {
        handle = at::addGlobalCallback(callback);
    } else if (!wanted && handle) {
        at::removeCallback(handle);
        handle = 0;
    }
}

std::atomic<bool> frozen;

void on_wants_changed(unsigned wants) noexcept
{
    static at::CallbackHandle recorder, input_request;
    if (frozen)
        return;
    follow_cpu_allocator(wants);
    const bool operators = (wants & OPSCOPE_WANTS_OPERATORS) != 0;
    try {
        // Inputs are asked for by a second callback. Replacing the first would miss operators on
        // other threads, which the other capture may be recording.
        keep_installed(input_request, operators && (wants & OPSCOPE_WANTS_SHAPES),
                       at::RecordFunctionCallback(do_nothing).needsInputs(true));
        keep_installed(recorder, operators, at::RecordFunctionCallback(on_start, on_end));
    } catch (...) { // NOLINT(bugprone-empty-catch): out of memory; the next change tries again
    }
}

} // namespace
} // namespace opscope_torch

#define EXPORT extern "C" __attribute__((visibility("default")))

// Leaves torch's callback list alone from now on. The recorder stops in an exit handler, by when
// torch may have destroyed that list.
EXPORT void opscope_torch_freeze()
{
    opscope_torch::frozen = true;
}

// Returns 0, or negative on failure. Only the first call does anything.
EXPORT int opscope_torch_attach(int cuda_is_unusable)
{
    using namespace opscope_torch;
    static std::atomic<bool> attached;
    if (attached.exchange(true))
        return 0;
    host_device.set_cuda_unusable(cuda_is_unusable != 0);
    shapes_key = opscope_intern("", "shapes");
    dtypes_key = opscope_intern("", "dtypes");
    // For an exit() that bypasses Python's. The first call makes torch's list, so that this
    // handler runs before the list's destructor.
    at::hasGlobalCallbacks();
    (void)std::atexit(opscope_torch_freeze);
    return opscope_adapter_watch(on_wants_changed);
}
