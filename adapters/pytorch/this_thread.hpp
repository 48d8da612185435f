// What the calling thread is in the middle of.
#pragma once

namespace opscope_torch
{

struct ThisThread {
    const char *operator_name;
};

inline thread_local ThisThread this_thread;

// The innermost open operator that is more than an allocation, or null. Copy it to keep it.
inline const char *current_operator_name() noexcept
{
    return this_thread.operator_name;
}

} // namespace opscope_torch
