# What the wheel holds besides the Python sources. Included by python/CMakeLists.txt under scikit-build-core.

# cmake/wheel_version.py names the backend in the version before CMake runs, and sees only the environment.
if(SKBUILD_PROJECT_VERSION_FULL MATCHES "\\+(.*)$" AND NOT CMAKE_MATCH_1 STREQUAL VOXCONV_BACKEND)
    message(FATAL_ERROR "The version says ${CMAKE_MATCH_1}, but this build is for ${VOXCONV_BACKEND}. Choose the "
                        "backend with VOXCONV_CUDA or CUDACXX in the environment, not with CMake definitions.")
endif()

install(TARGETS voxconv_python LIBRARY DESTINATION voxconv)
if(VOXCONV_CUDA)
    # Where NVIDIA's wheels keep cuBLAS, from CUDA 13 on and in CUDA 12.
    set_target_properties(voxconv_python PROPERTIES
                          INSTALL_RPATH "$ORIGIN/../nvidia/${VOXCONV_BACKEND}/lib;$ORIGIN/../nvidia/cublas/lib")
endif()

if(VOXCONV_LZF_SOURCE)
    install(FILES "${VOXCONV_LZF_NOTICE}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME liblzf.txt)
endif()
if(VOXCONV_LASZIP_LIBRARY)
    file(REAL_PATH "${VOXCONV_LASZIP_LIBRARY}" laszip)
    install(FILES "${laszip}" DESTINATION voxconv RENAME liblaszip.so.8)
    install(FILES "${VOXCONV_LASZIP_NOTICE}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME laszip.txt)
endif()
