# CPack makes a tarball and a Debian package of the installed files. The version of both names the backend.
set(CPACK_PACKAGE_VERSION "${PROJECT_VERSION}+${VOXCONV_BACKEND}")
set(CPACK_PACKAGE_FILE_NAME "voxconv-${CPACK_PACKAGE_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "") # it would pack the build folders too

set(CPACK_PACKAGE_DESCRIPTION "The C libraries and their headers.")
if(TARGET voxconv_cli)
    set(CPACK_PACKAGE_DESCRIPTION "The C libraries, their headers and the voxconv tool.")
endif()
if(VOXCONV_CUDA)
    string(APPEND CPACK_PACKAGE_DESCRIPTION "\nBuilt for ${VOXCONV_ARCH_NAMES}.\n"
           "A GPU needs an NVIDIA driver for CUDA ${CUDAToolkit_VERSION_MAJOR}; without one, the CPU does the work.")
else()
    string(APPEND CPACK_PACKAGE_DESCRIPTION "\nBuilt for the CPU only.")
endif()

set(CPACK_GENERATOR TGZ)
find_program(VOXCONV_SHLIBDEPS dpkg-shlibdeps DOC "Lists a Debian package's dependencies; OFF for no .deb")
mark_as_advanced(VOXCONV_SHLIBDEPS)
if(VOXCONV_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()
if(NOT CPACK_PACKAGE_CONTACT) # Debian requires the field. Whoever publishes a package puts their name there.
    set(CPACK_PACKAGE_CONTACT voxconv)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libjansson-dev") # to link the archives

include(CPack)
