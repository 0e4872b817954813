cmake_minimum_required(VERSION 3.22)

include(cmake/Version.cmake)
project(voxconv VERSION ${VOXCONV_HEADER_VERSION} LANGUAGES C
        DESCRIPTION "Sparse convolution on the GPU and the CPU")

option(VOXCONV_CUDA "Build the GPU backend; needs the CUDA toolkit, but no GPU" ON)
set(VOXCONV_CUDA_ARCHS "80;86;89;90a" CACHE STRING "GPU architectures to build; wgmma needs 90a")
option(VOXCONV_CUDA_PTX "Also embed PTX of the newest architecture, for later GPUs" ON)
option(VOXCONV_WERROR "Treat compiler warnings as errors" OFF)
set(VOXCONV_SANITIZE "" CACHE STRING "Sanitizers for the C code, such as address,undefined")
option(VOXCONV_BUILD_TESTS "Build the test suites" ${PROJECT_IS_TOP_LEVEL})
option(VOXCONV_BUILD_TOOLS "Build the voxconv tool, the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(VOXCONV_BUILD_PYTHON "Build the Python package's extension module" OFF)

if(PROJECT_IS_TOP_LEVEL)
    if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
    endif()
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
option(VOXCONV_BUILD_RUNTIME "Build voxconv_runtime, which needs Jansson" ${PROJECT_IS_TOP_LEVEL})

# A build folder keeps working when it is moved, or copied to a machine that has a GPU.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/Dependencies.cmake)
if(VOXCONV_CUDA)
    include(cmake/Cuda.cmake)
endif()
include(cmake/Target.cmake)
include(cmake/Libraries.cmake)

if(VOXCONV_BUILD_TOOLS)
    add_subdirectory(cli)
    add_subdirectory(examples)
    add_subdirectory(bench)
endif()

if(VOXCONV_BUILD_PYTHON)
    add_subdirectory(python)
endif()

if(VOXCONV_BUILD_TESTS AND EXISTS "${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt")
    enable_testing()
    add_subdirectory(tests)
endif()
