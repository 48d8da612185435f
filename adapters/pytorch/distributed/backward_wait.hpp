// DistributedDataParallel's wait for its gradients.
//
// It takes each all-reduce's future during backward, and then queues a final callback with the
// engine, which waits for each in turn and copies it out. Future::wait() is inline, and has no
// hook. But a callback that we queue when a future is taken runs just before that one. Waiting
// there ourselves would change the order of things, so we only watch.
#pragma once

#include <ATen/record_function.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "collective.hpp"

namespace opscope_torch
{

class BackwardWait
{
public:
    static void note_future(std::shared_ptr<Collective> collective,
                            c10::intrusive_ptr<c10::ivalue::Future> future)
    {
        if (torch::autograd::get_current_graph_task_id() == -1)
            return;
        is_anything_pending(); // drops what an earlier pass left by throwing
        pending.push_back({std::move(collective), std::move(future)});
        queue(begin);
    }

    BackwardWait() = default;
    BackwardWait(const BackwardWait &) = delete;
    BackwardWait &operator=(const BackwardWait &) = delete;
    ~BackwardWait() { end(); } // with the engine's queue, if a callback throws

private:
    struct Pending {
        std::shared_ptr<Collective> collective;
        c10::intrusive_ptr<c10::ivalue::Future> future;
    };

    static void queue(std::function<void()> callback)
    {
        torch::autograd::Engine::get_default_engine().queue_callback(std::move(callback));
    }

    // A future wakes its waiters before it runs its callbacks, so this may be the first to know.
    static bool is_anything_pending()
    {
        const auto settle = [](const Pending &each) {
            if (!each.future->completed())
                return false;
            each.collective->finish(each.future->hasError());
            return true;
        };
        pending.erase(std::remove_if(pending.begin(), pending.end(), settle), pending.end());
        return !pending.empty();
    }

    static void begin() noexcept
    try {
        if (!is_anything_pending() || !current.expired())
            return;
        std::vector<opscope_job> jobs(pending.size());
        std::transform(pending.begin(), pending.end(), jobs.begin(),
                       [](const Pending &each) { return each.collective->job(); });
        const auto wait = std::make_shared<BackwardWait>();
        // If a callback throws, the engine takes this out, with the rest of the thread's state.
        const at::CallbackHandle watcher = at::addThreadLocalCallback(
            at::RecordFunctionCallback(on_operator_start, on_operator_end));
        queue([wait, watcher] {
            at::removeCallback(watcher);
            current.reset();
            is_anything_pending();
            wait->end();
        });
        current = wait;
        wait->wait_ = opscope_wait_begin(names().backward_wait, jobs.data(), jobs.size());
    } catch (...) { // NOLINT(bugprone-empty-catch): out of memory; the wait is not recorded
    }

    static std::unique_ptr<at::ObserverContext> on_operator_start(const at::RecordFunction &range)
    {
        if (const auto wait = current.lock(); wait && !wait->outermost_)
            wait->outermost_ = &range;
        return nullptr;
    }

    // torch calls a thread's callbacks after the global ones, so only here is no operator's span
    // open. The wait thus takes in the first operator after it, which merely makes a view.
    static void on_operator_end(const at::RecordFunction &range, at::ObserverContext * /*context*/)
    {
        const auto wait = current.lock();
        if (!wait || wait->outermost_ != &range)
            return;
        wait->outermost_ = nullptr;
        if (!is_anything_pending())
            wait->end();
    }

    void end() { opscope_wait_end(std::exchange(wait_, {})); }

    static inline thread_local std::vector<Pending> pending;
    static inline thread_local std::weak_ptr<BackwardWait> current;

    opscope_wait wait_{};
    const at::RecordFunction *outermost_ = nullptr;
};

} // namespace opscope_torch
