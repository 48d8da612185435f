// The ranges that stand for operators that the user wrote. torch marks them in no way, so
// opscope_adapters/torch_custom.py declares their names.
#pragma once

#include <opscope/opscope.h>

#include <array>
#include <atomic>
#include <string>
#include <string_view>

namespace opscope_torch
{

struct CustomOperator {
    std::string range; // torch's name for it
    std::string name;
    opscope_pass pass;
    bool is_layered; // one call may be several ranges, each inside the last
    const CustomOperator *next;
};

// It only grows, and has no lock that a fork could leave held.
class CustomOperators
{
public:
    // Changes whenever an operator is added.
    unsigned count() const { return count_.load(std::memory_order_acquire); }

    const CustomOperator *find(std::string_view range)
    {
        const CustomOperator *known = count() ? bucket(range).load() : nullptr;
        while (known && known->range != range)
            known = known->next;
        return known;
    }

    void add(const char *range, const char *name, opscope_pass pass, bool is_layered)
    {
        constexpr unsigned limit = 1 << 14; // a program may make classes without end
        if (count() >= limit || find(range))
            return;
        Bucket &first = bucket(range);
        auto *added = new CustomOperator{range, name, pass, is_layered, first.load()};
        while (!first.compare_exchange_weak(added->next, added)) {
        }
        count_++;
    }

private:
    using Bucket = std::atomic<const CustomOperator *>;

    Bucket &bucket(std::string_view range)
    {
        return buckets_[std::hash<std::string_view>()(range) % buckets_.size()];
    }

    std::array<Bucket, 512> buckets_{};
    std::atomic<unsigned> count_{};
};

inline CustomOperators custom_operators;

} // namespace opscope_torch
