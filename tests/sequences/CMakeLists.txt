# The stateful fuzzer is a program of its own, because it runs on many threads and goes on after a failure.

set(all_functions "${CMAKE_CURRENT_BINARY_DIR}/generated/all_functions.inc")
add_custom_command(OUTPUT "${all_functions}" DEPENDS ${all_headers} "${list_script}" VERBATIM
                   COMMAND "${CMAKE_COMMAND}" "-DHEADERS=${all_headers}" "-DOUTPUT=${all_functions}"
                           -P "${list_script}")

file(GLOB sources CONFIGURE_DEPENDS *.c *.cu)
if(NOT VOXCONV_CUDA)
    list(FILTER sources EXCLUDE REGEX "\\.cu$")
endif()
add_executable(voxconv_sequences ${sources} $<TARGET_OBJECTS:voxconv_oracle> "${all_functions}")
voxconv_test_program(voxconv_sequences)
set_target_properties(voxconv_sequences PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/..")

# --complete needs every function to succeed. On a GPU the rarest do so once in about 6,500 calls.
set(cpu_calls 30000)
set(gpu_calls 100000)
foreach(backend cpu gpu)
    add_test(NAME voxconv_sequences_${backend}
             COMMAND voxconv_sequences --backend ${backend} --calls ${${backend}_calls} --threads 2 --complete)
    set_tests_properties(voxconv_sequences_${backend} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

add_test(NAME voxconv_sequences_notices_a_gap
         COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:voxconv_sequences>"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/notices_a_gap.cmake")
