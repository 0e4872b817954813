// Rings of shared-memory buffers between warps, and the barriers that guard them.
#pragma once

#include "kernels/ptx/sm80.cuh"

namespace vxc {

struct Barrier {
    uint64_t word;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                     : "memory");
    }

    // Every lane of a warp arrives. On an H100 that is as quick as one lane after __syncwarp(), an order that
    // racecheck cannot follow.
    __device__ void arrive() {
        asm volatile(
            "{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(this))
            : "memory");
    }

    // Arrives once this thread's asynchronous copies have landed.
    __device__ void arrive_after_copies() {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(this))
                     : "memory");
    }

    // Waits for the end of the phase with this parity.
    __device__ void wait(uint32_t parity) {
#if __CUDA_ARCH__ >= 900
#define VXC_POLL "try_wait"
#else
#define VXC_POLL "test_wait"
#endif
        asm volatile("{ .reg .pred done; again: mbarrier." VXC_POLL
                     ".parity.shared.b64 done, [%0], %1; @!done bra again; }" ::"r"(shared_address(this)),
                     "r"(parity)
                     : "memory");
#undef VXC_POLL
    }
};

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
