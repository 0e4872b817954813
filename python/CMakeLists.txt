# The extension module voxconv._native, with the engine inside.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(voxconv_python MODULE ${sources})
voxconv_target(voxconv_python)
# The stable ABI of Python 3.10: one binary for every later version.
target_compile_definitions(voxconv_python PRIVATE Py_LIMITED_API=0x030A0000)
target_include_directories(voxconv_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(voxconv_python PRIVATE voxconv_static)
target_link_options(voxconv_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(voxconv_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      C_VISIBILITY_PRESET hidden)
