/* A SECOND-style backbone against the recording that spconv/record.py makes. Each layer takes our own result
 * of the one before it. */
#include <string.h>

#include "support/layers.h"
#include "support/recorded.h"

enum { DIMS = 3, MAX_DEPTH = 8 };

/* The sets of its maps hold spconv's rows, in spconv's order, as their `expected`. */
typedef struct backbone {
    vxc_safetensors *file;
    twin_set set;
    int32_t extent[VXC_MAX_DIMS];
    twin_map strided[MAX_DEPTH]; /* that no inverse layer has undone */
    int depth;
} backbone;

static twin_map downsample(backbone *net, int n, vxc_kernel_shape shape) {
    shape.region = VXC_REGION_PADDED;
    recorded_axes(net->file, text("%d.stride", n), shape.stride);
    recorded_axes(net->file, text("%d.padding", n), shape.padding);
    memcpy(shape.extent, net->extent, sizeof shape.extent);
    OK(vxc_kernel_output_extent(&shape, DIMS, net->extent));

    twin_set out = net->set;
    MAKE(out.handle, vxc_coords_expand(net->set.handle, &shape, 0, &out.handle));
    matrix rows = out.expected.rows = recorded_matrix(net->file, text("%d.indices", n));
    for (int axis = 0; axis < DIMS; axis++) {
        out.expected.stride[axis] *= shape.stride[axis];
        for (int64_t r = 0; r < rows.rows; r++) row_of(rows, r)[1 + axis] *= out.expected.stride[axis];
    }
    ck_assert_int_lt(net->depth, MAX_DEPTH);
    return net->strided[net->depth++] = make_map(net->set, &shape, TO_GIVEN, &out);
}

static twin_map next_map(backbone *net, int n, const char *kind) {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    recorded_axes(net->file, text("%d.kernel_size", n), shape.size);
    if (strcmp(kind, "strided") == 0) return downsample(net, n, shape);
    if (strcmp(kind, "submanifold") == 0) return make_map(net->set, &shape, TO_GIVEN, &net->set);
    ck_assert_str_eq(kind, "inverse");
    ck_assert_int_gt(net->depth, 0);
    const twin_map *down = &net->strided[--net->depth];
    memcpy(net->extent, down->shape.extent, sizeof net->extent);
    return make_map(net->set, &down->shape, TRANSPOSED_TO_GIVEN, &down->in);
}

static matrix apply_layer(vxc_safetensors *file, int n, twin_map map, matrix in) {
    matrix bias = recorded_matrix(file, text("%d.bias", n));
    const vxc_tensor *saved = input(recorded_matrix(file, text("%d.weight", n)), VXC_F32);
    const vxc_tensor *weights = output(vxc_kmap_volume(map.handle) * in.cols, bias.cols, VXC_F32);
    OK(vxc_weights_import(fx.ctx, VXC_LAYOUT_SPCONV_KRSC, &map.shape, DIMS, saved, weights));
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.bias = input(bias, VXC_F32);
    return convolve(map, in, fetch(weights), &epilogue);
}

/* The counts are equal and spconv's rows are distinct, so finding each of them shows that the sets are equal.
 */
static matrix in_spconv_order(twin_set set, matrix features) {
    matrix places = oracle_find(read_set(set), set.expected.rows),
           sorted = zeros(features.rows, features.cols);
    for (int64_t r = 0; r < places.rows; r++) {
        if (places.values[r] < 0) ck_abort_msg("spconv's row %" PRId64 " is missing", r);
        memcpy(row_of(sorted, r), row_of(features, (int64_t)places.values[r]),
               (size_t)features.cols * sizeof(double));
    }
    return sorted;
}

TEST(second_backbone, ON_BOTH) {
    const char *path = reference_file("spconv/second.safetensors"), *kind = NULL;
    backbone net = {0};
    OK(vxc_safetensors_open(path, &net.file));
    defer(close_safetensors, net.file);
    recorded_axes(net.file, "extent", net.extent);
    net.set = make_set(NULL, set_of(recorded_matrix(net.file, "indices")));
    matrix features = recorded_matrix(net.file, "features");

    int n = 0;
    for (; (kind = vxc_safetensors_metadata(net.file, text("%d.kind", n))); n++) {
        note(NOTE_CASE, "spconv %s, layer %d, %s", recorded_text(net.file, "spconv"), n, kind);
        twin_map map = next_map(&net, n, kind);
        int32_t extent[DIMS];
        recorded_axes(net.file, text("%d.extent", n), extent);
        ck_assert_mem_eq(net.extent, extent, sizeof extent);
        net.set = map.out;
        features = apply_layer(net.file, n, map, features);
        assert_near_largest("features", in_spconv_order(net.set, features),
                            recorded_matrix(net.file, text("%d.features", n)), 1e-5);
        for (int64_t i = 0; i < features.rows * features.cols; i++)
            features.values[i] = fmax(features.values[i], 0);
    }
    ck_assert_int_gt(n, 0);
}
