# Finds the CUDA toolkit and enables it. What can go wrong is tried first, so that the error has a remedy, and
# so that nothing of a toolkit that fails stays in the build folder.
set(VOXCONV_OLDEST_CUDA 12.0)

if(SKBUILD)
    set(cpu_only "set VOXCONV_CUDA=OFF in the environment to build for the CPU only")
else()
    set(cpu_only "pass -DVOXCONV_CUDA=OFF to build for the CPU only")
endif()

# Sets `result` to the command of an nvcc that is new enough.
function(voxconv_choose_nvcc result)
    set(nvcc "${CMAKE_CUDA_COMPILER}")
    separate_arguments(arguments UNIX_COMMAND "${CMAKE_CUDA_COMPILER_ARG1}")
    list(APPEND nvcc ${arguments})
    if(NOT nvcc)
        if(CUDAToolkit_ROOT AND NOT EXISTS "${CUDAToolkit_ROOT}/bin/nvcc")
            message(FATAL_ERROR "CUDAToolkit_ROOT is ${CUDAToolkit_ROOT}, which has no bin/nvcc. Point it at a "
                                "CUDA toolkit, or ${cpu_only}.")
        endif()
        voxconv_compiler_choices(CUDA)
        set(nvcc "${FROM_ENVIRONMENT}")
    endif()
    if(NOT nvcc)
        voxconv_find_nvcc(nvcc ENV PATH ${CMAKE_PREFIX_PATH} /usr/local/cuda)
    endif()
    if(NOT nvcc)
        message(FATAL_ERROR "No CUDA toolkit found. Put nvcc (CUDA ${VOXCONV_OLDEST_CUDA} or later) on the PATH "
                            "or set CUDA_HOME, or ${cpu_only}.")
    endif()

    voxconv_nvcc_version(version "${nvcc}")
    if(NOT version)
        message(FATAL_ERROR "${nvcc} is not a working nvcc. Point CUDACXX or CMAKE_CUDA_COMPILER at one, or "
                            "${cpu_only}.")
    elseif(version VERSION_LESS VOXCONV_OLDEST_CUDA)
        message(FATAL_ERROR "${nvcc} is CUDA ${version}, and voxconv needs ${VOXCONV_OLDEST_CUDA} or later. "
                            "Point CUDA_HOME at a newer toolkit, or ${cpu_only}.")
    endif()
    set(${result} "${nvcc}" PARENT_SCOPE)
endfunction()

# Compiles a probe with the user's flags and with `host`, which may be "". Sets `result` to the errors, if any.
function(voxconv_try_nvcc result nvcc host)
    set(flags "$ENV{CUDAFLAGS}")
    if(DEFINED CMAKE_CUDA_FLAGS)
        set(flags "${CMAKE_CUDA_FLAGS}")
    endif()
    separate_arguments(flags UNIX_COMMAND "${flags}")
    if(host)
        list(APPEND flags "-ccbin=${host}")
    endif()
    execute_process(COMMAND ${nvcc} -forward-unknown-to-host-compiler -std=c++17 ${flags}
                            -c "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/toolkit_probe.cu" -o toolkit_probe.o
                    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" RESULT_VARIABLE failed OUTPUT_VARIABLE errors
                    ERROR_VARIABLE errors)
    file(REMOVE "${PROJECT_BINARY_DIR}/toolkit_probe.o")
    set(${result} "" PARENT_SCOPE)
    if(failed)
        # The first lines have the cause. CMake leaves indented lines as they are.
        string(SUBSTRING "${errors}" 0 1500 errors)
        string(REPLACE "\n" "\n  " errors "${errors}")
        set(${result} "  ${errors}" PARENT_SCOPE)
    endif()
endfunction()

# Sets `result` to an installed C++ compiler that nvcc accepts, or to "".
function(voxconv_find_host_compiler result nvcc)
    set(${result} "" PARENT_SCOPE)
    string(REPLACE ":" ";" patterns "$ENV{PATH}")
    list(TRANSFORM patterns APPEND "/*g++*")
    file(GLOB candidates ${patterns})
    list(FILTER candidates INCLUDE REGEX "[/-]g\\+\\+(-[0-9]+)?$")
    foreach(candidate IN LISTS candidates)
        voxconv_try_nvcc(errors "${nvcc}" "${candidate}")
        if(errors STREQUAL "")
            set(${result} "${candidate}" PARENT_SCOPE)
            return()
        endif()
    endforeach()
endfunction()

function(voxconv_check_toolkit nvcc)
    voxconv_compiler_choices(CUDA_HOST)
    set(host "${FROM_ENVIRONMENT}")
    if(NOT host OR CMAKE_CUDA_COMPILER_LOADED)
        set(host "${CMAKE_CUDA_HOST_COMPILER}")
    endif()
    voxconv_try_nvcc(errors "${nvcc}" "${host}")
    if(errors STREQUAL "")
        return()
    endif()

    voxconv_describe_compiler(toolkit CUDA "${nvcc}")
    if(errors MATCHES "the toolkit lacks ([^\"\n]*)")
        message(FATAL_ERROR "${toolkit} lacks ${CMAKE_MATCH_1}. Install that, or ${cpu_only}.")
    endif()
    voxconv_find_host_compiler(accepted "${nvcc}")
    if(accepted)
        set(remedy "It accepts this one, so run again with:\n  export CUDAHOSTCXX=${accepted}")
    else()
        string(CONCAT remedy "Install a g++ that this toolkit supports and name it in CUDAHOSTCXX, or install a "
                             "newer toolkit, or ${cpu_only}.")
    endif()
    message(FATAL_ERROR "${toolkit} cannot compile with its host compiler:\n${errors}\n${remedy}\n")
endfunction()

voxconv_choose_nvcc(VOXCONV_NVCC)
if(NOT DEFINED VOXCONV_CUDA_COMPILER_IN_USE)
    voxconv_check_toolkit("${VOXCONV_NVCC}")
endif()
if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
    set(CMAKE_CUDA_COMPILER "${VOXCONV_NVCC}" CACHE FILEPATH "The CUDA compiler" FORCE)
endif()

# CMake's own setting covers a whole target, and ours differs by file.
set(CMAKE_CUDA_ARCHITECTURES OFF)
enable_language(CUDA)
# CUDA::cudart_static is linked by name, so that C targets get it the same way. CMake 3.22 would fail its own
# test of the compiler if this came first.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
voxconv_remember_compiler(CUDA)
voxconv_remember_compiler(CUDA_HOST)

# Left alone, FindCUDAToolkit takes the first runtime on CMAKE_PREFIX_PATH, which may be another toolkit's.
set(toolkit_folders "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib" "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib64"
                    ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
find_library(CUDA_CUDART NAMES cudart cudart_static NAMES_PER_DIR HINTS ${toolkit_folders} NO_DEFAULT_PATH)
find_library(CUDA_cudart_static_LIBRARY cudart_static HINTS ${toolkit_folders} NO_DEFAULT_PATH)
if(NOT CUDA_cudart_static_LIBRARY)
    message(FATAL_ERROR "${VOXCONV_CUDA_COMPILER_IN_USE} lacks libcudart_static.a (conda-forge: "
                        "cuda-cudart-static). Install that, or ${cpu_only}.")
endif()
find_package(CUDAToolkit REQUIRED)
