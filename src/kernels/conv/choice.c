/* The path and tile of a convolution, as a function of its shape and the device. Nothing is tuned at run
 * time. */
#include "kernels/wgrad/wgrad.h"

static vxc_status check_path(const vxc_context *ctx, vxc_conv_path path, vxc_dtype dtype) {
    if (path == VXC_PATH_EXPLICIT) return VXC_OK;
    VXC_ENSURE(vxc_on_gpu(ctx), VXC_ERR_UNSUPPORTED, "options->path is a fused path, which needs a GPU");
    if (path == VXC_PATH_FUSED_FMA) {
        VXC_ENSURE(vxc_element_size(dtype) > 2, VXC_ERR_UNSUPPORTED,
                   "options->path is VXC_PATH_FUSED_FMA, which takes VXC_F32 and VXC_F64, not %s",
                   vxc_dtype_name(dtype));
        return VXC_OK;
    }
    VXC_ENSURE(dtype != VXC_F64, VXC_ERR_UNSUPPORTED,
               "options->path uses the tensor cores, which take VXC_F16, VXC_BF16 and VXC_F32, not VXC_F64");
    VXC_ENSURE(
        path == VXC_PATH_FUSED_MMA || (VXC_WGMMA && ctx->gpu.arch == 90), VXC_ERR_UNSUPPORTED,
        "options->path is VXC_PATH_FUSED_WGMMA, which needs an sm_90 GPU and a build for sm_90a; %s is sm_%d",
        ctx->name, ctx->gpu.arch);
    return VXC_OK;
}

/* Emulation takes twice as long as tf32. That pays on the data centre GPUs, sm_80, sm_90 and sm_10x, whose
 * tf32 is 7 times as fast as their FMA or more. On the others it is once or twice as fast. */
static bool emulation_pays(const vxc_gpu *gpu) {
    return gpu->arch == 80 || gpu->arch == 90 || gpu->arch / 10 == 10;
}

vxc_status vxc_choose_path(const vxc_context *ctx, const vxc_conv_options *options,
                           vxc_packed_weights *weights) {
    VXC_REQUIRE((uint32_t)options->path <= VXC_PATH_EXPLICIT, "options->path is %d, no vxc_conv_path",
                (int)options->path);
    bool tf32 = options->allow_tf32 && weights->dtype == VXC_F32 && vxc_on_gpu(ctx);
    bool has_tf32 = ctx->gpu.code_arch >= 80;
    bool tensor_cores = vxc_element_size(weights->dtype) == 2 ||
                        (weights->dtype == VXC_F32 && has_tf32 && (tf32 || emulation_pays(&ctx->gpu)));
    vxc_conv_path path = options->path;
    if (path != VXC_PATH_AUTO)
        VXC_TRY(check_path(ctx, path, weights->dtype));
    else if (!vxc_on_gpu(ctx))
        path = VXC_PATH_EXPLICIT;
    else if (!tensor_cores)
        path = VXC_PATH_FUSED_FMA;
    else
        path = VXC_WGMMA && ctx->gpu.arch == 90 ? VXC_PATH_FUSED_WGMMA : VXC_PATH_FUSED_MMA;
    weights->path = path;
    weights->tf32 = tf32 && path != VXC_PATH_FUSED_FMA;
    weights->emulated =
        weights->dtype == VXC_F32 && !tf32 && (path == VXC_PATH_FUSED_WGMMA || path == VXC_PATH_FUSED_MMA);
    return VXC_OK;
}

/* The tiles of a kernel with more offsets than this can be shared among blocks. */
enum { SHARED_VOLUME = 8 };

static int32_t count_stages(const vxc_gpu *gpu, const vxc_packed_weights *weights, int32_t width) {
    int32_t stage_bytes = (VXC_TILE_ROWS + width * vxc_weight_parts(weights)) * VXC_STEP_BYTES;
    return (int32_t)vxc_min(((int64_t)gpu->shared_memory - VXC_FUSED_OVERHEAD(gpu->code_arch)) / stage_bytes,
                            VXC_MAX_PIPELINE_STAGES(gpu->code_arch));
}

/* What the registers allow, and leaves shared memory for two stages. */
static int32_t widest_tile(const vxc_gpu *gpu, const vxc_packed_weights *weights) {
    if (weights->dtype == VXC_F64) return 32;
    if (weights->path == VXC_PATH_FUSED_WGMMA) return 256 / vxc_weight_parts(weights);
    int32_t width = weights->emulated ? 96 : 128;
    while (width > VXC_COLUMN_GROUP && count_stages(gpu, weights, width) < 2) width -= VXC_COLUMN_GROUP;
    return width;
}

