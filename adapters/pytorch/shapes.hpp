// An operator's inputs as two lines of text, with an item for each input as in torch.profiler:
//     [[64, 400], [120, 400], []]        [Float, Float, -]
#pragma once

#include <ATen/core/ivalue.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <cstring>

namespace opscope_torch
{

// Text on the stack that ends in "..." when it is too long for the recorder. A piece is written
// first and checked afterwards, for which there is room to spare past the limit.
class BoundedText
{
public:
    template <size_t Size> void add_literal(const char (&text)[Size])
    {
        static_assert(Size <= longest_piece);
        const size_t size = size_;
        std::memcpy(&bytes_[size], text, Size);
        end_piece(size + Size - 1);
    }

    // For a few letters, a loop is quicker than strlen() and memcpy().
    void add_word(const char *word)
    {
        size_t size = size_;
        for (const size_t end = size + longest_piece; *word && size < end; word++)
            bytes_[size++] = *word;
        end_piece(size);
    }

    void add_number(int64_t number)
    {
        char *start = &bytes_[size_];
        end_piece(std::to_chars(start, start + longest_piece, number).ptr - bytes_.data());
    }

    void finish()
    {
        if (size_ < limit) {
            bytes_[size_] = '\0';
            return;
        }
        while (std::isalnum(bytes_[size_ - 1])) // half a number would be another number
            size_--;
        std::memcpy(&bytes_[size_], "...", sizeof "...");
    }

    const char *c_str() const { return bytes_.data(); }

private:
    void end_piece(size_t size) { size_ = std::min(size, limit); }

    static constexpr size_t limit = 2048 - sizeof "...";
    static constexpr size_t longest_piece = 32;

    std::array<char, limit + longest_piece> bytes_;
    size_t size_ = 0;
};

class Shapes
{
public:
    explicit Shapes(c10::ArrayRef<const c10::IValue> inputs)
    {
        add_list(inputs);
        sizes_.finish();
        dtypes_.finish();
    }

    bool has_tensor() const { return has_tensor_; }
    const char *sizes() const { return sizes_.c_str(); }
    const char *dtypes() const { return dtypes_.c_str(); }

private:
    template <size_t Size> void add_to_both(const char (&text)[Size])
    {
        sizes_.add_literal(text);
        dtypes_.add_literal(text);
    }

    template <typename Values> void add_list(const Values &values)
    {
        add_to_both("[");
        for (size_t i = 0; i < values.size(); i++) {
            if (i > 0)
                add_to_both(", ");
            add_value(values[i]);
        }
        add_to_both("]");
    }

    void add_value(const c10::IValue &value)
    {
        if (value.isTensor() && value.toTensor().defined()) {
            add_tensor(value.toTensor());
        } else if (value.isTensorList()) {
            add_list(value.toListRef());
        } else {
            sizes_.add_literal("[]");
            dtypes_.add_literal("-");
        }
    }

    void add_tensor(const at::Tensor &tensor)
    {
        has_tensor_ = true;
        dtypes_.add_word(c10::toString(tensor.scalar_type()));
        const c10::TensorImpl &impl = *tensor.unsafeGetTensorImpl();
        if (tensor.is_nested() || impl.has_symbolic_sizes_strides()) {
            sizes_.add_literal("null");
            return;
        }
        // Not sizes(), which for a Python subclass may run the program's code.
        const c10::IntArrayRef sizes = impl.sizes_default();
        sizes_.add_literal("[");
        for (size_t i = 0; i < sizes.size(); i++) {
            if (i > 0)
                sizes_.add_literal(", ");
            sizes_.add_number(sizes[i]);
        }
        sizes_.add_literal("]");
    }

    BoundedText sizes_, dtypes_;
    bool has_tensor_ = false;
};

} // namespace opscope_torch
