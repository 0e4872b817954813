/* The path and tile of a convolution, as a function of its shape and the device. Nothing is tuned at run
 * time. */
#include "kernels/weight_gradient.h"

static vxc_status check_path(const vxc_context *ctx, vxc_conv_path path, vxc_dtype dtype, bool tensor_cores) {
    if (path == VXC_PATH_EXPLICIT) return VXC_OK;
    VXC_ENSURE(vxc_on_gpu(ctx), VXC_ERR_UNSUPPORTED, "options->path is a fused path, which needs a GPU");
    if (path == VXC_PATH_FUSED_FMA) {
        VXC_ENSURE(vxc_element_size(dtype) > 2, VXC_ERR_UNSUPPORTED,
                   "options->path is VXC_PATH_FUSED_FMA, which takes VXC_F32 and VXC_F64, not %s",
                   vxc_dtype_name(dtype));
        return VXC_OK;
    }
    VXC_ENSURE(tensor_cores, VXC_ERR_UNSUPPORTED,
               "options->path uses the tensor cores, which take VXC_F16, VXC_BF16, and VXC_F32 with "
               "allow_tf32, not %s",
               vxc_dtype_name(dtype));
    VXC_ENSURE(
        path == VXC_PATH_FUSED_MMA || (VXC_WGMMA && ctx->gpu.arch == 90), VXC_ERR_UNSUPPORTED,
        "options->path is VXC_PATH_FUSED_WGMMA, which needs an sm_90 GPU and a build for sm_90a; %s is sm_%d",
        ctx->name, ctx->gpu.arch);
    return VXC_OK;
}

vxc_status vxc_choose_path(const vxc_context *ctx, const vxc_conv_options *options,
                           vxc_packed_weights *weights) {
    VXC_REQUIRE((uint32_t)options->path <= VXC_PATH_EXPLICIT, "options->path is %d, no vxc_conv_path",
                (int)options->path);
    bool tf32 = options->allow_tf32 && weights->dtype == VXC_F32 && vxc_on_gpu(ctx);
    bool tensor_cores = tf32 || vxc_element_size(weights->dtype) == 2;
    vxc_conv_path path = options->path;
    if (path != VXC_PATH_AUTO)
        VXC_TRY(check_path(ctx, path, weights->dtype, tensor_cores));
    else if (!vxc_on_gpu(ctx))
        path = VXC_PATH_EXPLICIT;
    else if (!tensor_cores)
        path = VXC_PATH_FUSED_FMA;
    else
        path = VXC_WGMMA && ctx->gpu.arch == 90 ? VXC_PATH_FUSED_WGMMA : VXC_PATH_FUSED_MMA;
    weights->path = path;
    weights->tf32 = tf32 && path != VXC_PATH_FUSED_FMA;
    return VXC_OK;
}

int32_t vxc_fused_stages(const vxc_gpu *gpu, int32_t tile_width) {
    int32_t stage_bytes = (VXC_TILE_ROWS + tile_width) * VXC_STEP_BYTES;
    return (int32_t)vxc_min(((int64_t)gpu->shared_memory - VXC_FUSED_OVERHEAD) / stage_bytes, VXC_MAX_STAGES);
}

/* Each column tile gathers the input again, so wide tiles are best, until there are too few to fill the GPU.
 */
int32_t vxc_choose_tile_width(const vxc_gpu *gpu, const vxc_packed_weights *weights, int64_t row_tiles) {
    static const int32_t WIDTHS[] = {32, 64, 96, 128, 192, 256};
    enum { NARROWEST_SPLIT = 64 };
    int32_t widest = weights->path == VXC_PATH_FUSED_WGMMA ? 256 : 128;
    if (weights->dtype == VXC_F64) widest = 32;
    int64_t parts =
        vxc_max(vxc_ceil_div(weights->out_channels, widest),
                vxc_min(gpu->multiprocessors / row_tiles, weights->out_channels / NARROWEST_SPLIT));
    const int32_t *width = WIDTHS;
    while (*width * parts < weights->out_channels) width++;
    return *width;
}

/* A tile costs its gathers, which go with its edge, and its products, which go with its area. */
int32_t vxc_choose_outer_tile(const vxc_packed_weights *weights) {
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
