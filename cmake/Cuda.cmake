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

execute_process(COMMAND ${VOXCONV_NVCC} --list-gpu-code OUTPUT_VARIABLE known_archs)
string(REGEX MATCHALL "75|[89][0-9]|[1-9][0-9][0-9]" known_archs "${known_archs}")
list(REMOVE_DUPLICATES known_archs)
list(SORT known_archs COMPARE NATURAL)

function(voxconv_refuse_archs reason)
    list(TRANSFORM known_archs REPLACE "^90$" "90a")
    list(JOIN known_archs " " known)
    message(FATAL_ERROR "VOXCONV_CUDA_ARCHS is \"${VOXCONV_CUDA_ARCHS}\": ${reason}. Give all, native, or a list such as "
                        "\"80;90a\". With CUDA ${CMAKE_CUDA_COMPILER_VERSION} the choices are: ${known}")
endfunction()

# Sets `archs` so that every GPU that the toolkit knows has machine code. A GPU also runs the code of an earlier one
# of its generation, as sm_103 does that of sm_100, but a Jetson needs its own. Thor is 101 in CUDA 12.
function(voxconv_use_all_archs)
    set(wanted 75 80 86 89 90 100 120)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
        set(wanted 75 80 87 90 100 101 110 120)
    endif()
    list(JOIN known_archs "|" known)
    list(FILTER wanted INCLUDE REGEX "^(${known})$")
    list(TRANSFORM wanted REPLACE "^90$" "90a")
    set(archs ${wanted} PARENT_SCOPE)
endfunction()

# Sets `archs` to those of this machine's GPUs. If there is none that the toolkit knows, 80 with its PTX serves
# every later GPU.
function(voxconv_use_native_archs)
    find_program(VOXCONV_DEVICE_QUERY __nvcc_device_query HINTS "${CUDAToolkit_BIN_DIR}" "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/bin")
    execute_process(COMMAND "${VOXCONV_DEVICE_QUERY}" OUTPUT_VARIABLE present RESULT_VARIABLE failed ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+" present "${present}")
    set(found "")
    set(needs_ptx OFF)
    foreach(arch IN LISTS present)
        if(NOT failed AND arch IN_LIST known_archs)
            list(APPEND found ${arch})
        elseif(arch GREATER 80)
            set(needs_ptx ON)
        endif()
    endforeach()
    if(NOT found)
        message(NOTICE "voxconv: found no GPU from sm_75 on that this toolkit knows; building sm_80 and its PTX")
        set(found 80)
        set(needs_ptx ON)
    endif()
    if(needs_ptx AND found MATCHES "^75(;75)*$") # Turing's PTX would be slow on the later GPU.
        list(APPEND found 80)
    endif()
    list(TRANSFORM found REPLACE "^90$" "90a")
    set(archs ${found} PARENT_SCOPE)
    set(with_ptx ${needs_ptx} PARENT_SCOPE)
endfunction()

set(archs ${VOXCONV_CUDA_ARCHS})
set(with_ptx ${VOXCONV_CUDA_PTX})
if(archs STREQUAL "all")
    voxconv_use_all_archs()
elseif(archs STREQUAL "native")
    voxconv_use_native_archs()
endif()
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
    elseif(CMAKE_MATCH_1 LESS 75)
        voxconv_refuse_archs("voxconv needs 75 or later")
    elseif(CMAKE_MATCH_1 GREATER newest_arch)
        set(newest_arch ${CMAKE_MATCH_1})
    endif()
    list(APPEND VOXCONV_GENCODE "-gencode=arch=compute_${arch},code=sm_${arch}")
    list(APPEND VOXCONV_ARCH_NAMES "sm_${arch}")
endforeach()
if(with_ptx)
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
