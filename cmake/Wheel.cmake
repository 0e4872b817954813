# What the wheel holds besides the Python sources. Included by python/CMakeLists.txt under scikit-build-core.

# cmake/wheel_version.py names the backend in the version before CMake runs, and sees only the environment.
set(backend cpu)
if(VOXCONV_CUDA)
    set(backend cu${CUDAToolkit_VERSION_MAJOR})
endif()
if(SKBUILD_PROJECT_VERSION_FULL MATCHES "\\+(.*)$" AND NOT CMAKE_MATCH_1 STREQUAL backend)
    message(FATAL_ERROR "The version says ${CMAKE_MATCH_1}, but this build is for ${backend}. Choose the backend "
                        "with VOXCONV_CUDA or CUDACXX in the environment, not with CMake definitions.")
endif()

install(TARGETS voxconv_python LIBRARY DESTINATION voxconv)
if(VOXCONV_CUDA)
    # Where NVIDIA's wheels keep cuBLAS, from CUDA 13 on and in CUDA 12.
    set_target_properties(voxconv_python PROPERTIES
                          INSTALL_RPATH "$ORIGIN/../nvidia/${backend}/lib;$ORIGIN/../nvidia/cublas/lib")
endif()

if(VOXCONV_LZF_SOURCE)
    # The source begins with its licence, so it stands in where the system keeps no documentation.
    find_file(VOXCONV_LZF_NOTICE copyright NO_DEFAULT_PATH
              PATHS "${VOXCONV_LZF_INCLUDE_DIR}/../../share/doc/liblzf-dev" DOC "liblzf's licence")
    install(FILES "$<IF:$<BOOL:${VOXCONV_LZF_NOTICE}>,${VOXCONV_LZF_NOTICE},${VOXCONV_LZF_SOURCE}>"
            DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME liblzf.txt)
endif()
