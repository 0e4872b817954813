# The tool. It links the shared libraries, which export nothing but the public API.
file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
add_executable(voxconv_cli ${cli_sources})
voxconv_target(voxconv_cli)
set_target_properties(voxconv_cli PROPERTIES OUTPUT_NAME voxconv RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_link_libraries(voxconv_cli PRIVATE voxconv::voxconv_runtime voxconv::jansson voxconv::png m)
