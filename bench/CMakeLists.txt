add_executable(voxconv_bench main.c options.c names.c device.c timing.c scene.c values.c check.c
               measure_map.c measure_conv.c measure_network.c report.c)
if(VOXCONV_CUDA)
    # Streams, events and graphs come from the program's own copy of the CUDA runtime.
    target_sources(voxconv_bench PRIVATE gpu.c)
    target_link_libraries(voxconv_bench PRIVATE CUDA::cudart_static)
else()
    target_sources(voxconv_bench PRIVATE gpu_absent.c)
endif()
voxconv_target(voxconv_bench)
target_link_libraries(voxconv_bench PRIVATE voxconv_scans voxconv_networks)
