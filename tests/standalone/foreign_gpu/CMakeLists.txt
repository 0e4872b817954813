# A program of its own, because it replaces calls of the CUDA runtime for the whole process.
add_executable(foreign_gpu foreign_gpu.c)
voxconv_target(foreign_gpu)
target_link_libraries(foreign_gpu PRIVATE voxconv_static CUDA::cudart_static)
foreach(call GetDeviceCount GetDevice GetDeviceProperties GetDeviceProperties_v2 ThreadExchangeStreamCaptureMode
             FuncGetAttributes GetLastError PeekAtLastError)
    target_link_options(foreign_gpu PRIVATE LINKER:--wrap=cuda${call})
endforeach()
add_test(NAME foreign_gpu COMMAND foreign_gpu)
