// Launches the fused MLP.
#include "fields/mlp/backward.cuh"
#include "fields/mlp/fused.h"

namespace vxc::mlp {
namespace {

template <vxc_dtype Type, int Tiles>
vxc_status run(vxc_context *ctx, const vxc_mlp_pass &pass, const vxc_grid_args &grid) {
    const bool backward = pass.grad_out.data;
    const int64_t weights = pass.weights.channels, packed = weights / 8 * (backward ? 2 : 1);
    const int64_t most_blocks = int64_t{ctx->gpu.multiprocessors} * (backward ? resident_blocks<Tiles> : 32);
    Args args{pass,    grid,    vxc_min(vxc_ceil_div(pass.rows.bound, block_rows), most_blocks),
              nullptr, nullptr, nullptr};
    vxc_layout layout{};
    VXC_LAYOUT_ADD(&layout, args.packed, packed);
    if (backward) VXC_LAYOUT_ADD(&layout, args.stash, args.blocks * stashed_words(pass.mlp, Tiles));
    if (pass.grad_weights.data) VXC_LAYOUT_ADD(&layout, args.partials, args.blocks * weights / 4);
    VXC_TRY(vxc_scratch(ctx, &layout));
    VXC_TRY((launch_loop<Args, pack_at>(ctx, "mlp_pack", args, packed)));
    if (!backward)
        return launch(ctx, "mlp_forward", forward_kernel<Type, Tiles>, args.blocks, threads, 0, args);
    VXC_TRY(launch(ctx, "mlp_backward", backward_kernel<Type, Tiles>, args.blocks, threads,
                   sizeof(Operands<Tiles>), args));
    return args.partials ? launch_loop<Args, add_partials_at>(ctx, "mlp_add_partials", args, weights * adders)
                         : VXC_OK;
}

template <vxc_dtype Type>
vxc_status run_any_width(vxc_context *ctx, const vxc_mlp_pass &pass, const vxc_grid_args &grid) {
    switch (pass.mlp.width) {
    case 16: return run<Type, 1>(ctx, pass, grid);
    case 32: return run<Type, 2>(ctx, pass, grid);
    case 64: return run<Type, 4>(ctx, pass, grid);
    default: return run<Type, 8>(ctx, pass, grid);
    }
}

} // namespace
} // namespace vxc::mlp

vxc_status vxc_mlp_run_fused(vxc_context *ctx, const vxc_mlp_pass *pass, const vxc_grid_args *grid) {
    const auto run = pass->weights.dtype == VXC_BF16 ? vxc::mlp::run_any_width<VXC_BF16>
                                                     : vxc::mlp::run_any_width<VXC_F16>;
    return run(ctx, *pass, grid ? *grid : vxc_grid_args{});
}
