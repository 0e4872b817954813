# Enables CUDA, and derives from VOXCONV_CUDA_ARCHS:
#   VOXCONV_GENCODE     nvcc's flags for an ordinary .cu file
#   VOXCONV_ARCH_NAMES  the same as text, for messages
#   VOXCONV_WGMMA       whether the *_sm90a.cu files are built

# CMake's own setting covers a whole target, and ours differs by file.
set(CMAKE_CUDA_ARCHITECTURES OFF)
# CUDA::cudart_static is linked by name, so that C targets get it the same way.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

if(SKBUILD)
    set(cpu_only "set VOXCONV_CUDA=OFF in the environment to build for the CPU only")
else()
    set(cpu_only "pass -DVOXCONV_CUDA=OFF to build for the CPU only")
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    find_program(VOXCONV_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
                 PATHS /usr/local/cuda PATH_SUFFIXES bin)
    mark_as_advanced(VOXCONV_NVCC)
    if(NOT VOXCONV_NVCC)
        message(FATAL_ERROR "No CUDA toolkit found. Put nvcc (CUDA 12 or later) on the PATH or set CUDA_HOME, "
                            "or ${cpu_only}.")
    endif()
    set(CMAKE_CUDA_COMPILER "${VOXCONV_NVCC}" CACHE FILEPATH "The CUDA compiler" FORCE)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
    message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_CUDA_COMPILER_VERSION}, and voxconv needs 12 or "
                        "later. Install a newer toolkit, or ${cpu_only}.")
endif()
find_package(CUDAToolkit REQUIRED)

if(NOT VOXCONV_CUDA_ARCHS)
    message(FATAL_ERROR "VOXCONV_CUDA_ARCHS is empty. Give a list such as \"80;90a\".")
endif()
set(VOXCONV_GENCODE "")
set(VOXCONV_ARCH_NAMES "")
set(newest_arch 0)
foreach(arch IN LISTS VOXCONV_CUDA_ARCHS)
    if(NOT arch MATCHES "^([0-9]+)[af]?$" OR CMAKE_MATCH_1 LESS 80)
        message(FATAL_ERROR "VOXCONV_CUDA_ARCHS holds \"${arch}\". Give 80 or later, as in \"80;86;89;90a\".")
    endif()
    if(CMAKE_MATCH_1 GREATER newest_arch)
        set(newest_arch ${CMAKE_MATCH_1})
    endif()
    list(APPEND VOXCONV_GENCODE "-gencode=arch=compute_${arch},code=sm_${arch}")
    list(APPEND VOXCONV_ARCH_NAMES "sm_${arch}")
endforeach()
if(VOXCONV_CUDA_PTX)
    # Without the suffix: PTX for 90a would load on no later GPU.
    list(APPEND VOXCONV_GENCODE "-gencode=arch=compute_${newest_arch},code=compute_${newest_arch}")
    list(APPEND VOXCONV_ARCH_NAMES "compute_${newest_arch}")
endif()
list(JOIN VOXCONV_ARCH_NAMES " " VOXCONV_ARCH_NAMES)

set(VOXCONV_WGMMA OFF)
if("90a" IN_LIST VOXCONV_CUDA_ARCHS)
    set(VOXCONV_WGMMA ON)
endif()
message(STATUS "voxconv: GPU code for ${VOXCONV_ARCH_NAMES}")
