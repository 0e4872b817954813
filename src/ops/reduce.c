#include "kernels/reduce.h"
#include "coords/rowmap.h"

static vxc_status reduce(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction, const vxc_tensor *in,
                         const vxc_tensor *out) {
    VXC_TRY(vxc_check_rowmap(ctx, map));
    VXC_REQUIRE((uint32_t)reduction <= VXC_REDUCE_MAX, "reduction is %d, no vxc_reduction", (int)reduction);
    VXC_TRY(vxc_check_tensor(ctx, "in", in, VXC_FLOAT_TYPES, VXC_ANY, VXC_ANY));
    VXC_TRY(vxc_check_like(ctx, "out", out, "in", in, VXC_ANY, in->channels));
    VXC_TRY(vxc_check_extent_rows("in", in, map->from));
    VXC_TRY(vxc_check_extent_rows("out", out, map->to));
    VXC_TRY(vxc_check_apart("out", out, "in", in, false));
    vxc_rows rows = vxc_extent_rows(map->to);
    if (!rows.bound || !out->channels) return VXC_OK;
    vxc_segments segments;
    VXC_TRY(vxc_rowmap_segments(ctx, map, &segments));
    return vxc_reduce_segments(ctx, &segments, reduction, &(vxc_terms){.a.values = *in}, rows, out);
}

vxc_status vxc_reduce(vxc_context *ctx, vxc_rowmap *map, vxc_reduction reduction, const vxc_tensor *in,
                      const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, reduce(ctx, map, reduction, in, out));
}
