/* Weights saved by other libraries. */
#include "voxconv/weights.h"

#include "coords/kmap/window.h"
#include "kernels/conv/import_loops.h"

static vxc_weight_pitches pitches_of(vxc_weight_layout layout, int64_t volume, int64_t in, int64_t out) {
    if (layout == VXC_LAYOUT_SPCONV_KRSC) return (vxc_weight_pitches){in, 1, volume * in};
    if (layout == VXC_LAYOUT_SPCONV_RSKC) return (vxc_weight_pitches){in * out, 1, in};
    if (layout == VXC_LAYOUT_TORCH) return (vxc_weight_pitches){1, volume, volume * in};
    return (vxc_weight_pitches){in * out, out, 1};
}

static bool is_pointwise(const vxc_kernel_shape *shape, int32_t dims) {
    for (int a = 0; a < dims; a++)
        if (shape->size[a] != 1 || shape->stride[a] != 1) return false;
    return true;
}

static vxc_status import(vxc_context *ctx, vxc_weight_layout layout, const vxc_kernel_shape *given,
                         int32_t dims, const vxc_tensor *saved, const vxc_tensor *out) {
    vxc_kernel_shape shape;
    int64_t volume = 0;
    VXC_REQUIRE((uint32_t)layout <= VXC_LAYOUT_TORCH, "layout is %d, no vxc_weight_layout", (int)layout);
    VXC_TRY(vxc_read_shape(given, dims, &shape, &volume));
    VXC_REQUIRE(vxc_is_box(shape.region), "shape->region is neither VXC_REGION_CUBE nor VXC_REGION_PADDED");
    VXC_TRY(vxc_check_tensor(ctx, "saved", saved, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_TRY(vxc_check_tensor(ctx, "out", out, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_REQUIRE(out->rows % volume == 0,
                "out has %" PRId64 " rows, not a multiple of the %" PRId64 " offsets", out->rows, volume);
    VXC_REQUIRE(saved->rows * saved->channels == out->rows * out->channels,
                "saved has %" PRId64 " elements, but out has %" PRId64, saved->rows * saved->channels,
                out->rows * out->channels);
    VXC_TRY(vxc_check_apart("out", out, "saved", saved, false));
    if (vxc_is_empty(out)) return VXC_OK;

    /* spconv 2 reshapes such weights to [Cin, Cout] without transposing them, so they were trained that way.
     */
    if (layout <= VXC_LAYOUT_SPCONV_RSKC && is_pointwise(&shape, dims)) layout = VXC_LAYOUT_SPCONV_RSCK;
    vxc_import_args args = {*saved, *out, out->rows / volume, {0}, VXC_EVERY_AXIS(1)};
    args.pitch = pitches_of(layout, volume, args.in_channels, out->channels);
    if (layout == VXC_LAYOUT_TORCHSPARSE && volume % 2) {
        args.size[0] = (int32_t)volume; /* the offsets are in our order already */
    } else {
        for (int a = 0; a < dims; a++) args.size[a] = shape.size[a];
    }
    return vxc_import_weights(ctx, &args, vxc_item_count(out->rows, out->channels), saved->dtype);
}

vxc_status vxc_weights_import(vxc_context *ctx, vxc_weight_layout layout, const vxc_kernel_shape *shape,
                              int32_t dims, const vxc_tensor *saved, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, import(ctx, layout, shape, dims, saved, out));
}
