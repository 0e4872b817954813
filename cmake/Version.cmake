# Sets VOXCONV_HEADER_VERSION from the public header, the one place where the version is written.
set(version_header "${CMAKE_CURRENT_LIST_DIR}/../include/voxconv/status.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_header}")
file(STRINGS "${version_header}" version_parts REGEX "^#define VXC_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version_parts REPLACE "^.* " "")
list(JOIN version_parts "." VOXCONV_HEADER_VERSION)
