# Finds the host libraries. Each failure names the package that cures it.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS C)
if(NOT OpenMP_C_FOUND)
    message(FATAL_ERROR "${CMAKE_C_COMPILER} has no OpenMP. Use GCC, or install Clang's runtime (Debian and "
                        "Ubuntu: libomp-dev).")
endif()

# Defines the imported target voxconv::<name> for a C library with one header.
function(voxconv_find_library name header library package)
    string(TOUPPER "VOXCONV_${name}" prefix)
    find_path(${prefix}_INCLUDE_DIR ${header} PATH_SUFFIXES ${library} lib${library})
    find_library(${prefix}_LIBRARY ${library})
    if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
        set(where "(Debian and Ubuntu: ${package})")
        if(CMAKE_C_COMPILER MATCHES "-conda-")
            string(CONCAT where "from conda-forge, since its compiler does not see the system's libraries (conda "
                                "install jansson liblzf libpng check)")
        endif()
        message(FATAL_ERROR "Cannot find ${header} and lib${library}. Install them ${where}, or set "
                            "${prefix}_INCLUDE_DIR and ${prefix}_LIBRARY.")
    endif()
    add_library(voxconv::${name} UNKNOWN IMPORTED)
    set_target_properties(voxconv::${name} PROPERTIES IMPORTED_LOCATION "${${prefix}_LIBRARY}"
                          INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
endfunction()

if(VOXCONV_BUILD_TESTS OR VOXCONV_BUILD_TOOLS OR VOXCONV_BUILD_PYTHON) # which use both optional libraries
    set(VOXCONV_BUILD_RUNTIME ON)
    set(VOXCONV_BUILD_FIELDS ON)
endif()
if(VOXCONV_BUILD_RUNTIME OR VOXCONV_BUILD_FIELDS)
    voxconv_find_library(jansson jansson.h jansson libjansson-dev)
endif()
if(VOXCONV_BUILD_RUNTIME)
    # Debian ships liblzf's source in place of an archive. With its decoder compiled in, a build also runs on
    # machines that lack the library.
    voxconv_find_library(lzf lzf.h lzf liblzf-dev)
    find_file(VOXCONV_LZF_SOURCE lzf_d.c PATHS "${VOXCONV_LZF_INCLUDE_DIR}/../../src/liblzf" NO_DEFAULT_PATH
              DOC "The source of liblzf's decoder; OFF links the library instead")
    find_file(VOXCONV_LZF_NOTICE copyright PATHS "${VOXCONV_LZF_INCLUDE_DIR}/../../share/doc/liblzf-dev"
              NO_DEFAULT_PATH DOC "liblzf's licence")
    if(NOT VOXCONV_LZF_NOTICE) # The source begins with its licence.
        set(VOXCONV_LZF_NOTICE "${VOXCONV_LZF_SOURCE}")
    endif()

    # LASzip is loaded on first use, so a build needs none. scripts/install-laszip.sh may have put one here.
    find_file(VOXCONV_LASZIP_LIBRARY liblaszip.so.8 NO_CMAKE_FIND_ROOT_PATH NO_DEFAULT_PATH
              PATHS "${PROJECT_SOURCE_DIR}/build-laszip" DOC "A LASzip that packages include; OFF for none")
    cmake_path(GET VOXCONV_LASZIP_LIBRARY PARENT_PATH laszip_folder)
    find_file(VOXCONV_LASZIP_NOTICE laszip.txt NO_CMAKE_FIND_ROOT_PATH NO_DEFAULT_PATH PATHS "${laszip_folder}"
              DOC "Its licence")
    if(VOXCONV_LASZIP_LIBRARY AND NOT VOXCONV_LASZIP_NOTICE)
        message(FATAL_ERROR "Packages include VOXCONV_LASZIP_LIBRARY, so set VOXCONV_LASZIP_NOTICE to its licence.")
    endif()
endif()
if(VOXCONV_BUILD_TESTS OR VOXCONV_BUILD_TOOLS)
    voxconv_find_library(png png.h png libpng-dev)
endif()
