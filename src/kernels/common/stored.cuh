// A vector of a kernel whose type is a template parameter.
#pragma once

#include <type_traits>

#include "kernels/common/vector.h"

namespace vxc {

// VXC_VECTOR_WIDTH channels of a row as they are stored.
template <vxc_dtype Type, class Sum> struct alignas(16) Stored {
    static constexpr bool narrow = Type == VXC_F16 || Type == VXC_BF16;
    using Element = std::conditional_t<narrow, uint16_t, Sum>;
    std::conditional_t<narrow, uint32_t[VXC_VECTOR_WIDTH / 2], Sum[VXC_VECTOR_WIDTH]> words;

    static __device__ Sum widened(Element x) {
        if constexpr (narrow)
            return vxc_widen_half(x, Type == VXC_BF16);
        else
            return x;
    }
    __device__ Element operator[](int lane) const {
        if constexpr (narrow)
            return Element(words[lane / 2] >> lane % 2 * 16);
        else
            return words[lane];
    }
    __device__ void set_pair(int lane, Sum first, Sum second) {
        if constexpr (narrow)
            words[lane / 2] = vxc_narrow_pair(first, second, Type == VXC_BF16);
        else
            words[lane] = first, words[lane + 1] = second;
    }
};

} // namespace vxc
