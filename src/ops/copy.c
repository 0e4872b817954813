#include "kernels/common/copy_loops.h"

static vxc_status copy(vxc_context *ctx, const vxc_tensor *in, const vxc_tensor *out) {
    VXC_TRY(vxc_check_tensor(ctx, "in", in, VXC_ALL_TYPES, VXC_ANY, VXC_ANY));
    bool floating = VXC_FLOAT_TYPES >> in->dtype & 1;
    VXC_TRY(vxc_check_tensor(ctx, "out", out, floating ? VXC_FLOAT_TYPES : 1 << in->dtype, in->rows,
                             in->channels));
    VXC_TRY(vxc_check_apart("out", out, "in", in, false));
    if (vxc_is_empty(out)) return VXC_OK;
    if (floating) return vxc_copy_rows(ctx, in, NULL, vxc_exactly(out->rows), out);
    vxc_gather_rows_args args = {.in = *in, .out = *out};
    return vxc_copy_elements(ctx, &args, out->rows * out->channels);
}

vxc_status vxc_tensor_copy(vxc_context *ctx, const vxc_tensor *in, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, copy(ctx, in, out));
}
