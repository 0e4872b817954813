# One sequence is too short to cover every function, and --complete must fail for that reason alone.
# Usage: cmake -DPROGRAM=path/to/voxconv_sequences -P notices_a_gap.cmake
execute_process(COMMAND "${PROGRAM}" --sequences 1 --complete RESULT_VARIABLE status OUTPUT_VARIABLE output)
if(NOT status STREQUAL "1")
    message(FATAL_ERROR "The exit status is ${status}, not 1:\n${output}")
endif()
foreach(words "FAILED: never called" "FAILED: always refused" ": 0 failed")
    if(NOT output MATCHES "${words}")
        message(FATAL_ERROR "The output lacks \"${words}\":\n${output}")
    endif()
endforeach()
