/* What the build and the machine have. */
#include <stdio.h>

#include "core/gate/gate.h"
#include "core/gate/gpu.h"

vxc_status vxc_cuda_get_info(vxc_cuda_info *info) {
    vxc_cuda_info ours = VXC_CUDA_INFO_INIT;
    ours.architectures = VXC_CUDA_ARCHS;
#if VXC_CUDA
    ours.runtime_version = CUDART_VERSION;
    ours.driver_version = vxc_cuda_driver_version();
#endif
    return vxc_blame(__func__, vxc_write_struct("info", &ours, info));
}

#if VXC_CUDA
static vxc_status read_properties(int32_t device, vxc_device_info *info) {
    struct cudaDeviceProp properties;
    VXC_TRY(vxc_cuda_check_device(device));
    VXC_TRY(vxc_cuda_check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties"));
    (void)snprintf(info->name, sizeof info->name, "%s", properties.name);
    info->memory_bytes = properties.totalGlobalMem;
    info->architecture = properties.major * 10 + properties.minor;
    info->multiprocessors = properties.multiProcessorCount;
    return VXC_OK;
}
#endif

static vxc_status describe_gpu(int32_t device, vxc_device_info *info) {
    vxc_device_info ours = VXC_DEVICE_INFO_INIT;
    VXC_REQUIRE(device >= 0, "device is %d, which is not a GPU", device);
    VXC_TRY(VXC_IF_CUDA(read_properties(device, &ours)));
    return vxc_write_struct("info", &ours, info);
}

vxc_status vxc_device_get_info(int32_t device, vxc_device_info *info) {
    return vxc_blame(__func__, describe_gpu(device, info));
}
