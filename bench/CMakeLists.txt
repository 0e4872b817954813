add_executable(voxconv_bench main.c options.c names.c device.c timing.c cloud.c scene.c sets.c values.c check.c
               trial.c outline.c measure_map.c measure_conv.c measure_layers.c measure_network.c floors.c
               measure_scaling.c pass.c patterns.c report.c report_layers.c tsv.c)
if(VOXCONV_CUDA)
    # Streams, events and graphs come from the program's own copy of the CUDA runtime.
    target_sources(voxconv_bench PRIVATE gpu.c)
    target_link_libraries(voxconv_bench PRIVATE CUDA::cudart_static)
else()
    target_sources(voxconv_bench PRIVATE gpu_absent.c)
endif()
voxconv_target(voxconv_bench)
target_link_libraries(voxconv_bench PRIVATE voxconv_scans voxconv_networks OpenMP::OpenMP_C)
