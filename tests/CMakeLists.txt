# One program holds every suite. `voxconv_tests --help` tells how to select tests.

# Check is linked statically, so that the program runs on a GPU machine that lacks it.
find_path(VOXCONV_CHECK_INCLUDE_DIR check.h)
find_library(VOXCONV_CHECK_LIBRARY NAMES libcheck_pic.a libcheck.a check)
if(NOT VOXCONV_CHECK_INCLUDE_DIR OR NOT VOXCONV_CHECK_LIBRARY)
    message(FATAL_ERROR "Cannot find Check. Install it (Debian and Ubuntu: check), or pass "
                        "-DVOXCONV_BUILD_TESTS=OFF.")
endif()
find_library(VOXCONV_SUBUNIT_LIBRARY NAMES libsubunit.a subunit) # only some builds of Check need it

# table/test_complete.c needs the name of every public function, and may run where the headers are absent.
file(GLOB_RECURSE all_headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/voxconv/*.h")
set(public_headers ${all_headers})
list(FILTER public_headers EXCLUDE REGEX "/include/voxconv/runtime/")
set(function_list "${CMAKE_CURRENT_BINARY_DIR}/generated/public_functions.inc")
set(list_script "${CMAKE_CURRENT_SOURCE_DIR}/table/list_functions.cmake")
add_custom_command(OUTPUT "${function_list}" DEPENDS ${public_headers} "${list_script}" VERBATIM
                   COMMAND "${CMAKE_COMMAND}" "-DHEADERS=${public_headers}" "-DOUTPUT=${function_list}"
                           -P "${list_script}")

function(voxconv_test_program target)
    voxconv_target(${target})
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>
                               VXC_WGMMA=$<BOOL:${VOXCONV_WGMMA}>)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/tests" "${PROJECT_SOURCE_DIR}/src"
                               "${CMAKE_CURRENT_BINARY_DIR}/generated")
    target_include_directories(${target} SYSTEM PRIVATE "${VOXCONV_CHECK_INCLUDE_DIR}")

    # The static engine shares its CUDA runtime with the tests, and so its pending error.
    target_link_libraries(${target} PRIVATE voxconv_runtime_static voxconv_fields_static voxconv_static
                          "${VOXCONV_CHECK_LIBRARY}" "$<$<BOOL:${VOXCONV_SUBUNIT_LIBRARY}>:${VOXCONV_SUBUNIT_LIBRARY}>"
                          Threads::Threads m rt)
endfunction()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.c *.cu)
list(FILTER test_sources EXCLUDE REGEX "^(sequences|standalone)/")
list(TRANSFORM test_sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
if(NOT VOXCONV_CUDA)
    list(FILTER test_sources EXCLUDE REGEX "\\.cu$")
endif()

# The part of support/ that needs no fixture serves the fuzzer too.
set(oracle_files "/support/(box_oracle|cuda_absent|cuda_calls|fields|functions|matrix|numbers|oracle|scope|shapes)\\.cu?$")
set(oracle_sources ${test_sources})
list(FILTER oracle_sources INCLUDE REGEX "${oracle_files}")
list(FILTER test_sources EXCLUDE REGEX "${oracle_files}")
add_library(voxconv_oracle OBJECT ${oracle_sources})
voxconv_test_program(voxconv_oracle)

add_executable(voxconv_tests ${test_sources} $<TARGET_OBJECTS:voxconv_oracle> "${function_list}")
voxconv_test_program(voxconv_tests)

if(VOXCONV_CUDA)
    list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_headers)
    set_property(SOURCE core/test_gate.c alloc/test_no_pools.c PROPERTY COMPILE_OPTIONS ${cuda_headers})
    # alloc/ plays a GPU without memory pools.
    target_link_options(voxconv_tests PRIVATE LINKER:--wrap=cudaDeviceGetAttribute LINKER:--wrap=cudaMemPoolCreate)
endif()

# failures/ refuses host allocations, looks for leaks among them, and saves thousands of files.
foreach(function malloc calloc realloc aligned_alloc strdup strndup free fsync)
    target_link_options(voxconv_tests PRIVATE "LINKER:--wrap=${function}")
endforeach()

# hazards/ loads the shared library in a forked child.
add_dependencies(voxconv_tests voxconv)

# cli/ runs the tool, and reads its pictures.
target_compile_definitions(voxconv_tests PRIVATE VXC_TOOLS=$<BOOL:${VOXCONV_BUILD_TOOLS}>)
target_link_libraries(voxconv_tests PRIVATE voxconv::jansson voxconv::png OpenMP::OpenMP_C)
if(VOXCONV_BUILD_TOOLS)
    add_dependencies(voxconv_tests voxconv_cli)
endif()

# The examples' networks are compiled again, since their library links the shared engine.
file(GLOB network_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/examples/networks/*.c")
target_sources(voxconv_tests PRIVATE ${network_sources})
target_include_directories(voxconv_tests PRIVATE "${PROJECT_SOURCE_DIR}/examples")

# hazards/ shares the benchmark's training pass and its clouds.
target_sources(voxconv_tests PRIVATE "${PROJECT_SOURCE_DIR}/bench/workloads/pass.c" "${PROJECT_SOURCE_DIR}/bench/workloads/patterns.c")
target_include_directories(voxconv_tests PRIVATE "${PROJECT_SOURCE_DIR}")

# Model files that every release must load, as the bytes of C arrays.
foreach(version version1 version2 version2_rows version2_boxes)
    set(old_model "${CMAKE_CURRENT_SOURCE_DIR}/net/${version}.safetensors")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${old_model}")
    file(READ "${old_model}" old_model_bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," old_model_bytes "${old_model_bytes}")
    file(CONFIGURE OUTPUT generated/${version}_model.inc CONTENT "${old_model_bytes}\n")
endforeach()

# The program finds the recordings next to itself, so that a build folder can be copied to another machine.
file(GLOB_RECURSE recordings CONFIGURE_DEPENDS reference/*.safetensors reference/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recordings})
file(REMOVE_RECURSE "${CMAKE_CURRENT_BINARY_DIR}/reference")
file(COPY reference DESTINATION . FILES_MATCHING PATTERN *.safetensors PATTERN *.json)

add_test(NAME voxconv_tests COMMAND voxconv_tests)

add_subdirectory(sequences)
