// Records torch.distributed's collectives and messages. See opscope_adapters/torch_distributed.py.
//
// Whether it comes from Python, DistributedDataParallel or a compiled graph, each goes through one
// of the dispatcher's c10d operators. We add a kernel to those at BackendSelect, which every call
// passes just before its backend, and after any tracing. Unlike a RecordFunction callback, that
// sees the Work which the call returns, and costs other operators nothing.
#include <ATen/core/dispatch/Dispatcher.h>
#include <opscope/adapter.h>
#include <torch/library.h>

#include <cstring>
#include <memory>

#include "arguments.hpp"
#include "collective.hpp"
#include "group.hpp"
#include "watched_work.hpp"

namespace opscope_torch
{
namespace
{

struct Operation {
    const char *op;
    const char *name;
    const char *kind = name;
};

constexpr Operation operations[] = {
    {"c10d::barrier", "barrier"},
    {"c10d::monitored_barrier_", "monitored_barrier", "barrier"},
    {"c10d::allreduce_", "all_reduce"},
    {"c10d::allreduce_coalesced_", "all_reduce"},
    {"c10d::allgather_", "all_gather"},
    {"c10d::_allgather_base_", "all_gather"},
    {"c10d::allgather_coalesced_", "all_gather"},
    {"c10d::allgather_into_tensor_coalesced_", "all_gather"},
    {"c10d::reduce_scatter_", "reduce_scatter"},
    {"c10d::_reduce_scatter_base_", "reduce_scatter"},
    {"c10d::reduce_scatter_tensor_coalesced_", "reduce_scatter"},
    {"c10d::alltoall_base_", "all_to_all"},
    {"c10d::alltoall_", "all_to_all", "other"}, // its tensors may differ in size
    {"c10d::broadcast_", "broadcast"},
    {"c10d::scatter_", "scatter"},
    {"c10d::reduce_", "reduce"},
    {"c10d::gather_", "gather"},
    {"c10d::gather_into_tensor_", "gather"},
    {"c10d::send", "send"},
    {"c10d::recv_", "recv", "receive"},
    {"c10d::recv_any_source_", "recv", "receive"},
};

constexpr c10::DispatchKey our_key = c10::DispatchKey::BackendSelect;

Groups &groups()
{
    static auto *all = new Groups; // never destroyed: threads may communicate during exit
    return *all;
}

// A call on its way to the backend. If making one throws, the call goes unrecorded.
class Call
{
public:
    Call(const Operation &operation, opscope_name name, const c10::FunctionSchema &schema,
         const Arguments &arguments, c10::DeviceType device)
        : backend_(*arguments.group, device),
          kind_(arguments.has_split_sizes ? "other" : operation.kind),
          is_message_(arguments.tag.has_value()), lacks_sender_(is_message_ && !arguments.peer),
          returns_work_(!schema.returns().empty())
    {
        const std::shared_ptr<Group> group = groups().find(*arguments.group, backend_);
        if (!group)
            return;
        if (!arguments.tag)
            sequence_ = group->next_collective(backend_);
        else if (arguments.peer)
            sequence_ = group->count_message(std::strcmp(kind_, "send") == 0, *arguments.peer,
                                             *arguments.tag);
        if (!opscope_enabled(name) && !lacks_sender_) // which must still be counted at its end
            return;
        collective_ = std::make_shared<Collective>(name, backend_.is_gloo() && returns_work_, group,
                                                   arguments, sequence_);
        if (!returns_work_ || backend_.is_checked()) // so it may hang within the call
            confirm();
    }

    void fail() const
    {
        if (!collective_)
            return;
        // One that gloo refused took no number, and the other ranks know nothing of it.
        if (is_message_ || (backend_.is_gloo() && sequence_ != backend_.gloo_tags_used()))
            confirm();
        collective_->finish(true);
    }

    void succeed(const torch::jit::Stack &results) const noexcept
    try {
        if (!collective_)
            return;
        confirm();
        if (!backend_.is_gloo() || !returns_work_)
            return;
        using Ending = WatchedWork::Ending;
        const Ending of_message = lacks_sender_ ? Ending::by_wait_with_sender : Ending::by_wait;
        if (const auto work = results.back().toCustomClass<c10d::Work>())
            WatchedWork::watch(*work, collective_, is_message_ ? of_message : Ending::by_future);
    } catch (...) { // NOLINT(bugprone-empty-catch): its span ends with the call
    }

private:
    // With NCCL the host only queues a kernel. A span of that must not pass for the collective,
    // which no rank could leave before the others had entered.
    void confirm() const
    {
        if (backend_.is_gloo())
            collective_->set_kind(kind_);
    }

    Backend backend_;
    const char *kind_;
    bool is_message_;
    bool lacks_sender_;
    bool returns_work_;
    std::optional<int64_t> sequence_;
    std::shared_ptr<Collective> collective_;
};

class Kernel : public c10::OperatorKernel
{
public:
    explicit Kernel(const Operation &operation)
        : operation_(operation), name_(opscope_intern("collective", operation.name))
    {
    }

    void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys,
                    torch::jit::Stack *stack) const
    {
        const std::optional<Call> call = enter(op.schema(), *stack);
        try {
            op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, our_key),
                               stack);
        } catch (...) {
            if (call)
                call->fail();
            throw;
        }
        if (call)
            call->succeed(*stack);
    }

private:
    std::optional<Call> enter(const c10::FunctionSchema &schema,
                              const torch::jit::Stack &stack) const noexcept
    try {
        const Arguments arguments(schema, stack);
        if (!arguments.group || !arguments.device || *arguments.device == c10::kMeta)
            return {};
        return Call(operation_, name_, schema, arguments, *arguments.device);
    } catch (...) { // such as for a device with no backend, which torch is about to report
        return {};
    }

    const Operation &operation_;
    opscope_name name_;
};

const char *add_kernels()
{
    if (!WatchedWork::fits())
        return "this torch's Work has too many methods";
    std::vector<const Operation *> present;
    for (const Operation &operation : operations) {
        const auto op = c10::Dispatcher::singleton().findSchema({operation.op, ""});
        if (op && op->hasKernelForDispatchKey(our_key))
            return "another library intercepts them";
        if (op)
            present.push_back(&operation);
    }
    if (present.empty())
        return "this torch has no c10d operators";
    // Never destroyed, as a kernel cannot safely be taken out while other threads run.
    static auto *library =
        new torch::Library(torch::Library::IMPL, "c10d", our_key, __FILE__, __LINE__);
    for (const Operation *operation : present)
        library->impl(operation->op, torch::CppFunction::makeFromBoxedFunctor(
                                         std::make_unique<Kernel>(*operation)));
    return nullptr;
}

} // namespace
} // namespace opscope_torch

// `job` is what the groups' names end with, or empty while there is no job. Returns null, or why
// nothing will be recorded.
extern "C" __attribute__((visibility("default"))) const char *
opscope_torch_distributed_join(const char *job)
try {
    opscope_torch::groups().start_job(job);
    static const char *const failure = opscope_torch::add_kernels();
    return failure;
} catch (...) {
    return "torch refused the hook";
}
