# A user's project, in C alone, that gets voxconv by the given ROUTE. scripts/check-install.sh builds it.
cmake_minimum_required(VERSION 3.22...3.25)
project(consumer LANGUAGES C)

set(VOXCONV_BUILD_RUNTIME ON)
set(VOXCONV_BUILD_FIELDS ON)
if(ROUTE STREQUAL "find_package")
    find_package(voxconv 0.1 REQUIRED COMPONENTS runtime fields)
elseif(ROUTE STREQUAL "add_subdirectory")
    add_subdirectory("${SOURCE}" voxconv)
elseif(ROUTE STREQUAL "FetchContent")
    include(FetchContent)
    FetchContent_Declare(voxconv URL "${SOURCE}")
    FetchContent_MakeAvailable(voxconv)
endif()

foreach(target voxconv_tests voxconv_cli voxconv_bench)
    if(TARGET ${target})
        message(FATAL_ERROR "${ROUTE} brought ${target} with it")
    endif()
endforeach()

add_executable(shared app.c)
target_link_libraries(shared PRIVATE voxconv::voxconv_runtime voxconv::voxconv_fields voxconv::voxconv)
add_executable(static app.c)
target_link_libraries(static PRIVATE voxconv::voxconv_runtime_static voxconv::voxconv_fields_static
                      voxconv::voxconv_static)
