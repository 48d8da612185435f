// A process group's name, members and numbering, which must be the same on each member.
#pragma once

#define USE_C10D_GLOO
#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupWrapper.hpp>
#include <utility>
#include <vector>

namespace opscope_torch
{

// The backend that serves one call. Nothing keeps it, as that would put off its destructor.
class Backend
{
public:
    Backend(c10d::ProcessGroup &group, c10::DeviceType device) : real_(group.getBackend(device))
    {
        if (const auto *wrapper = dynamic_cast<c10d::ProcessGroupWrapper *>(real_.get())) {
            real_ = wrapper->getWrappedPg();
            is_checked_ = true;
        }
        gloo_ = dynamic_cast<c10d::ProcessGroupGloo *>(real_.get());
    }

    c10d::Backend *operator->() const { return real_.get(); }
    bool is_gloo() const { return gloo_ != nullptr; }

    // TORCH_DISTRIBUTED_DEBUG=DETAIL makes the ranks meet before anything is queued.
    bool is_checked() const { return is_checked_; }

    // gloo's public counter takes in messages too, so it differs between members. This is the one
    // that gloo matches collectives by. It is right however late recording starts.
    int64_t gloo_tags_used() const { return gloo_->*&Gloo::collectiveCounter_; }

private:
    struct Gloo : c10d::ProcessGroupGloo {
        using c10d::ProcessGroupGloo::collectiveCounter_;
    };

    c10::intrusive_ptr<c10d::Backend> real_;
    const c10d::ProcessGroupGloo *gloo_;
    bool is_checked_ = false;
};

// As in "0-3,8,16-1024:16".
inline std::string ranks_text(std::vector<uint64_t> ranks)
{
    std::sort(ranks.begin(), ranks.end());
    std::string text;
    for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
        text += (first ? "," : "") + std::to_string(ranks[first]);
        if (first + 2 >= ranks.size())
            continue;
        const uint64_t stride = ranks[first + 1] - ranks[first];
        if (ranks[first + 2] - ranks[first + 1] != stride)
            continue;
        while (last + 1 < ranks.size() && ranks[last + 1] - ranks[last] == stride)
            last++;
        text += "-" + std::to_string(ranks[last]);
        if (stride != 1)
            text += ":" + std::to_string(stride);
    }
    return text;
}

class Group
{
public:
    Group(std::string name, const Backend &backend) : name_(std::move(name))
    {
        try {
            if (const auto options = backend->getBackendOptions())
                members_ = options->global_ranks_in_group;
        } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): they stay unknown
        }
        ranks_ = members_ ? ranks_text(*members_) : "";
        try {
            const auto issued = static_cast<int64_t>(backend->getSequenceNumberForGroup());
            has_counter_ = true;
            has_seen_every_message_ = backend.is_gloo() && issued == backend.gloo_tags_used();
        } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): there are no numbers
        }
    }

    const std::string &name() const { return name_; }
    const std::string &ranks() const { return ranks_; } // empty for the whole job

    std::optional<int64_t> rank_in_job(int64_t rank) const
    {
        if (members_ && members_->empty())
            return rank;
        if (members_ && static_cast<size_t>(rank) < members_->size())
            return (*members_)[static_cast<size_t>(rank)];
        return {};
    }

    std::optional<int64_t> next_collective(const Backend &backend) const
    {
        if (backend.is_gloo())
            return backend.gloo_tags_used();
        if (has_counter_)
            return backend->getSequenceNumberForGroup();
        return {};
    }

    std::optional<int64_t> count_message(bool is_sent, int64_t peer, int64_t tag)
    {
        const std::lock_guard<std::mutex> guard(lock_);
        const Channel channel{is_sent, peer, tag};
        if (!has_seen_every_message_ ||
            (messages_.size() == max_channels && messages_.find(channel) == messages_.end()))
            return {};
        return messages_[channel]++;
    }

private:
    using Channel = std::tuple<bool, int64_t, int64_t>;
    static constexpr size_t max_channels = 16384; // a program may use a new tag for each message

    std::string name_;
    std::string ranks_;
    std::optional<std::vector<uint64_t>> members_;
    bool has_counter_ = false;
    bool has_seen_every_message_ = false;
    std::mutex lock_;
    std::map<Channel, int64_t> messages_;
};

class Groups
{
public:
    // torch names its groups afresh after each init_process_group(). An empty `job` is none.
    void start_job(const char *job)
    {
        const std::lock_guard<std::mutex> guard(lock_);
        job_ = job;
        known_.clear();
    }

    // Null outside a job.
    std::shared_ptr<Group> find(const c10d::ProcessGroup &group, const Backend &backend)
    {
        const std::lock_guard<std::mutex> guard(lock_);
        const std::string &name = group.getGroupName();
        if (job_.empty() || name.empty())
            return nullptr;
        std::shared_ptr<Group> &known = known_[{name, backend.is_gloo()}];
        if (!known) {
            const bool is_world = group.getGroupDesc() == "default_pg";
            known = std::make_shared<Group>((is_world ? "world" : name) + "@" + job_, backend);
        }
        return known;
    }

private:
    std::mutex lock_;
    std::string job_;
    std::map<std::pair<std::string, bool>, std::shared_ptr<Group>> known_;
};

} // namespace opscope_torch
