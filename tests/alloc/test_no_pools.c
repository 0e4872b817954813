/* A GPU without memory pools, as some virtual ones are. The linker sends CUDA's calls through here. */
#include "failures/host_memory.h"
#include "net/graphs.h"

static bool hide_pools;

#if VXC_CUDA
#include <cuda_runtime_api.h>

WRAP(cudaError_t, cudaDeviceGetAttribute, (int *value, enum cudaDeviceAttr attribute, int device)) {
    cudaError_t error = real_cudaDeviceGetAttribute(value, attribute, device);
    if (hide_pools && attribute == cudaDevAttrMemoryPoolsSupported) *value = 0;
    return error;
}

WRAP(cudaError_t, cudaMemPoolCreate, (cudaMemPool_t * pool, const struct cudaMemPoolProps *properties)) {
    return hide_pools ? cudaErrorNotSupported : real_cudaMemPoolCreate(pool, properties);
}
#endif

static void show_pools(void *unused) {
    (void)unused;
    hide_pools = false;
}

static void use_a_gpu_without_pools(void) {
    hide_pools = true;
    use_allocator(NULL);
    defer(show_pools, NULL);
}

TEST(gives_a_default_context_the_plain_allocator, ON_GPU) {
    use_a_gpu_without_pools();
    assert_line_still_sums();
    vxc_allocator pool = VXC_ALLOCATOR_INIT;
    REFUSED(VXC_ERR_UNSUPPORTED, "no memory pools", vxc_allocator_pool(fx.device, &pool));
}

TEST(captures_and_replays_a_plan, ON_GPU) {
    enum { POINTS = 500, CLASSES = 5 };
    use_a_gpu_without_pools();
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(POINTS);
    vxc_plan *plan = make_plan(small_unet(), &options);
    const vxc_tensor *points = input(random_points(POINTS, 12), VXC_F32);
    vxc_frame run = frame_of(points, output(POINTS, CLASSES, VXC_F32));
    vxc_frame replayed = frame_of(points, output(POINTS, CLASSES, VXC_F32));
    OK(vxc_plan_run(plan, &run));
    OK(vxc_plan_capture(plan, &replayed));
    OK(vxc_plan_replay(plan, POINTS));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the replay", fetch(replayed.out), fetch(run.out));
}
