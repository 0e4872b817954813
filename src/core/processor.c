#include "core/processor.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static vxc_isa detect_isa(void) {
#ifdef __x86_64__
    /* Older compilers' __builtin_cpu_supports() does not know F16C. */
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("popcnt"))
        return __builtin_cpu_supports("avx512f") ? VXC_ISA_AVX512 : VXC_ISA_AVX2;
#endif
    return VXC_ISA_BASE;
}

vxc_isa vxc_best_isa(void) {
    static _Atomic vxc_isa known = VXC_ISA_COUNT;
    vxc_isa isa = atomic_load_explicit(&known, memory_order_relaxed);
    if (isa == VXC_ISA_COUNT) {
        isa = detect_isa();
        atomic_store_explicit(&known, isa, memory_order_relaxed);
    }
    return isa;
}
