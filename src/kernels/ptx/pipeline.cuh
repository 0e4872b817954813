// Rings of shared-memory buffers between warps, and the barriers that guard them.
#pragma once

#include "kernels/ptx/instructions.cuh"

namespace vxc {

// Writers wait for `empty` and arrive at `full`; readers do the opposite.
struct Slot {
    Barrier full, empty;
};

// For a value that a whole warp shares. The compiler then keeps it and what follows from it in uniform
// registers, and does not work a shared address out anew, from a slow special register, in every turn of a
// loop.
template <class T> __device__ __forceinline__ T uniform(T value) { return __shfl_sync(~0u, value, 0); }

template <class T> __device__ __forceinline__ T &kept(T &shared) {
    return *static_cast<T *>(__cvta_shared_to_generic(uniform(shared_address(&shared))));
}

// One warp's place in a ring: the slot, and the parity of its barriers' phase.
struct PipelineState {
    uint32_t index = 0, phase = 0;

    __device__ void await_full(Slot &slot) const { slot.full.wait(phase); }
    __device__ void await_empty(Slot &slot) const {
        slot.empty.wait(phase ^ 1);
    } // at once the first time round

    __device__ void advance(uint32_t length) {
        if (++index == length) index = 0, phase ^= 1;
    }
};

} // namespace vxc
