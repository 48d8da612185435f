// Records PyTorch's RecordFunction ranges as operators.
//
// torch has no stable C++ ABI, so this is compiled against the user's own on first use: see
// opscope_adapters/pytorch.py. torch's callbacks are in place only while a capture wants them.
#include <ATen/record_function.h>
#include <opscope/adapter.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "backward.hpp"
#include "cpu_allocator.hpp"
#include "device.hpp"
#include "known_inputs.hpp"
#include "open_operator.hpp"
#include "this_thread.hpp"

namespace opscope_torch
{
namespace
{

opscope_name shapes_key, dtypes_key;
HostDevice host_device;

std::atomic<bool> draws_arrows;

// Described first, so that describing is no part of the operator's time.
__attribute__((noinline)) opscope_span begin_with_new_inputs(const at::RecordFunction &range,
                                                             opscope_name name, uint64_t hash)
{
    const Shapes shapes(range.inputs());
    known_inputs.meet(hash, shapes);
    const opscope_span span = opscope_begin(name);
    opscope_arg_string(span, shapes_key, shapes.sizes());
    opscope_arg_string(span, dtypes_key, shapes.dtypes());
    return span;
}

__attribute__((noinline)) opscope_name name_on_device(const at::RecordFunction &range,
                                                      RangeKind &kind, opscope_operator_mode mode)
{
    const InputDevice device(range.inputs());
    return device.name() ? kind.intern(range.name(), device.name(), mode)
                         : kind.name(range.name(), mode);
}

opscope_span begin_with_shapes(const at::RecordFunction &range, const char *text, RangeKind &kind,
                               opscope_operator_mode mode)
{
    const InputsHash hash(range.inputs());
    const opscope_name name =
        hash.is_all_on_cpu ? kind.name(text, mode) : name_on_device(range, kind, mode);
    if (!hash.has_tensor)
        return opscope_begin(name);
    const opscope_name inputs = known_inputs.find(hash.value);
    if (!inputs)
        return begin_with_new_inputs(range, name, hash.value);
    const opscope_span span = opscope_begin(name);
    opscope_adapter_set_inputs(span, inputs);
    return span;
}

// Whether `custom` is one more range around a call that already has its span.
bool is_counted(ThisThread &thread, const CustomOperator &custom)
{
    const CustomOperator *outer = thread.custom();
    return custom.is_layered && outer && outer->is_layered && outer->name == custom.name;
}

// What a custom operator calls is eager, wherever it is itself called from.
Region *enter_custom(ThisThread &thread, const CustomOperator &custom, opscope_name span_name = 0)
{
    return thread.enter({thread.origin().layer, OPSCOPE_IMPERATIVE}, &custom, span_name);
}

Region *enter_region(ThisThread &thread, const RangeKind &kind)
{
    if (kind.role == Role::custom)
        return enter_custom(thread, *kind.custom);
    if (kind.role == Role::compiled)
        return thread.enter({thread.origin().layer, OPSCOPE_SYMBOLIC}, nullptr);
    return enter_evaluation(thread, kind.role == Role::compiled_evaluation);
}

// An asynchronous range ends on another thread, and out of order. opscope_end() allows both.
void on_end(const at::RecordFunction & /*range*/, at::ObserverContext *context) noexcept
{
    if (!context)
        return;
    const OpenOperator &open = *static_cast<OpenOperator *>(context);
    if (open.offers_arrow)
        settle_arrow(this_thread);
    opscope_end(open.span);
    if (open.labelled)
        open.labelled->operator_name = open.outer_name;
    if (open.region)
        this_thread.leave(open.region);
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction &range) noexcept
{
    std::unique_ptr<OpenOperator> open;
    try {
        ThisThread *address = &this_thread;
        asm("" : "+r"(address)); // or the compiler calls __tls_get_addr() again at each use
        ThisThread &thread = *address;

        const char *text = range.name();
        RangeKind &kind = thread.kinds.of(range, text, host_device.name());
        if (kind.custom && is_counted(thread, *kind.custom))
            return nullptr;
        settle_arrow(thread);
        open = std::make_unique<OpenOperator>();
        if (kind.role != Role::plain)
            open->region = enter_region(thread, kind);
        if (kind.label == text) { // the dispatcher's, so it ends in order and on this thread
            open->labelled = &thread;
            open->outer_name = std::exchange(thread.operator_name, text);
        }
        const opscope_operator_mode mode = thread.origin().mode;
        // Inputs are also there when only torch.profiler has asked for them.
        if (range.needsInputs() && (opscope_adapter_wants() & OPSCOPE_WANTS_SHAPES))
            open->span = begin_with_shapes(range, text, kind, mode);
        else
            open->span = opscope_begin(kind.name(text, mode));
        if (range.scope() == at::RecordScope::BACKWARD_FUNCTION && !node_origins.is_empty())
            end_arrow(range, open->span);
        open->offers_arrow = draws_arrows.load(std::memory_order_relaxed) && range.seqNr() >= 0;
        if (open->offers_arrow)
            offer_arrow(thread, range, open->span);
    } catch (...) { // NOLINT(bugprone-empty-catch): out of memory; on_end() undoes what was done
    }
    return open;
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
    static bool recorder_has_inputs;
    if (frozen)
        return;
    follow_cpu_allocator(wants);
    const bool operators = (wants & OPSCOPE_WANTS_OPERATORS) != 0;
    const bool shapes = operators && (wants & OPSCOPE_WANTS_SHAPES);
    const bool layers = (wants & OPSCOPE_WANTS_LAYERS) != 0;
    if (draws_arrows.exchange(operators && layers) != (operators && layers))
        node_origins.forget_arrows();
    try {
        // Once the recorder is in, inputs are asked for by a second callback. Replacing it would
        // miss operators on other threads, which the other capture may be recording.
        if (!recorder)
            recorder_has_inputs = shapes;
        keep_installed(input_request, shapes && !recorder_has_inputs,
                       at::RecordFunctionCallback(do_nothing).needsInputs(true));
        keep_installed(
            recorder, operators || layers,
            at::RecordFunctionCallback(on_start, on_end).needsInputs(recorder_has_inputs));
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
    arrow_name = opscope_intern("autograd", "backward");
    pthread_atfork(nullptr, nullptr, [] { node_origins.forget_arrows(); });
    // For an exit() that bypasses Python's. The first call makes torch's list, so that this
    // handler runs before the list's destructor.
    at::hasGlobalCallbacks();
    (void)std::atexit(opscope_torch_freeze);
    return opscope_adapter_watch(on_wants_changed);
}

// `range` is torch's name for a custom operator's forward or backward.
EXPORT void opscope_torch_declare_custom(const char *range, const char *name, opscope_pass pass,
                                         int is_layered)
try {
    opscope_torch::custom_operators.add(range, name, pass, is_layered != 0);
} catch (...) { // NOLINT(bugprone-empty-catch): out of memory; it stays a plain operator
}

EXPORT bool opscope_torch_is_custom(const char *range)
{
    const opscope_torch::CustomOperator *custom = opscope_torch::custom_operators.find(range);
    return custom && custom->name == range;
}

EXPORT bool opscope_torch_is_in_compiled_code()
{
    return opscope_torch::this_thread.origin().mode == OPSCOPE_SYMBOLIC;
}

// These two begin what torch has no range for. Give the result to opscope_torch_leave().
EXPORT void *opscope_torch_enter_layer(opscope_name forward, opscope_name backward)
try {
    opscope_torch::ThisThread &thread = opscope_torch::this_thread;
    opscope_torch::settle_arrow(thread);
    return thread.enter({backward, thread.origin().mode}, thread.custom(), forward);
} catch (...) {
    return nullptr;
}

EXPORT void *opscope_torch_enter_custom(const char *range)
try {
    using namespace opscope_torch;
    const CustomOperator *custom = custom_operators.find(range);
    if (!custom || is_counted(this_thread, *custom))
        return nullptr;
    const opscope_name name =
        opscope_intern_custom_operator(custom->name.c_str(), host_device.name(), custom->pass);
    settle_arrow(this_thread);
    return enter_custom(this_thread, *custom, name);
} catch (...) {
    return nullptr;
}

EXPORT void opscope_torch_leave(void *region)
{
    if (region)
        opscope_torch::this_thread.leave(static_cast<opscope_torch::Region *>(region));
}
