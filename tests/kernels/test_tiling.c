/* The fused convolution's tiles on GPUs that are not at hand. */
#include "kernels/conv/conv.h"
#include "support/harness.h"

static const vxc_gpu GPUS[] = {
    {.arch = 75, .code_arch = 75, .multiprocessors = 40, .shared_memory = 64 << 10},
    {.arch = 80, .code_arch = 80, .multiprocessors = 108, .shared_memory = 163 << 10},
    {.arch = 86, .code_arch = 86, .multiprocessors = 82, .shared_memory = 99 << 10},
    {.arch = 87, .code_arch = 87, .multiprocessors = 4, .shared_memory = 163 << 10},
    {.arch = 120, .code_arch = 120, .multiprocessors = 170, .shared_memory = 99 << 10},
};

static void check_tiling(const vxc_gpu *gpu, const vxc_packed_weights *weights, int64_t tiles) {
    const vxc_schedule schedule = {.tiles = tiles, .volume = 27};
    const vxc_tiling tiling = vxc_choose_tiling(gpu, weights, &schedule);
    const int64_t stage =
        (int64_t)(VXC_TILE_ROWS + tiling.width * vxc_weight_parts(weights)) * VXC_STEP_BYTES;
    ck_assert_int_ge(tiling.pipeline_stages, 2);
    ck_assert_int_le(tiling.pipeline_stages, VXC_MAX_PIPELINE_STAGES(gpu->code_arch));
    ck_assert_int_le(tiling.pipeline_stages * stage + VXC_FUSED_OVERHEAD(gpu->code_arch),
                     (int64_t)gpu->shared_memory);
    ck_assert_int_ge((int64_t)tiling.width * tiling.column_tiles, weights->out_channels);
}

TEST_EACH(two_stages_fit, ON_CPU, COUNT(GPUS), text("sm_%d", GPUS[item].arch)) {
    static const vxc_packed_weights kinds[] = {
        {.path = VXC_PATH_FUSED_MMA, .dtype = VXC_F16},
        {.path = VXC_PATH_FUSED_MMA, .dtype = VXC_F32, .emulated = true},
        {.path = VXC_PATH_FUSED_FMA, .dtype = VXC_F32},
        {.path = VXC_PATH_FUSED_FMA, .dtype = VXC_F64},
    };
    for (int k = 0; k < COUNT(kinds); k++) {
        vxc_packed_weights weights = kinds[k];
        weights.in_channels = 64;
        for (weights.out_channels = 1; weights.out_channels <= 300; weights.out_channels++) {
            check_tiling(&GPUS[item], &weights, 1);
            check_tiling(&GPUS[item], &weights, 5000);
        }
    }
}
