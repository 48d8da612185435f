// An operator's inputs as two lines of text, with an item for each input as in torch.profiler:
//     [[64, 400], [120, 400], []]        [Float, Float, -]
#pragma once

#include <ATen/core/ivalue.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace opscope_torch
{

// Text on the stack that ends in "..." when it is too long for the recorder.
class BoundedText
{
public:
    BoundedText() { bytes_[0] = '\0'; }

    void add(std::string_view text)
    {
        if (full_)
            return;
        full_ = size_ + text.size() + ellipsis.size() >= bytes_.size();
        if (full_)
            text = ellipsis;
        std::memcpy(&bytes_[size_], text.data(), text.size());
        size_ += text.size();
        bytes_[size_] = '\0';
    }

    void add(int64_t number)
    {
        std::array<char, 20> digits;
        const char *end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
        add(std::string_view(digits.data(), end - digits.data()));
    }

    const char *c_str() const { return bytes_.data(); }

private:
    static constexpr std::string_view ellipsis = "...";

    std::array<char, 2048> bytes_;
    size_t size_ = 0;
    bool full_ = false;
};

class Shapes
{
public:
    explicit Shapes(c10::ArrayRef<const c10::IValue> inputs) { add_list(inputs); }

    bool has_tensor() const { return has_tensor_; }
    const char *sizes() const { return sizes_.c_str(); }
    const char *dtypes() const { return dtypes_.c_str(); }

private:
    void add_to_both(std::string_view text)
    {
        sizes_.add(text);
        dtypes_.add(text);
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
            sizes_.add("[]");
            dtypes_.add("-");
        }
    }

    void add_tensor(const at::Tensor &tensor)
    {
        has_tensor_ = true;
        dtypes_.add(c10::toString(tensor.scalar_type()));
        const c10::TensorImpl &impl = *tensor.unsafeGetTensorImpl();
        if (tensor.is_nested() || impl.has_symbolic_sizes_strides()) {
            sizes_.add("null");
            return;
        }
        // Not sizes(), which for a Python subclass may run the program's code.
        const c10::IntArrayRef sizes = impl.sizes_default();
        sizes_.add("[");
        for (size_t i = 0; i < sizes.size(); i++) {
            if (i > 0)
                sizes_.add(", ");
            sizes_.add(sizes[i]);
        }
        sizes_.add("]");
    }

    BoundedText sizes_, dtypes_;
    bool has_tensor_ = false;
};

} // namespace opscope_torch
