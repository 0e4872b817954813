# voxconv_target(<target>) gives a target the project's language standards, warnings, sanitizers and GPU
# architectures. Call it once the target has all its sources.
function(voxconv_target target)
    set_target_properties(${target} PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                          CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON)
    # Strict C11 hides POSIX, which the threads, clocks and files need.
    target_compile_definitions(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:_DEFAULT_SOURCE>
                               VXC_CUDA=$<BOOL:${VOXCONV_CUDA}>)

    # A fused multiply-add would make results depend on the compiler and the processor.
    set(c_flags -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                -Wformat=2 -Wundef -Wvla)
    set(cuda_flags -Xcompiler=-Wall,-Wextra,-ffp-contract=off)
    if(VOXCONV_WERROR)
        list(APPEND c_flags -Werror)
        list(APPEND cuda_flags --Werror=all-warnings)
    endif()
    if(VOXCONV_SANITIZE)
        list(APPEND c_flags -fsanitize=${VOXCONV_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
        target_link_options(${target} PUBLIC -fsanitize=${VOXCONV_SANITIZE})
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${c_flags}>"
                           "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
        if(source MATCHES "_sm90a\\.cu$")
            set_property(SOURCE "${source}" PROPERTY COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
        elseif(source MATCHES "\\.cu$")
            set_property(SOURCE "${source}" PROPERTY COMPILE_OPTIONS ${VOXCONV_GENCODE})
        endif()
        # So that a GPU keeps the boxes and finds the samples that the CPU does.
        if(source MATCHES "/(kernels/boxes/[^/]*|fields/rays/march_loops)\\.cu$")
            set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS --fmad=false)
        endif()
    endforeach()
endfunction()
