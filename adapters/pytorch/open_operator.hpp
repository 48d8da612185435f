// What torch holds for us between an operator's start and its end.
#pragma once

#include <ATen/record_function.h>
#include <opscope/opscope.h>

#include <cstddef>
#include <new>

#include "this_thread.hpp"

namespace opscope_torch
{

// torch owns this and deletes it, so it cannot live on a stack of ours. Its memory is recycled
// instead: a thread allocates only when it nests deeper than it has before.
class OpenOperator final : public at::ObserverContext
{
public:
    opscope_span span{};
    Region *region = nullptr;         // one that ends with it
    ThisThread *labelled = nullptr;   // the thread whose operator_name it has set
    const char *outer_name = nullptr; // ... and what that was
    bool offers_arrow = false;

    static void *operator new(std::size_t size)
    {
        Pool &mine = pool;
        Block *block = mine.free;
        if (!block) {
            static thread_local const PoolReleaser releaser;
            block = static_cast<Block *>(::operator new(size));
        } else {
            mine.free = block->next;
        }
        mine.lent++;
        return block;
    }

    static void operator delete(void *memory) noexcept
    {
        Pool &mine = pool;
        // A thread that ends other threads' ranges keeps no more blocks than it has lent.
        if (mine.lent == 0 || mine.closed) {
            ::operator delete(memory);
            return;
        }
        mine.lent--;
        mine.free = ::new (memory) Block{mine.free};
    }

private:
    struct Block {
        Block *next;
    };

    // It has no destructor, as operators still run in a thread's other destructors.
    struct Pool {
        Block *free;
        std::size_t lent;
        bool closed;
    };

    struct PoolReleaser {
        ~PoolReleaser()
        {
            pool.closed = true;
            while (Block *block = pool.free) {
                pool.free = block->next;
                ::operator delete(block);
            }
        }
    };

    static inline thread_local Pool pool;
};

} // namespace opscope_torch
