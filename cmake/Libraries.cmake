# The libraries: voxconv, voxconv_runtime and voxconv_fields, each shared and as <name>_static.

# Sets `result` to the sources, for this configuration, of the given folders of src/ and all below them.
function(voxconv_sources result)
    set(patterns "")
    foreach(folder IN LISTS ARGN)
        list(APPEND patterns "${PROJECT_SOURCE_DIR}/src/${folder}/*.c")
        if(VOXCONV_CUDA)
            list(APPEND patterns "${PROJECT_SOURCE_DIR}/src/${folder}/*.cu")
        endif()
    endforeach()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    if(NOT VOXCONV_WGMMA)
        list(FILTER sources EXCLUDE REGEX "_sm90a\\.cu$")
    endif()
    set(${result} ${sources} PARENT_SCOPE)
endfunction()

set(public_headers "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
set(engine_links OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
if(VOXCONV_CUDA)
    # CMake adds the C++ library by itself only in folders where CUDA is enabled, and a parent project may be C.
    list(APPEND engine_links CUDA::cudart_static stdc++)
endif()

# Defines <name> and <name>_static, both linked from one compilation, <name>_objects.
function(voxconv_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;FILES;LINKS")
    voxconv_sources(sources ${arg_FOLDERS})
    list(TRANSFORM arg_FILES PREPEND "${PROJECT_SOURCE_DIR}/src/")
    add_library(${name}_objects OBJECT ${sources} ${arg_FILES})
    voxconv_target(${name}_objects)
    set_target_properties(${name}_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                          CUDA_VISIBILITY_PRESET hidden)
    target_include_directories(${name}_objects PRIVATE ${public_headers} "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(${name}_objects PRIVATE ${arg_LINKS})

    # Install.cmake says what an installed archive needs.
    list(TRANSFORM arg_LINKS REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
    add_library(${name} SHARED $<TARGET_OBJECTS:${name}_objects>)
    add_library(${name}_static STATIC $<TARGET_OBJECTS:${name}_objects>)
    foreach(library ${name} ${name}_static)
        add_library(voxconv::${library} ALIAS ${library})
        voxconv_target(${library})
        target_include_directories(${library} PUBLIC ${public_headers})
        target_link_libraries(${library} PRIVATE ${arg_LINKS})
    endforeach()
    set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name})

    # A release never breaks a program built against an earlier one, so the SONAME stays.
    set(export_list "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
    set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS "${export_list}")
    target_link_options(${name} PRIVATE "LINKER:--version-script=${export_list}")
    if(NOT VOXCONV_SANITIZE) # Clang leaves a sanitizer's symbols for the program to supply.
        target_link_options(${name} PRIVATE "LINKER:--no-undefined")
    endif()
endfunction()

voxconv_library(voxconv FOLDERS core alloc coords kernels ops LINKS ${engine_links})
target_compile_definitions(voxconv_objects PRIVATE VXC_WGMMA=$<BOOL:${VOXCONV_WGMMA}>
                           "VXC_CUDA_ARCHS=\"${VOXCONV_ARCH_NAMES}\"")
# As in a BLAS, the CPU's products fuse their multiply-adds where the processor can.
set_property(SOURCE "${PROJECT_SOURCE_DIR}/src/kernels/common/row_product.c" PROPERTY COMPILE_OPTIONS -ffp-contract=fast)

if(VOXCONV_CUDA)
    set(VOXCONV_CUBLAS_FOLDER "${CUDAToolkit_LIBRARY_DIR}" CACHE PATH
        "Where cuBLAS is loaded from, on first use, if it is not on the library path")
    target_compile_definitions(voxconv_objects PRIVATE "VXC_CUDA_LIBRARY_DIR=\"${VOXCONV_CUBLAS_FOLDER}\"")
endif()

if(VOXCONV_BUILD_RUNTIME)
    voxconv_library(voxconv_runtime FOLDERS shared io net LINKS voxconv::jansson Threads::Threads ${CMAKE_DL_LIBS} m)
    if(VOXCONV_LASZIP_LIBRARY AND NOT SKBUILD) # A wheel has its own copy.
        target_compile_definitions(voxconv_runtime_objects PRIVATE "VXC_LASZIP_LIBRARY=\"${VOXCONV_LASZIP_LIBRARY}\"")
    endif()
    target_include_directories(voxconv_runtime_objects SYSTEM PRIVATE "${VOXCONV_LZF_INCLUDE_DIR}")
    if(VOXCONV_LZF_SOURCE)
        # The code is not ours, so our warnings and the linter, which reads the compile commands, pass it over.
        add_library(voxconv_lzf OBJECT "${VOXCONV_LZF_SOURCE}")
        set_target_properties(voxconv_lzf PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                              EXPORT_COMPILE_COMMANDS OFF)
        target_compile_definitions(voxconv_lzf PRIVATE CHECK_INPUT=1)
    endif()
    foreach(library voxconv_runtime voxconv_runtime_static)
        if(VOXCONV_LZF_SOURCE)
            target_sources(${library} PRIVATE $<TARGET_OBJECTS:voxconv_lzf>)
        else()
            target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:voxconv::lzf>)
        endif()
    endforeach()
    target_link_libraries(voxconv_runtime PUBLIC voxconv)
    target_link_libraries(voxconv_runtime_static PUBLIC voxconv_static)
endif()

if(VOXCONV_BUILD_FIELDS)
    set(links voxconv::jansson m)
    if(VOXCONV_CUDA)
        list(APPEND links CUDA::cudart_static stdc++)
    endif()
    # Snapshots need the safetensors code, which is compiled again so that neither optional library needs the other.
    voxconv_library(voxconv_fields LINKS ${links} FILES io/input_file.c io/json.c io/printable.c
                    FOLDERS shared io/safetensors fields/common fields/rays fields/encoding fields/mlp
                            fields/field fields/training)
    target_link_libraries(voxconv_fields PUBLIC voxconv)
    target_link_libraries(voxconv_fields_static PUBLIC voxconv_static)

    # The shared library cannot link to the engine's hidden functions, and reaches them through a table.
    target_sources(voxconv_fields PRIVATE "${PROJECT_SOURCE_DIR}/src/fields/link/engine.c"
                   "${PROJECT_SOURCE_DIR}/src/core/gate/launch.c")
    target_include_directories(voxconv_fields PRIVATE "${PROJECT_SOURCE_DIR}/src")
    set_target_properties(voxconv_fields PROPERTIES C_VISIBILITY_PRESET hidden)
endif()
