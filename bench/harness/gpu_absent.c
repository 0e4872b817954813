/* Stands in for gpu.c in a build without CUDA. */
#include "bench/harness/gpu.h"

static vxc_status absent(void) { return vxc_fail(VXC_ERR_NO_DEVICE, "the benchmark was built without CUDA"); }

vxc_status gpu_open(int32_t device, size_t buffer_bytes, gpu_resources *out) {
    (void)device, (void)buffer_bytes, (void)out;
    return absent();
}

void gpu_close(gpu_resources *gpu) { (void)gpu; }

vxc_status gpu_sample_graph(const gpu_resources *gpu, workload work, int count, double *samples) {
    (void)gpu, (void)work, (void)count, (void)samples;
    return absent();
}

vxc_status gpu_sample_stream(const gpu_resources *gpu, workload work, int count, double *samples) {
    (void)gpu, (void)work, (void)count, (void)samples;
    return absent();
}
