# The libraries: voxconv (shared), voxconv_static and voxconv_runtime.

# Sets `result` to the sources, for this configuration, of the given folders of src/.
function(voxconv_sources result)
    set(patterns "")
    foreach(folder IN LISTS ARGN)
        list(APPEND patterns "${PROJECT_SOURCE_DIR}/src/${folder}/*.c")
        if(VOXCONV_CUDA)
            list(APPEND patterns "${PROJECT_SOURCE_DIR}/src/${folder}/*.cu")
        endif()
    endforeach()
    file(GLOB sources CONFIGURE_DEPENDS ${patterns})
    if(NOT VOXCONV_WGMMA)
        list(FILTER sources EXCLUDE REGEX "_sm90a\\.cu$")
    endif()
    set(${result} ${sources} PARENT_SCOPE)
endfunction()

set(public_headers "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
set(engine_links OpenMP::OpenMP_C voxconv::cblas Threads::Threads ${CMAKE_DL_LIBS} m)
if(VOXCONV_CUDA)
    list(APPEND engine_links CUDA::cudart_static)
endif()

# Both forms of the engine are linked from one compilation.
voxconv_sources(engine_sources core alloc coords kernels ops)
add_library(voxconv_objects OBJECT ${engine_sources})
voxconv_target(voxconv_objects)
set_target_properties(voxconv_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                      CUDA_VISIBILITY_PRESET hidden)
target_include_directories(voxconv_objects PRIVATE ${public_headers} "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(voxconv_objects PRIVATE ${engine_links})
target_compile_definitions(voxconv_objects PRIVATE VXC_WGMMA=$<BOOL:${VOXCONV_WGMMA}>
                           "VXC_CUDA_ARCHS=\"${VOXCONV_ARCH_NAMES}\"")

add_library(voxconv SHARED $<TARGET_OBJECTS:voxconv_objects>)
add_library(voxconv_static STATIC $<TARGET_OBJECTS:voxconv_objects>)
foreach(library voxconv voxconv_static)
    add_library(voxconv::${library} ALIAS ${library})
    voxconv_target(${library})
    target_include_directories(${library} PUBLIC ${public_headers})
    target_link_libraries(${library} PRIVATE ${engine_links})
endforeach()

# Before 1.0 a minor version may change the ABI.
set(export_list "${CMAKE_CURRENT_LIST_DIR}/exports.map")
set_target_properties(voxconv PROPERTIES VERSION ${PROJECT_VERSION} LINK_DEPENDS "${export_list}"
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_options(voxconv PRIVATE "LINKER:--version-script=${export_list}")
if(NOT VOXCONV_SANITIZE) # Clang leaves a sanitizer's symbols for the program to supply.
    target_link_options(voxconv PRIVATE "LINKER:--no-undefined")
endif()
set_target_properties(voxconv_static PROPERTIES OUTPUT_NAME voxconv)

if(VOXCONV_CUDA)
    # cuBLAS is loaded on first use, by the search path of whichever file holds the engine.
    target_compile_definitions(voxconv_objects PRIVATE "VXC_CUDA_LIBRARY_DIR=\"${CUDAToolkit_LIBRARY_DIR}\"")
    set_target_properties(voxconv PROPERTIES BUILD_RPATH "${CUDAToolkit_LIBRARY_DIR}")
    target_link_options(voxconv_static INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}>")
endif()

# It calls the engine but links neither form of it: a program lists voxconv or voxconv_static after it.
voxconv_sources(runtime_sources io net)
if(runtime_sources AND TARGET voxconv::jansson)
    add_library(voxconv_runtime STATIC ${runtime_sources})
    add_library(voxconv::voxconv_runtime ALIAS voxconv_runtime)
    voxconv_target(voxconv_runtime)
    set_target_properties(voxconv_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
    target_include_directories(voxconv_runtime PUBLIC ${public_headers} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(voxconv_runtime PRIVATE voxconv::jansson)
endif()
