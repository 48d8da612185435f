// One collective's or message's span, as docs/collectives.md specifies it.
#pragma once

#include <opscope/adapter.h>

#include <atomic>
#include <memory>
#include <optional>

#include "arguments.hpp"
#include "group.hpp"

namespace opscope_torch
{

struct Names {
    opscope_name kind = opscope_intern("", "collective");
    opscope_name group = opscope_intern("", "group");
    opscope_name ranks = opscope_intern("", "group_ranks");
    opscope_name sequence = opscope_intern("", "sequence");
    opscope_name bytes = opscope_intern("", "bytes");
    opscope_name peer = opscope_intern("", "peer");
    opscope_name tag = opscope_intern("", "tag");
    opscope_name failed = opscope_intern("", "failed");
    opscope_name pool = opscope_intern_stream("gloo", OPSCOPE_ANY_ORDER);
    opscope_name work_wait = opscope_intern("distributed", "Work.wait");
    opscope_name backward_wait = opscope_intern("distributed", "DDP.finalize_backward");
};

inline const Names &names()
{
    static const Names interned;
    return interned;
}

class Collective
{
public:
    Collective(opscope_name name, bool is_job, std::shared_ptr<Group> group,
               const Arguments &arguments, std::optional<int64_t> sequence)
        : group_(std::move(group)), tag_(arguments.tag),
          job_(is_job ? opscope_job_submit(name, names().pool, nullptr, 0) : opscope_job{}),
          span_(is_job ? opscope_job_begin(job_) : opscope_begin(name))
    {
        opscope_arg_string(span_, names().group, group_->name().c_str());
        if (!group_->ranks().empty())
            opscope_arg_string(span_, names().ranks, group_->ranks().c_str());
        put(names().sequence, sequence);
        put(names().bytes, arguments.bytes());
        put(names().tag, tag_);
        if (arguments.peer)
            put(names().peer, group_->rank_in_job(*arguments.peer));
    }

    Collective(const Collective &) = delete;
    Collective &operator=(const Collective &) = delete;
    ~Collective() { finish(false); }

    const opscope_job &job() const { return job_; }
    bool is_recorded() const { return span_.opaque[0] != 0; }

    // From now on it is matched with those of other ranks.
    void set_kind(const char *kind) const { opscope_arg_string(span_, names().kind, kind); }

    void set_sender(int64_t sender)
    {
        if (is_over_ || !tag_)
            return;
        put(names().peer, group_->rank_in_job(sender));
        put(names().sequence, group_->count_message(false, sender, *tag_));
    }

    // By whichever thread learns of it first.
    void finish(bool has_failed) noexcept
    {
        if (is_over_.exchange(true))
            return;
        if (has_failed)
            opscope_arg_bool(span_, names().failed, true);
        opscope_end(span_);
    }

private:
    void put(opscope_name key, std::optional<int64_t> value) const
    {
        if (value)
            opscope_arg_int(span_, key, *value);
    }

    std::shared_ptr<Group> group_;
    std::optional<int64_t> tag_;
    opscope_job job_;
    opscope_span span_;
    std::atomic<bool> is_over_{false};
};

} // namespace opscope_torch
