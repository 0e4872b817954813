/* The instruction sets for which the CPU's hottest loops are compiled. A build runs on any processor of its
 * architecture, and picks among them at run time. */
#ifndef VXC_CORE_PROCESSOR_H
#define VXC_CORE_PROCESSOR_H

/* Each includes those before it. */
typedef enum vxc_isa { VXC_ISA_BASE, VXC_ISA_AVX2, VXC_ISA_AVX512, VXC_ISA_COUNT } vxc_isa;

/* These mark a function that only a processor with the set may call. */
#ifdef __x86_64__
#define VXC_FOR_AVX2 __attribute__((target("avx2,f16c,fma,bmi,bmi2,popcnt")))
#define VXC_FOR_AVX512 __attribute__((target("avx512f,avx2,f16c,fma,bmi,bmi2,popcnt")))
#else
#define VXC_FOR_AVX2
#define VXC_FOR_AVX512
#endif

vxc_isa vxc_best_isa(void);

#endif
