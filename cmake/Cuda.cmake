# Enables CUDA, and derives from VOXCONV_CUDA_ARCHS:
#   VOXCONV_GENCODE     nvcc's flags for an ordinary .cu file
#   VOXCONV_ARCH_NAMES  the same as text, for messages
#   VOXCONV_WGMMA       whether the *_sm90a.cu files are built

if(PROJECT_IS_TOP_LEVEL AND CMAKE_CUDA_ARCHITECTURES AND NOT CMAKE_CUDA_ARCHITECTURES STREQUAL "$ENV{CUDAARCHS}"
   AND NOT DEFINED VOXCONV_CUDA_COMPILER_IN_USE)
    message(WARNING "CMAKE_CUDA_ARCHITECTURES has no effect here. Set VOXCONV_CUDA_ARCHS, which is now "
                    "\"${VOXCONV_CUDA_ARCHS}\".")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/Toolkit.cmake")

function(voxconv_refuse_archs reason)
    execute_process(COMMAND ${VOXCONV_NVCC} --list-gpu-arch OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "[89][0-9]|[1-9][0-9][0-9]" known "${known}")
    list(REMOVE_DUPLICATES known)
    list(SORT known COMPARE NATURAL)
    list(TRANSFORM known REPLACE "^90$" "90a")
    list(JOIN known " " known)
    message(FATAL_ERROR "VOXCONV_CUDA_ARCHS is \"${VOXCONV_CUDA_ARCHS}\": ${reason}. Give a list such as "
                        "\"80;90a\". With CUDA ${CMAKE_CUDA_COMPILER_VERSION} the choices are: ${known}")
endfunction()

set(archs ${VOXCONV_CUDA_ARCHS})
list(REMOVE_DUPLICATES archs)
if("${archs}" STREQUAL "")
    voxconv_refuse_archs("it is empty")
endif()
set(VOXCONV_GENCODE "")
set(VOXCONV_ARCH_NAMES "")
set(newest_arch 0)
foreach(arch IN LISTS archs)
    if(NOT arch MATCHES "^([0-9]+)[af]?$")
        voxconv_refuse_archs("\"${arch}\" is not an architecture's number")
    elseif(CMAKE_MATCH_1 LESS 80)
        voxconv_refuse_archs("voxconv needs 80 or later")
    elseif(CMAKE_MATCH_1 GREATER newest_arch)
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

# Only nvcc knows which suffixes it takes, and in which company.
set(host_flag "")
if(CMAKE_CUDA_HOST_COMPILER)
    set(host_flag "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
endif()
execute_process(COMMAND ${VOXCONV_NVCC} ${host_flag} ${VOXCONV_GENCODE} --dryrun
                        -c "${CMAKE_CURRENT_LIST_DIR}/toolkit_probe.cu" OUTPUT_QUIET ERROR_VARIABLE complaint)
if(complaint MATCHES "nvcc fatal *: *([^\n]*(gpu|GPU|arch)[^\n]*)")
    voxconv_refuse_archs("nvcc says \"${CMAKE_MATCH_1}\"")
endif()

set(VOXCONV_WGMMA OFF)
if("90a" IN_LIST archs)
    set(VOXCONV_WGMMA ON)
endif()
message(STATUS "voxconv: GPU code for ${VOXCONV_ARCH_NAMES}, by ${VOXCONV_CUDA_COMPILER_IN_USE}")
