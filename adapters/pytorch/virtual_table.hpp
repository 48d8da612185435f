// Overrides virtual methods of one object that already exists, and whose class is private to its
// library. It relies on the Itanium C++ ABI, which every compiler on Linux follows.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace opscope_torch
{

// A pointer to a virtual method starts with its offset in bytes, plus 1 on x86-64.
template <typename Method> size_t slot_of(Method method)
{
    uintptr_t offset = 0;
    std::memcpy(&offset, &method, sizeof offset);
    return offset / sizeof(uintptr_t);
}

// The object's class must derive from Interface alone, and add no virtual method. The object keeps
// its address, its type and its other methods. This must outlive it.
template <typename Interface> class VirtualTable
{
public:
    // False if the table is too long, and then nothing else may be called.
    bool copy_from(const Interface *object)
    {
        const size_t count = prefix + slot_of(&Extended::past_the_end);
        if (count > entries_.size())
            return false;
        const auto *methods = *reinterpret_cast<const uintptr_t *const *>(object);
        std::memcpy(entries_.data(), methods - prefix, count * sizeof(uintptr_t));
        return true;
    }

    // `function` takes the object and then the method's parameters. Returns the one it replaces.
    template <typename Method, typename Function>
    Function *replace(Method method, Function *function)
    {
        uintptr_t &entry = entries_[prefix + slot_of(method)];
        auto *replaced = reinterpret_cast<Function *>(entry);
        entry = reinterpret_cast<uintptr_t>(function);
        return replaced;
    }

    // One store, so a thread that is using the object meets the old table or the new.
    void give_to(Interface *object) const
    {
        __atomic_store_n(reinterpret_cast<const uintptr_t **>(object), &entries_[prefix],
                         __ATOMIC_RELEASE);
    }

private:
    struct Extended : Interface {
        virtual void past_the_end() = 0;
    };

    static constexpr size_t prefix = 2; // before the methods: the offset to the top, and the type

    std::array<uintptr_t, 32> entries_{};
};

} // namespace opscope_torch
