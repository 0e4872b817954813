/* Little work on many kernels, for compute-sanitizer; see scripts/sanitize-gpu.sh. The context is told that
 * the GPU is small, so that a few rows get the widest tiles and go round every ring. */
#include "core/context.h"
#include "support/backprop.h"
#include "table/operators.h"

static bool is_wgmma(void) {
    bool by_default = fx.variant.path == VXC_PATH_AUTO && has_path(VXC_PATH_FUSED_WGMMA);
    return by_default || fx.variant.path == VXC_PATH_FUSED_WGMMA;
}

/* The other paths also get at most the shared memory of sm_86 and sm_89. */
static void shrink_gpu(int32_t multiprocessors) {
    fx.ctx->gpu.multiprocessors = multiprocessors;
    if (!is_wgmma() && fx.ctx->gpu.shared_memory > 99 << 10) fx.ctx->gpu.shared_memory = 99 << 10;
}

static int64_t channels_of(int64_t bytes) { return bytes / (int64_t)vxc_dtype_size(fx.variant.dtype); }

TEST(forward_tiles, ON_BOTH | EACH_VARIANT) {
    static const int64_t widths[] = {32, 64, 96, 128, 192, 256};
    bool one_kernel = fx.variant.path == VXC_PATH_EXPLICIT || fx.variant.dtype == VXC_F64;
    shrink_gpu(1);
    twin_map map = make_cube_map(random_set(3, 130, 1, STRIDE(1)));
    for (int i = 0; i < (one_kernel ? 1 : is_wgmma() ? 6 : 4); i++)
        check_layer(map,
                    (layer_spec){.cin = channels_of(i % 2 ? 64 : 44), .cout = widths[i], .parts = WITH_ALL});
}

/* The full shared memory has room for the widest emulated tile of mma.sync. */
TEST(an_unaligned_output, ON_BOTH | EACH_VARIANT) {
    fx.ctx->gpu.multiprocessors = 1;
    check_layer(make_cube_map(random_set(3, 130, 1, STRIDE(1))), (layer_spec){.cin = 11, .cout = 67});
}

TEST(a_shared_tile, ON_BOTH | EACH_VARIANT) {
    shrink_gpu(3);
    check_layer(make_cube_map(random_set(3, 100, 1, STRIDE(1))),
                (layer_spec){.cin = channels_of(256), .cout = 24});
}

TEST(weight_gradient_tiles, ON_BOTH | EACH_VARIANT) {
    static const int64_t squares[][2] = {{32, 32}, {64, 64}, {96, 96}, {128, 128}};
    static const int64_t rectangles[][2] = {{32, 32},  {64, 64},  {64, 96},   {64, 128}, {64, 256},
                                            {128, 64}, {128, 96}, {128, 128}, {128, 256}};
    bool rectangular = is_wgmma() && fx.variant.dtype != VXC_F32;
    bool one_kernel = fx.variant.path == VXC_PATH_EXPLICIT || fx.variant.dtype == VXC_F64;
    shrink_gpu(1);
    twin_map map = make_cube_map(random_set(1, 400, 1, STRIDE(1)));
    for (int i = 0; i < (one_kernel ? 1 : rectangular ? COUNT(rectangles) : COUNT(squares)); i++) {
        const int64_t *shape = rectangular ? rectangles[i] : squares[i];
        check_backprop(
            map,
            (backprop_spec){.cin = shape[0], .cout = shape[1], .wanted = 1 << GRAD_WEIGHTS, .sparse = true});
    }
}

/* A loop has one kernel for fp64 and one for the other types. */
TEST_OPERATORS(operators, ON_BOTH) {
    for (int wide = 0; wide < 2; wide++) {
        scene_spec spec = {
            .name = "a scene", .voxels = 40, .points = 90, .channels = 3, .at_capacity = !wide};
        fx.variant.dtype = wide ? VXC_F64 : VXC_F16;
        run_first_trial(&operators[item], make_scene(spec));
    }
}
