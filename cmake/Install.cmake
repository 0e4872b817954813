# What `cmake --install` puts in a prefix. Every reference within it is relative, so the prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(generated "${PROJECT_BINARY_DIR}/package")
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/voxconv")
set(private_folder "${CMAKE_INSTALL_LIBDIR}/voxconv")

# Sets `result` to what links the given library files: -l<name> for the system's, and otherwise the path.
function(voxconv_link_flags result)
    set(flags "")
    foreach(file IN LISTS ARGN)
        cmake_path(GET file PARENT_PATH folder)
        cmake_path(GET file FILENAME name)
        if(folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES AND name MATCHES "^lib(.*)\\.(so|a)$")
            set(file "-l${CMAKE_MATCH_1}")
        endif()
        list(APPEND flags "${file}")
    endforeach()
    set(${result} ${flags} PARENT_SCOPE)
endfunction()

# Gives a target one search path for the build folder and the prefix. To change it on installation, CMake would
# pad it with empty entries, which make the loader search the working directory.
function(voxconv_search_path target)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${ARGN})
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# Installs <name>, <name>_static and <name>.pc. The archive needs LINKS, after the one named by PRIVATE_ARCHIVE,
# which is installed too. All are spelled out, so that a project with nothing but a C compiler can link it.
function(voxconv_install_library name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "DESCRIPTION;REQUIRES;PRIVATE_ARCHIVE" "LINKS")
    set(cmake_links ${arg_LINKS})
    set(pc_links ${arg_LINKS})
    if(arg_PRIVATE_ARCHIVE)
        cmake_path(GET arg_PRIVATE_ARCHIVE FILENAME archive)
        file(REAL_PATH "${arg_PRIVATE_ARCHIVE}" file)
        install(FILES "${file}" DESTINATION "${private_folder}" RENAME "${archive}")
        cmake_path(ABSOLUTE_PATH private_folder BASE_DIRECTORY "/<prefix>" OUTPUT_VARIABLE folder)
        string(REPLACE "/<prefix>" "$<INSTALL_PREFIX>" folder "${folder}")
        list(PREPEND cmake_links "${folder}/${archive}")
        list(PREPEND pc_links "\${libdir}/voxconv/${archive}")
    endif()
    foreach(link IN LISTS cmake_links)
        target_link_libraries(${name}_static INTERFACE "$<INSTALL_INTERFACE:${link}>")
    endforeach()
    voxconv_search_path(${name} "$ORIGIN")
    install(TARGETS ${name} ${name}_static EXPORT voxconv INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")

    file(RELATIVE_PATH pc_includes "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
    list(JOIN pc_links " " pc_links)
    if(VOXCONV_SANITIZE)
        set(pc_sanitizers " -fsanitize=${VOXCONV_SANITIZE}")
    endif()
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in" "${generated}/${name}.pc" @ONLY)
    install(FILES "${generated}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

voxconv_link_flags(links ${OpenMP_C_LIBRARIES})
list(APPEND links -lpthread -ldl -lm)
set(cuda_runtime "")
if(VOXCONV_CUDA)
    set(cuda_runtime "${CUDA_cudart_static_LIBRARY}")
    list(APPEND links -lstdc++ -lrt)
endif()
list(REMOVE_DUPLICATES links)
voxconv_install_library(voxconv DESCRIPTION "${PROJECT_DESCRIPTION}" PRIVATE_ARCHIVE "${cuda_runtime}"
                        LINKS ${links})

set(header_filter "")
if(TARGET voxconv_runtime)
    set(files "${VOXCONV_JANSSON_LIBRARY}")
    if(VOXCONV_LZF_SOURCE)
        install(FILES "${VOXCONV_LZF_NOTICE}" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/voxconv"
                RENAME liblzf.txt)
    else()
        list(APPEND files "${VOXCONV_LZF_LIBRARY}")
    endif()
    if(VOXCONV_LASZIP_LIBRARY)
        install(FILES "${VOXCONV_LASZIP_LIBRARY}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/voxconv" RENAME liblaszip.so.8)
        install(FILES "${VOXCONV_LASZIP_NOTICE}" DESTINATION "${CMAKE_INSTALL_DOCDIR}" RENAME laszip.txt)
    endif()
    voxconv_link_flags(links ${files})
    voxconv_install_library(voxconv_runtime DESCRIPTION "Point-cloud files, model files and plans for voxconv"
                            REQUIRES "voxconv = ${PROJECT_VERSION}" LINKS ${links} -lm)
else()
    list(APPEND header_filter PATTERN "runtime*" EXCLUDE)
endif()
if(TARGET voxconv_fields)
    voxconv_link_flags(links "${VOXCONV_JANSSON_LIBRARY}")
    voxconv_install_library(voxconv_fields DESCRIPTION "Rays, encodings and MLPs for neural fields"
                            REQUIRES "voxconv = ${PROJECT_VERSION}" LINKS ${links} -lm)
else()
    list(APPEND header_filter PATTERN "fields*" EXCLUDE)
endif()
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/voxconv" TYPE INCLUDE ${header_filter})

if(TARGET voxconv_cli)
    file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    voxconv_search_path(voxconv_cli "$ORIGIN" "$ORIGIN/${to_libraries}")
    install(TARGETS voxconv_cli)
endif()

install(EXPORT voxconv NAMESPACE voxconv:: FILE voxconv-targets.cmake DESTINATION "${config_folder}")
# A release never breaks a program written for an earlier one.
write_basic_package_version_file("${generated}/voxconv-config-version.cmake" COMPATIBILITY AnyNewerVersion)
install(FILES "${CMAKE_CURRENT_LIST_DIR}/voxconv-config.cmake" "${generated}/voxconv-config-version.cmake"
        DESTINATION "${config_folder}")
