// Named wrappers of sm_90a's warpgroup matrix and bulk copy instructions.
#pragma once

#include "kernels/ptx/pipeline.cuh"

namespace vxc {

// Descriptors count shared addresses and distances in units of 16 bytes.
__device__ __forceinline__ uint32_t in_vec16s(uint32_t bytes) { return (bytes & 0x3FFFF) >> 4; }

__device__ __forceinline__ uint64_t descriptor(uint32_t address, uint32_t leading, uint32_t group,
                                               uint32_t swizzle) {
    return uint64_t{group | swizzle << 30} << 32 | (address + (leading << 16));
}

// Rows of 128 bytes in the 128-byte swizzle, in adjacent groups of 8. A transposed operand's rows go on in
// further panels, `panel` apart.
__device__ __forceinline__ uint64_t swizzled_rows(uint32_t address, uint32_t panel = 1) {
    return descriptor(address, panel, in_vec16s(1024), 1);
}

// Rows stored as planes of 16 bytes a row, `plane` apart, with no swizzle. Of a plane's groups of 8
// rows, every `every`-th counts.
__device__ __forceinline__ uint64_t planar_rows(uint32_t address, uint32_t plane, uint32_t every = 1) {
    return descriptor(address, plane, in_vec16s(128) * every, 0);
}

// Arrives, and holds the phase open until bulk copies have delivered `bytes`.
__device__ __forceinline__ void arrive_expecting(Barrier &barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
                 "r"(bytes)
                 : "memory");
}

__device__ __forceinline__ void copy_bulk(uint32_t to, const void *from, int bytes, Barrier &barrier) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
        "l"(from), "r"(bytes), "r"(shared_address(&barrier))
        : "memory");
}

// Orders the shared-memory writes that this thread has seen before later wgmmas and bulk copies.
__device__ __forceinline__ void publish_to_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commit_wgmmas() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int InFlight> __device__ __forceinline__ void await_wgmmas() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(InFlight) : "memory");
}

// Keeps the compiler from reading `sums` before the wait that precedes this call.
template <int Count> __device__ __forceinline__ void pin(float (&sums)[Count]) {
#pragma unroll
    for (float &sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

// Keeps it from computing an operand after begin_wgmmas().
__device__ __forceinline__ void pin(uint32_t (&fragment)[4]) {
#pragma unroll
    for (uint32_t &word : fragment) asm volatile("" : "+r"(word)::"memory");
}

// Inline assembly needs its operands spelled out. The descriptors are %0 and %1, so each list extends the
// last.
// clang-format off
#define VXC_NAMES_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define VXC_NAMES_64 VXC_NAMES_32 ",%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33"
#define VXC_NAMES_96 VXC_NAMES_64 ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define VXC_NAMES_128 VXC_NAMES_96 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define VXC_NAMES_192 VXC_NAMES_128 ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81" \
                                    ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"
#define VXC_NAMES_256 VXC_NAMES_192 ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113" \
                                    ",%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define VXC_FOUR(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define VXC_SIXTEEN(i) VXC_FOUR(i), VXC_FOUR((i) + 4), VXC_FOUR((i) + 8), VXC_FOUR((i) + 12)
#define VXC_SUMS_32 VXC_SIXTEEN(0)
#define VXC_SUMS_64 VXC_SUMS_32, VXC_SIXTEEN(16)
#define VXC_SUMS_96 VXC_SUMS_64, VXC_SIXTEEN(32)
#define VXC_SUMS_128 VXC_SUMS_96, VXC_SIXTEEN(48)
#define VXC_SUMS_192 VXC_SUMS_128, VXC_SIXTEEN(64), VXC_SIXTEEN(80)
#define VXC_SUMS_256 VXC_SUMS_192, VXC_SIXTEEN(96), VXC_SIXTEEN(112)
// clang-format on

#define VXC_WGMMA_ASM(width, depth_and_types, transposes)                                                    \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #width depth_and_types " {" VXC_NAMES_##width           \
                 "}, %0, %1, 1, 1, 1" transposes ";"                                                         \
                 : "+l"(a), "+l"(b), VXC_SUMS_##width)

// sums (64 x width) += a (64 rows of 32 bytes) * b (width columns of 32 bytes). VXC_F32 stands for tf32.
// 16-bit operands may both be stored transposed.
#define VXC_DEFINE_WGMMA(width)                                                                              \
    template <vxc_dtype Type, bool Transposed = false>                                                       \
    __device__ __forceinline__ void wgmma(float(&sums)[(width) / 2], uint64_t a, uint64_t b) {               \
        if constexpr (Type == VXC_F16) VXC_WGMMA_16(width, "k16.f32.f16.f16");                               \
        if constexpr (Type == VXC_BF16) VXC_WGMMA_16(width, "k16.f32.bf16.bf16");                            \
        if constexpr (Type == VXC_F32) VXC_WGMMA_ASM(width, "k8.f32.tf32.tf32", "");                         \
    }
#define VXC_WGMMA_16(width, depth_and_types)                                                                 \
    do {                                                                                                     \
        if constexpr (Transposed) VXC_WGMMA_ASM(width, depth_and_types, ", 1, 1");                           \
        if constexpr (!Transposed) VXC_WGMMA_ASM(width, depth_and_types, ", 0, 0");                          \
    } while (0)

// The same with `a` in registers, as mma() takes it, for tf32 and bf16. Unless it `adds`, the sums start from
// 0. `fragment` names the four operands that follow the sums.
#define VXC_DEFINE_WGMMA_FROM_REGISTERS(width, fragment)                                                     \
    template <vxc_dtype Type>                                                                                \
    __device__ __forceinline__ void wgmma(float(&sums)[(width) / 2], const uint32_t(&a)[4], uint64_t b,      \
                                          int adds) {                                                        \
        if constexpr (Type == VXC_BF16) VXC_REGISTER_ASM(width, "k16.f32.bf16.bf16", fragment, ", 0");       \
        if constexpr (Type == VXC_F32) VXC_REGISTER_ASM(width, "k8.f32.tf32.tf32", fragment, "");            \
    }
#define VXC_REGISTER_ASM(width, depth_and_types, fragment, transposes)                                       \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %0, 0; "                                              \
                 "wgmma.mma_async.sync.aligned.m64n" #width depth_and_types " {" VXC_NAMES_##width           \
                 "}, {" fragment "}, %1, adds, 1, 1" transposes "; }"                                        \
                 : "+r"(adds), "+l"(b), VXC_SUMS_##width                                                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))

VXC_DEFINE_WGMMA_FROM_REGISTERS(32, "%18,%19,%20,%21")
VXC_DEFINE_WGMMA_FROM_REGISTERS(64, "%34,%35,%36,%37")
VXC_DEFINE_WGMMA_FROM_REGISTERS(96, "%50,%51,%52,%53")
VXC_DEFINE_WGMMA_FROM_REGISTERS(128, "%66,%67,%68,%69")

VXC_DEFINE_WGMMA(32)
VXC_DEFINE_WGMMA(64)
VXC_DEFINE_WGMMA(96)
VXC_DEFINE_WGMMA(128)
VXC_DEFINE_WGMMA(192)
VXC_DEFINE_WGMMA(256)

} // namespace vxc
