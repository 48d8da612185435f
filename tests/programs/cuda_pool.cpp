// Feeds DevicePool what torch's allocator would, from lines on stdin, and prints its calls to the
// recorder in place of recording them.
#include <cstdint>
#include <iostream>
#include <string>

#include "../../adapters/pytorch/cuda/device_pool.hpp"

void opscope_allocated(opscope_name /*memory*/, const void *address, size_t requested,
                       size_t actual, bool from_pool, opscope_name /*label*/)
{
    std::cout << (from_pool ? "reused " : "new ") << reinterpret_cast<uintptr_t>(address) << ' '
              << requested << ' ' << actual << '\n';
}

void opscope_freed(opscope_name /*memory*/, const void *address, bool to_pool)
{
    std::cout << (to_pool ? "pooled " : "gone ") << reinterpret_cast<uintptr_t>(address) << '\n';
}

int main()
{
    opscope_torch::DevicePool pool(1);
    std::string action;
    uintptr_t start = 0;
    size_t size = 0;
    while (std::cin >> action >> start >> size) {
        if (action == "segment")
            pool.segment_allocated(start, size);
        else if (action == "map")
            pool.pages_mapped(start, size);
        else if (action == "release")
            pool.released(start, size);
        else if (action == "alloc")
            pool.allocated(start, size, {}, 0);
        else if (action == "free")
            pool.free_requested(start);
        else if (action == "complete")
            pool.free_completed(start);
        else
            return 1;
    }
}
