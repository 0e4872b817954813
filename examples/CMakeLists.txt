# Lidar scans, read or simulated, for the examples and the benchmark.
add_library(voxconv_scans STATIC scans/scan.c scans/raycast.c scans/street.c scans/lidar.c)
voxconv_target(voxconv_scans)
target_include_directories(voxconv_scans PUBLIC .)
target_link_libraries(voxconv_scans PUBLIC voxconv::voxconv m)

# MinkUNet and ResNet as models, from a state dict or with seeded weights.
add_library(voxconv_networks STATIC networks/networks.c networks/layers.c networks/seeded.c)
voxconv_target(voxconv_networks)
target_include_directories(voxconv_networks PUBLIC .)
target_link_libraries(voxconv_networks PUBLIC voxconv::voxconv_runtime m)

foreach(example convolve_scan simulate_scan train_in_c)
    add_executable(${example} ${example}.c)
    voxconv_target(${example})
    target_link_libraries(${example} PRIVATE voxconv_scans)
endforeach()
