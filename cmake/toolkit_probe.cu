// What Toolkit.cmake compiles to see that nvcc, its host compiler and its headers work together.
#include <cuda_bf16.h>

#include <cmath>
#include <memory>

#if !__has_include(<cub/version.cuh>)
#error "the toolkit lacks CUB (conda-forge: cuda-cccl)"
#endif

// A header of another toolkit would have the library load the wrong cuBLAS.
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif
#if CUBLAS_VER_MAJOR != __CUDACC_VER_MAJOR__
#error "the toolkit lacks the cuBLAS headers of its version (conda-forge: libcublas-dev)"
#endif
