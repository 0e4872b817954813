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

# These run a whole model.
add_library(voxconv_street_model STATIC street_model.c)
voxconv_target(voxconv_street_model)
target_link_libraries(voxconv_street_model PUBLIC voxconv_networks voxconv_scans)

foreach(example seed_model lidar_loop detect_frames)
    add_executable(${example} ${example}.c)
    voxconv_target(${example})
    target_link_libraries(${example} PRIVATE voxconv_street_model)
endforeach()

# Neural fields.
add_executable(learn_image learn_image.c)
add_executable(simulate_views simulate_views.c)
foreach(example learn_image simulate_views)
    voxconv_target(${example})
    target_link_libraries(${example} PRIVATE voxconv_scans voxconv::png)
endforeach()
target_link_libraries(learn_image PRIVATE voxconv::voxconv_fields)

if(VOXCONV_CUDA)
    add_executable(own_allocator own_allocator.c)
    voxconv_target(own_allocator)
    target_link_libraries(own_allocator PRIVATE voxconv_street_model CUDA::cudart_static)
endif()
