// Ties the backward pass to the forward one: each node's layer, its mode and its arrow.
#pragma once

#include <c10/core/GradMode.h>
#include <opscope/adapter.h>
#if __has_include(<torch/csrc/autograd/node.h>)
#include <torch/csrc/autograd/node.h>
#else
#include <torch/csrc/autograd/function.h>
#endif

#include "node_origins.hpp"
#include "this_thread.hpp"

namespace torch::autograd
{
// Its header would add much to the time that the shim takes to compile.
TORCH_API int get_current_graph_task_id(); // NOLINT(readability-redundant-declaration)
} // namespace torch::autograd

namespace opscope_torch
{

inline opscope_name arrow_name;

// The engine's range carries no sequence number, so this asks for the node itself.
inline Origin origin_of_current_node(ThisThread &thread)
{
    const Origin unknown{0, OPSCOPE_IMPERATIVE};
    if (node_origins.is_empty())
        return unknown;
    const auto node = torch::autograd::get_current_node();
    if (!node)
        return unknown;
    const int backward_pass = torch::autograd::get_current_graph_task_id();
    if (node->sequence_nr() == UINT64_MAX) {
        // AccumulateGrad has no forward. It runs as soon as the last node that feeds it has.
        const bool follows = thread.last_node.backward_pass == backward_pass;
        return {follows ? thread.last_node.layer : 0, OPSCOPE_IMPERATIVE};
    }
    const Origin origin =
        node_origins.find({node->thread_id(), node->sequence_nr()}).value_or(unknown);
    thread.last_node = {backward_pass, origin.layer};
    return origin;
}

// Null if there is nothing to change.
inline Region *enter_evaluation(ThisThread &thread, bool is_compiled)
{
    Origin origin = origin_of_current_node(thread);
    if (is_compiled)
        origin.mode = OPSCOPE_SYMBOLIC;
    if (!origin.layer && origin.mode == OPSCOPE_IMPERATIVE && !thread.region())
        return nullptr;
    return thread.enter(origin, nullptr, origin.layer);
}

// An operator bears the number of the next node, whether or not it will make one.
inline void offer_arrow(ThisThread &thread, const at::RecordFunction &range, opscope_span span)
{
    // An autograd.Function takes a number even when it keeps no node.
    if (range.scope() == at::RecordScope::FUNCTION && c10::GradMode::is_enabled())
        thread.offer = {{range.threadId(), static_cast<uint64_t>(range.seqNr())}, span};
}

// Call before the thread's next span begins or ends. By then an operator has made its node, and
// Perfetto would give a later arrow to the last span that began.
inline void settle_arrow(ThisThread &thread)
{
    if (!thread.offer.node.thread)
        return;
    const auto [node, span] = std::exchange(thread.offer, {});
    if (at::sequence_number::peek() > node.sequence) {
        node_origins.add(node, thread.origin());
        node_origins.set_arrow(node, opscope_adapter_flow_start(span, arrow_name));
    }
}

inline void end_arrow(const at::RecordFunction &range, opscope_span span)
{
    const NodeId node{range.forwardThreadId(), static_cast<uint64_t>(range.seqNr())};
    if (const uint64_t arrow = node_origins.take_arrow(node))
        opscope_adapter_flow_end(span, arrow_name, arrow);
}

} // namespace opscope_torch
