# libFuzzer targets for the file readers and the model loader. scripts/fuzz.sh builds and runs them. This is a
# project of its own, because it needs Clang and instruments the libraries.
cmake_minimum_required(VERSION 3.22)
project(voxconv_fuzz LANGUAGES C)
if(NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
    message(FATAL_ERROR "libFuzzer needs Clang. Configure a new folder with -DCMAKE_C_COMPILER=clang.")
endif()

set(VOXCONV_CUDA OFF)
set(VOXCONV_BUILD_RUNTIME ON)
set(VOXCONV_SANITIZE address,undefined CACHE STRING "Sanitizers for the C code")
string(APPEND CMAKE_C_FLAGS " -O1 -gline-tables-only")
get_filename_component(root .. ABSOLUTE)
add_subdirectory("${root}" voxconv EXCLUDE_FROM_ALL)

# The engine runs under the sanitizers too, but only the runtime's branches guide the search. Its kernels take
# minutes to optimise with them.
target_compile_options(voxconv_objects PRIVATE -O0)
target_compile_options(voxconv_runtime_objects PRIVATE -fsanitize=fuzzer-no-link)
if(TARGET voxconv_lzf)
    target_compile_options(voxconv_lzf PRIVATE -fsanitize=fuzzer-no-link,${VOXCONV_SANITIZE})
endif()

# From here on, so that scripts/check-tidy.sh sees this folder alone.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

function(fuzz_program name)
    add_executable(${name} ${ARGN})
    voxconv_target(${name})
    target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
    target_include_directories(${name} PRIVATE "${root}/src")
    target_link_libraries(${name} PRIVATE voxconv_runtime_static)
    # Before Clang 18, ASan's shadow memory can collide with a program that is loaded at a random address.
    target_link_options(${name} PRIVATE -no-pie)
endfunction()

function(fuzz_target name)
    fuzz_program(fuzz_${name} target.c ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

foreach(name raw ply pcd las npy text)
    string(TOUPPER ${name} format)
    fuzz_target(${name} cloud.c)
    target_compile_definitions(fuzz_${name} PRIVATE FORMAT=VXC_CLOUD_${format})
endforeach()

foreach(name safetensors model)
    fuzz_target(${name} ${name}.c mutate_file.c mutate_json.c)
    target_include_directories(fuzz_${name} SYSTEM PRIVATE "${VOXCONV_JANSSON_INCLUDE_DIR}")
endforeach()
target_sources(fuzz_model PRIVATE model_plan.c)

# The seeds of the cloud readers are the files that their tests write.
find_library(CHECK_LIBRARY NAMES check_pic check REQUIRED)
find_library(SUBUNIT_LIBRARY subunit)
set(tests support/harness support/scope io/cloud_files io/las_files
          io/test_cloud io/test_ply io/test_pcd io/test_las io/test_npy io/test_text)
list(TRANSFORM tests REPLACE ".+" "${root}/tests/\\0.c")
set_source_files_properties(${tests} PROPERTIES COMPILE_OPTIONS -O0)
fuzz_program(write_seeds seeds.c ${tests})
target_include_directories(write_seeds PRIVATE "${root}/tests")
target_link_libraries(write_seeds PRIVATE "${CHECK_LIBRARY}" "$<$<BOOL:${SUBUNIT_LIBRARY}>:${SUBUNIT_LIBRARY}>")
target_link_options(write_seeds PRIVATE LINKER:--wrap=vxc_cloud_read)
