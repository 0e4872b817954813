/* Where the operands lie: strides, alignment and shared buffers. */
#include "support/layers.h"

static twin_map small_map(void) { return make_cube_map(random_set(2, 150, 2, STRIDE(1))); }

/* Aligned channel counts, so that the packed call takes the vectorised code and the others cannot. */
TEST(strides_and_shifts, ON_BOTH | EACH_VARIANT) {
    static const layout places[] = {{0, 1}, {1, 0}, {8, 0}, {6, 2}};
    const layer_spec packed = {.cin = 32, .cout = 48, .parts = WITH_ALL};
    twin_map map = small_map();
    for (int i = 0; i < 5 * COUNT(places); i++) {
        layer_spec spec = packed;
        layout *operands[] = {&spec.in, &spec.weights, &spec.out, &spec.residual, &spec.vectors};
        *operands[i % 5] = places[i / 5];
        check_layer(map, spec);
    }
}

/* The padding is NaN, so a vector load that runs past the channels shows. */
TEST(odd_channels_in_aligned_rows, ON_BOTH | EACH_VARIANT) {
    twin_map map = small_map();
    for (int channels = 1; channels < 16; channels += 2) {
        layout aligned = {16 - channels, 0};
        check_layer(
            map, (layer_spec){channels, channels, WITH_ALL, aligned, aligned, aligned, aligned, .sample = 1});
    }
}

TEST(columns_of_one_buffer, ON_BOTH | EACH_VARIANT) {
    static const int64_t widths[][2] = {{8, 8}, {32, 64}, {5, 3}};
    twin_map map = small_map();
    for (int i = 0; i < COUNT(widths); i++) {
        int64_t cin = widths[i][0], cout = widths[i][1];
        layer conv = make_layer(map, (layer_spec){.cin = cin, .cout = cout, .parts = WITH_RESIDUAL});
        matrix others = side_by_side(conv.host.in, conv.host.residual);
        const vxc_tensor *buffer = output(others.rows, cout + others.cols, fx.variant.dtype);
        store(buffer, side_by_side(filled(others.rows, cout, NAN), others));
        vxc_tensor out = vxc_tensor_columns(*buffer, 0, cout), in = vxc_tensor_columns(*buffer, cout, cin);
        vxc_tensor residual = vxc_tensor_columns(*buffer, cout + cin, cout);
        conv.epilogue.residual = &residual;
        OK(vxc_conv_forward(fx.ctx, map.handle, &in, conv.weights, &conv.options, &conv.epilogue, &out));
        matrix all = fetch(buffer);
        assert_close("output", columns(all, 0, cout), expected_output(&conv),
                     tolerance_of(fx.variant.dtype, fx.variant.tf32));
        assert_equal("the other columns", columns(all, cout, others.cols), others);
    }
}
