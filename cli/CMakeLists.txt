# The tool. It links the shared libraries, which export nothing but the public API.
file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
# It replaces files as the runtime does, with a source that needs only that API.
add_executable(voxconv_cli ${cli_sources} "${PROJECT_SOURCE_DIR}/src/shared/atomic_file.c")
target_include_directories(voxconv_cli PRIVATE "${PROJECT_SOURCE_DIR}/src")
voxconv_target(voxconv_cli)
set_target_properties(voxconv_cli PROPERTIES OUTPUT_NAME voxconv RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_link_libraries(voxconv_cli PRIVATE voxconv::voxconv_runtime voxconv::jansson voxconv::png Threads::Threads m)