/* Each column tile gathers the input again, so wide tiles are best, until there are too few to go round. */
static int32_t choose_width(const vxc_gpu *gpu, const vxc_packed_weights *weights,
                            const vxc_schedule *schedule) {
    static const int32_t WIDTHS[] = {32, 64, 96, 128, 192, 256};
    enum { NARROWEST_SPLIT = 64 };
    int32_t widest = widest_tile(gpu, weights);
    int64_t row_parts = schedule->tiles * (schedule->volume > SHARED_VOLUME ? 2 : 1);
    int64_t parts =
        vxc_max(vxc_ceil_div(weights->out_channels, widest),
                vxc_min(gpu->multiprocessors / row_parts, weights->out_channels / NARROWEST_SPLIT));
    const int32_t *width = WIDTHS;
    while (*width * parts < weights->out_channels) width++;
    return *width;
}

/* A step takes about as long as its width plus STEP_COST, and a Stream-K fix-up as long as FIXUP_COST: on an
 * H100, in units of 1.3 ns. */
static vxc_streamk choose_streamk(const vxc_packed_weights *weights, const vxc_schedule *schedule,
                                  int64_t width, int64_t seats) {
    enum { STEP_COST = 192, FIXUP_COST = 6500, SHORTEST_STEPS = 2, FEW_TILES = 4 /* for each block */ };
    int64_t row_bytes =
        vxc_round_up(weights->in_channels * vxc_element_size(weights->dtype), VXC_VEC16_BYTES);
    int64_t step_cost =
        (width * vxc_weight_parts(weights) + STEP_COST) * (weights->path == VXC_PATH_FUSED_FMA ? 4 : 1);
    vxc_streamk streamk = {
        .cost = (int32_t)vxc_ceil_div((int64_t)FIXUP_COST * VXC_STEP_BYTES, row_bytes * step_cost),
        .grain = (int32_t)vxc_ceil_div((int64_t)SHORTEST_STEPS * VXC_STEP_BYTES, row_bytes)};
    bool may_have_few = schedule->out.state || schedule->tiles < FEW_TILES * seats;
    bool may_pay = schedule->volume > vxc_max(SHARED_VOLUME, streamk.cost + 2 * (int64_t)streamk.grain);
    return may_have_few && may_pay && seats > 1 ? streamk : (vxc_streamk){0};
}

vxc_tiling vxc_choose_tiling(const vxc_gpu *gpu, const vxc_packed_weights *weights,
                             const vxc_schedule *schedule) {
    vxc_tiling tiling = {.width = choose_width(gpu, weights, schedule)};
    tiling.column_tiles = (int32_t)vxc_ceil_div(weights->out_channels, tiling.width);
    tiling.pipeline_stages = count_stages(gpu, weights, tiling.width);
    int64_t most_blocks = vxc_min(gpu->multiprocessors, VXC_STREAMK_FLAGS / VXC_MULTIPLY_WARPS);
    int64_t seats = vxc_max(most_blocks / tiling.column_tiles, 1);
    tiling.streamk = choose_streamk(weights, schedule, tiling.width, seats);
    int64_t parts = tiling.streamk.grain ? vxc_ceil_div(schedule->volume, tiling.streamk.grain) : 1;
    tiling.blocks = vxc_min(seats, schedule->tiles * parts) * tiling.column_tiles;
    return tiling;
}

/* A tile costs its gathers, which go with its edge, and its products, which go with its area. */
static int32_t choose_square_tile(const vxc_packed_weights *weights) {
    enum { SMALLEST = 32, LARGEST = 128, PRODUCTS_PER_GATHER = 128 };
    int32_t best = SMALLEST;
    double least = HUGE_VAL;
    for (int32_t edge = SMALLEST; edge <= LARGEST && weights->dtype != VXC_F64; edge += SMALLEST) {
        double tiles =
            (double)(vxc_ceil_div(weights->in_channels, edge) * vxc_ceil_div(weights->out_channels, edge));
        double cost = tiles * edge * (edge + PRODUCTS_PER_GATHER);
        if (cost < least) least = cost, best = edge;
    }
    return best;
}

vxc_outer_tiling vxc_choose_outer_tiling(const vxc_packed_weights *weights) {
    static const int32_t WIDTHS[] = {64, 96, 128, 256};
    int32_t edge = choose_square_tile(weights);
    if (weights->path != VXC_PATH_FUSED_WGMMA || weights->dtype == VXC_F32 ||
        vxc_max(weights->in_channels, weights->out_channels) <= 32)
        return (vxc_outer_tiling){edge, edge, VXC_MMA_OUTER_BLOCKS(edge), false};
    int32_t in = weights->in_channels <= 64 ? 64 : 128;
    const int32_t *out = WIDTHS;
    while (*out * vxc_ceil_div(weights->out_channels, 256) < weights->out_channels) out++;
    return (vxc_outer_tiling){in, *out, VXC_WGMMA_OUTER_BLOCKS(in), true};
}
