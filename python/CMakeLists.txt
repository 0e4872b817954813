# The extension module voxconv._native, with the three libraries inside.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
    message(FATAL_ERROR "Cannot find Python 3.10 or later with its headers. Install them (Debian and Ubuntu: "
                        "python3-dev), or set Python_EXECUTABLE.")
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
# `python -m voxconv` is the tool, but for its pictures, which would need libpng.
file(GLOB tool_sources CONFIGURE_DEPENDS ../cli/*.c)
list(FILTER tool_sources EXCLUDE REGEX "/(main|canvas_png)\\.c$")
add_library(voxconv_python MODULE ${sources} ${tool_sources})
voxconv_target(voxconv_python)
# The stable ABI of Python 3.10: one binary for every later version.
target_compile_definitions(voxconv_python PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(voxconv_python PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}")
target_include_directories(voxconv_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
# Jansson stays a shared library: Debian's archive is not position-independent.
target_link_libraries(voxconv_python PRIVATE voxconv_runtime_static voxconv_fields_static voxconv::jansson)

set(export_list "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set(package "${CMAKE_CURRENT_BINARY_DIR}/voxconv")
target_link_options(voxconv_python PRIVATE "LINKER:--version-script=${export_list}")
set_target_properties(voxconv_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      C_VISIBILITY_PRESET hidden LINK_DEPENDS "${export_list}"
                      LIBRARY_OUTPUT_DIRECTORY "${package}")

if(SKBUILD)
    include(../cmake/Wheel.cmake)
    return()
endif()

# Links to the sources make <build>/python a complete package, for PYTHONPATH.
file(GLOB entries CONFIGURE_DEPENDS voxconv/*)
file(GLOB old_links "${package}/*")
foreach(paths entries old_links)
    list(FILTER ${paths} EXCLUDE REGEX "(\\.so|__pycache__)$")
endforeach()
if(old_links)
    file(REMOVE ${old_links})
endif()
file(MAKE_DIRECTORY "${package}")
file(REAL_PATH "${package}" real_package)
foreach(entry IN LISTS entries)
    cmake_path(GET entry FILENAME name)
    file(REAL_PATH "${entry}" entry)
    file(RELATIVE_PATH target "${real_package}" "${entry}")
    file(CREATE_LINK "${target}" "${package}/${name}" SYMBOLIC)
endforeach()
