// Follows one of gloo's Work objects to its end, and records the waits for it.
//
// Python and C++ both wait through Work's virtual methods. So the object gets a table of its own,
// and keeps its address, its type and its other methods.
#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "../virtual_table.hpp"
#include "backward_wait.hpp"
#include "collective.hpp"

namespace opscope_torch
{

class WatchedWork
{
public:
    enum class Ending : uint8_t {
        by_future,
        by_wait,             // gloo does not say that a message is done until it is waited for
        by_wait_with_sender, // a receive from any source
    };

    static void watch(c10d::Work &work, const std::shared_ptr<Collective> &collective,
                      Ending ending)
    {
        if (ending == Ending::by_future && !finish_by_future(work, collective))
            ending = Ending::by_wait;
        const uintptr_t *methods = methods_of(&work);
        if (methods[wait_slot()] == reinterpret_cast<uintptr_t>(wait))
            return;
        auto *watched = new WatchedWork(methods, collective, ending);
        uintptr_t *ours = &watched->table_[prefix];
        ours[deleter_slot] = reinterpret_cast<uintptr_t>(destroy);
        ours[wait_slot()] = reinterpret_cast<uintptr_t>(wait);
        ours[future_slot()] = reinterpret_cast<uintptr_t>(get_future);
        // One store, so gloo's thread meets the old table or the new.
        __atomic_store_n(reinterpret_cast<uintptr_t **>(&work), ours, __ATOMIC_RELEASE);
    }

    // Whether this torch's Work leaves room in the table for what gloo's classes add to it.
    static bool fits() { return slot_of(&Extended::past_the_end) + room_for_subclasses <= slots; }

private:
    using Future = c10::intrusive_ptr<c10::ivalue::Future>;

    struct Extended : c10d::Work {
        virtual void past_the_end() = 0;
    };

    // The classes are private, so their tables' lengths are unknown and we copy too much. That
    // stays within the library's mapping, where its offset table and its data follow them.
    static constexpr size_t slots = 64, room_for_subclasses = 16;
    static constexpr size_t prefix = 2;       // the offset to the top, and the type
    static constexpr size_t deleter_slot = 1; // the base's first virtual method is its destructor

    WatchedWork(const uintptr_t *original, std::shared_ptr<Collective> collective, Ending ending)
        : original_(original), collective_(std::move(collective)), ending_(ending)
    {
        std::memcpy(table_.data(), original - prefix, sizeof table_);
    }

    static size_t wait_slot() { return slot_of(&c10d::Work::wait); }
    static size_t future_slot() { return slot_of(&c10d::Work::getFuture); }

    static uintptr_t *methods_of(c10d::Work *work) { return *reinterpret_cast<uintptr_t **>(work); }

    static WatchedWork &of(c10d::Work *work)
    {
        return *reinterpret_cast<WatchedWork *>(methods_of(work) - prefix);
    }

    template <typename Function> Function *original(size_t slot, Function * /*ours*/) const
    {
        return reinterpret_cast<Function *>(original_[slot]);
    }

    static bool finish_by_future(c10d::Work &work, const std::shared_ptr<Collective> &collective)
    try {
        const Future future = work.getFuture();
        if (future)
            future->addCallback(
                [collective](c10::ivalue::Future &done) { collective->finish(done.hasError()); },
                /*uses_future=*/false);
        return future.defined();
    } catch (const std::exception &) { // some of reduce_scatter's have none
        return false;
    }

    static void destroy(c10d::Work *work)
    {
        const std::unique_ptr<WatchedWork> self(&of(work));
        self->original(deleter_slot, destroy)(work);
    }

    static bool wait(c10d::Work *work, std::chrono::milliseconds timeout)
    {
        const WatchedWork &self = of(work);
        Collective &collective = *self.collective_;
        const opscope_wait span = opscope_wait_begin(
            collective.is_recorded() ? names().work_wait : 0, &collective.job(), 1);
        bool is_done = false;
        try {
            is_done = self.original(wait_slot(), wait)(work, timeout);
        } catch (...) {
            if (self.ending_ != Ending::by_future) // or only the wait may have timed out
                collective.finish(true);
            opscope_wait_end(span);
            throw;
        }
        if (is_done && self.ending_ == Ending::by_wait_with_sender)
            note_sender(*work, collective);
        collective.finish(!is_done);
        opscope_wait_end(span);
        return is_done;
    }

    static void note_sender(const c10d::Work &work, Collective &collective) noexcept
    try {
        collective.set_sender(work.sourceRank());
    } catch (...) { // NOLINT(bugprone-empty-catch): it stays without a peer
    }

    static Future get_future(c10d::Work *work)
    {
        const WatchedWork &self = of(work);
        Future future = self.original(future_slot(), get_future)(work);
        try {
            if (future && self.ending_ == Ending::by_future)
                BackwardWait::note_future(self.collective_, future);
        } catch (...) { // NOLINT(bugprone-empty-catch): the wait is not recorded
        }
        return future;
    }

    std::array<uintptr_t, prefix + slots> table_{}; // first, so that it leads back to this
    const uintptr_t *original_;
    std::shared_ptr<Collective> collective_;
    Ending ending_;
};

} // namespace opscope_torch
