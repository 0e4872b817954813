#include "support/layers.h"

/* A saved array's indices, the slowest first: the axes x, y and z, and the input and output channel. */
static const struct {
    const char *name, *odd, *even;
} layouts[] = {[VXC_LAYOUT_SPCONV_KRSC] = {"spconv", "oxyzi", "oxyzi"},
               [VXC_LAYOUT_SPCONV_RSKC] = {"spconv_native", "xyzoi", "xyzoi"},
               [VXC_LAYOUT_SPCONV_RSCK] = {"spconv_1", "xyzio", "xyzio"},
               [VXC_LAYOUT_TORCHSPARSE] = {"torchsparse", "zyxio", "xyzio"},
               [VXC_LAYOUT_TORCH] = {"torch", "oixyz", "oixyz"}};

/* Our `weights` as one row in that order. */
static matrix save(const char *order, const int32_t *size, matrix weights) {
    int64_t cin = weights.rows / size[0] / size[1] / size[2];
    const int64_t count[] = {
        ['x'] = size[0], ['y'] = size[1], ['z'] = size[2], ['i'] = cin, ['o'] = weights.cols};
    matrix saved = zeros(1, weights.rows * weights.cols);
    for (int64_t e = 0; e < saved.cols; e++) {
        int64_t at[COUNT(count)] = {0}, rest = e;
        for (int place = 4; place >= 0; place--) {
            unsigned char index = order[place];
            at[index] = rest % count[index];
            rest /= count[index];
        }
        saved.values[e] =
            row_of(weights, (at['x'] + size[0] * (at['y'] + size[1] * at['z'])) * cin + at['i'])[at['o']];
    }
    return saved;
}

static matrix import(vxc_weight_layout from, const vxc_kernel_shape *shape, const vxc_tensor *saved,
                     int64_t cout, vxc_dtype dtype) {
    const vxc_tensor *out = output_with(saved->rows * saved->channels / cout, cout, dtype, (layout){1, 1});
    OK(vxc_weights_import(fx.ctx, from, shape, 3, saved, out));
    return fetch(out);
}

TEST_TABLE(reorders_and_converts, ON_BOTH, layouts) {
    static const int32_t sizes[][3] = {{3, 3, 3}, {2, 2, 2}, {3, 1, 5}, {2, 3, 4}, {1, 1, 1}};
    for (int i = 0; i < 16; i++) {
        vxc_dtype from = i % 4, to = i / 4;
        note(NOTE_CASE, "size %d, %s to %s", i % COUNT(sizes), dtype_name(from), dtype_name(to));
        vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 2);
        shape.region = i % 2 ? VXC_REGION_PADDED : VXC_REGION_CUBE;
        int64_t volume = 1;
        for (int axis = 0; axis < 3; axis++) volume *= shape.size[axis] = sizes[i % COUNT(sizes)][axis];
        matrix weights = rounded(random_matrix(volume * 6, 11), from);
        matrix saved = save(volume % 2 ? layouts[item].odd : layouts[item].even, shape.size, weights);
        saved = (matrix){saved.cols / 2, 2, saved.values};
        const vxc_tensor *tensor = input_with(saved, from, saved.rows, (layout){1, 1});
        assert_equal("weights", import(item, &shape, tensor, 11, to), rounded(weights, to));
    }
}

TEST_TABLE(transposes_a_pointwise_layer_only_from_torch, ON_BOTH, layouts) {
    assert_equal("weights", import(item, CUBE(1, 1), input(MATRIX(2, 1, 2, 3, 4, 5, 6), VXC_F32), 3, VXC_F32),
                 item == VXC_LAYOUT_TORCH ? MATRIX(3, 1, 3, 5, 2, 4, 6) : MATRIX(3, 1, 2, 3, 4, 5, 6));
}

TEST(refuses_bad_arguments, ON_BOTH) {
    const vxc_weight_layout from = VXC_LAYOUT_SPCONV_KRSC;
    const vxc_kernel_shape *cube = CUBE(2, 2);
    vxc_kernel_shape cross = VXC_KERNEL_SHAPE_INIT(1, 1);
    cross.region = VXC_REGION_CROSS;
    const vxc_tensor *saved = input(zeros(8, 2), VXC_F32), *out = output(8, 2, VXC_F32);
    REFUSED(VXC_ERR_INVALID, "ctx", vxc_weights_import(NULL, from, cube, 3, saved, out));
    REFUSED(VXC_ERR_INVALID, "layout", vxc_weights_import(fx.ctx, COUNT(layouts), cube, 3, saved, out));
    REFUSED(VXC_ERR_INVALID, "shape", vxc_weights_import(fx.ctx, from, NULL, 3, saved, out));
    REFUSED(VXC_ERR_INVALID, "region", vxc_weights_import(fx.ctx, from, &cross, 3, saved, out));
    REFUSED(VXC_ERR_INVALID, "dims", vxc_weights_import(fx.ctx, from, cube, 0, saved, out));
    REFUSED(VXC_ERR_INVALID, "out", vxc_weights_import(fx.ctx, from, cube, 3, saved, output(4, 4, VXC_F32)));
    const vxc_tensor *bad[] = {NULL, output(8, 3, VXC_F32), output(8, 2, VXC_I32)};
    for (int i = 0; i < COUNT(bad); i++) {
        REFUSED(VXC_ERR_INVALID, "saved", vxc_weights_import(fx.ctx, from, cube, 3, bad[i], out));
        REFUSED(VXC_ERR_INVALID, "out", vxc_weights_import(fx.ctx, from, cube, 3, saved, bad[i]));
    }
    REFUSED(VXC_ERR_INVALID, "out", vxc_weights_import(fx.ctx, from, cube, 3, saved, saved));
    assert_line_still_sums();
}
