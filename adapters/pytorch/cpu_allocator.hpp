// Follows torch's CPU allocator.
#pragma once

namespace opscope_torch
{

inline void follow_cpu_allocator(unsigned /*wants*/) noexcept {}

} // namespace opscope_torch
