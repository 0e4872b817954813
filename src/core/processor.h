/* The instruction sets for which the CPU's hottest loops are compiled. A build runs on any processor of its
 * architecture, and picks among them at run time. */
#ifndef VXC_CORE_PROCESSOR_H
#define VXC_CORE_PROCESSOR_H

/* Each includes those before it. */
typedef enum vxc_isa { VXC_ISA_BASE, VXC_ISA_AVX2, VXC_ISA_AVX512, VXC_ISA_COUNT } vxc_isa;

/* These mark a function that only a processor with the set may call. */
#ifdef __x86_64__
#define VXC_FOR_AVX2 __attribute__((target("avx2,fma,bmi,bmi2,popcnt")))
#define VXC_FOR_AVX512 __attribute__((target("avx512f,avx2,fma,bmi,bmi2,popcnt")))
#else
#define VXC_FOR_AVX2
#define VXC_FOR_AVX512
#endif

static inline vxc_isa vxc_best_isa(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt"))
        return __builtin_cpu_supports("avx512f") ? VXC_ISA_AVX512 : VXC_ISA_AVX2;
#endif
    return VXC_ISA_BASE;
}

#endif
