// An operator's inputs as two lines of text, with an item for each input as in torch.profiler:
//     [[64, 400], [120, 400], []]        [Float, Float, -]
//
// This runs for every operator, where mispredicted branches cost most. So text is copied in pieces
// of a fixed size, from tables, and the length is bounded afterwards.
#pragma once

#include <ATen/core/ivalue.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace opscope_torch
{

template <size_t Capacity> struct Piece {
    Piece() = default;
    explicit Piece(std::string_view text) noexcept : size(text.copy(bytes.data(), Capacity)) {}

    std::array<char, Capacity> bytes{};
    uint8_t size = 0;
};

inline Piece<23> decimal(int64_t number) noexcept
{
    Piece<23> piece;
    char *start = piece.bytes.data();
    piece.size = std::to_chars(start, start + piece.bytes.size(), number).ptr - start;
    return piece;
}

struct Spellings {
    Spellings() noexcept
    {
        for (size_t i = 0; i < numbers.size(); i++) {
            const auto digits = decimal(static_cast<int64_t>(i));
            numbers[i] = Piece<3>({digits.bytes.data(), digits.size});
        }
        for (size_t i = 0; i < dtypes.size(); i++)
            dtypes[i] = Piece<31>(c10::toString(static_cast<c10::ScalarType>(i)));
    }

    std::array<Piece<3>, 1000> numbers;
    std::array<Piece<31>, static_cast<size_t>(c10::ScalarType::NumOptions)> dtypes;
};

inline const Spellings spellings;

// Writes text that ends in "..." when it is too long for the recorder.
class BoundedWriter
{
    static constexpr size_t limit = 2048 - sizeof "...";
    static constexpr size_t longest_piece = 32;

public:
    using Buffer = std::array<char, limit + longest_piece>;

    explicit BoundedWriter(Buffer &buffer) : bytes_(buffer.data()) {}

    template <size_t Size> void add(const char (&text)[Size]) { put<Size - 1>(text, Size - 1); }

    template <size_t Capacity> void add(const Piece<Capacity> &piece)
    {
        put<sizeof piece>(&piece, piece.size);
    }

    void add_number(int64_t number)
    {
        if (static_cast<uint64_t>(number) < spellings.numbers.size())
            add(spellings.numbers[number]);
        else
            add(decimal(number));
    }

    void start_item(size_t index) { put<2>(", ", index > 0 ? 2 : 0); }

    void finish()
    {
        if (size_ == limit) {
            while (std::isalnum(bytes_[size_ - 1])) // half a number would be another number
                size_--;
            std::memcpy(bytes_ + size_, "...", 3);
            size_ += 3;
        }
        bytes_[size_] = '\0';
    }

private:
    template <size_t Copied> void put(const void *text, size_t kept)
    {
        static_assert(Copied <= longest_piece);
        std::memcpy(bytes_ + size_, text, Copied);
        size_ = std::min(size_ + kept, limit);
    }

    char *bytes_;
    size_t size_ = 0;
};

// isTensorList() is a call into torch, which most inputs can be spared.
inline bool is_tensor_list(const c10::IValue &value)
{
    if (!value.isList())
        return false;
    const c10::ArrayRef<c10::IValue> items = value.toListRef();
    return (items.empty() || items.front().isTensor()) && value.isTensorList();
}

class Shapes
{
public:
    // Flattened, so that the writers stay in registers.
    __attribute__((flatten)) explicit Shapes(c10::ArrayRef<const c10::IValue> inputs)
    {
        Lines lines{BoundedWriter(sizes_), BoundedWriter(dtypes_)};
        lines.add_list(inputs, [&](const c10::IValue &input) {
            if (is_tensor_list(input))
                lines.add_list(input.toListRef(), [&](const auto &item) { lines.add(item); });
            else
                lines.add(input);
        });
        lines.sizes.finish();
        lines.dtypes.finish();
    }

    const char *sizes() const { return sizes_.data(); }
    const char *dtypes() const { return dtypes_.data(); }

private:
    struct Lines {
        template <typename Values, typename Add> void add_list(const Values &values, Add add_item)
        {
            sizes.add("[");
            dtypes.add("[");
            for (size_t i = 0; i < values.size(); i++) {
                sizes.start_item(i);
                dtypes.start_item(i);
                add_item(values[i]);
            }
            sizes.add("]");
            dtypes.add("]");
        }

        void add(const c10::IValue &value)
        {
            if (value.isTensor() && value.toTensor().defined()) {
                add_tensor(value.toTensor());
            } else {
                sizes.add("[]");
                dtypes.add("-");
            }
        }

        void add_tensor(const at::Tensor &tensor)
        {
            dtypes.add(spellings.dtypes[static_cast<size_t>(tensor.scalar_type())]);
            const c10::TensorImpl &impl = *tensor.unsafeGetTensorImpl();
            if (tensor.is_nested() || impl.has_symbolic_sizes_strides()) {
                sizes.add("null");
                return;
            }
            // Not sizes(), which for a Python subclass may run the program's code.
            const c10::IntArrayRef extents = impl.sizes_default();
            sizes.add("[");
            for (size_t i = 0; i < extents.size(); i++) {
                sizes.start_item(i);
                sizes.add_number(extents[i]);
            }
            sizes.add("]");
        }

        BoundedWriter sizes, dtypes;
    };

    BoundedWriter::Buffer sizes_, dtypes_;
};

} // namespace opscope_torch
