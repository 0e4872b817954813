/* Where the operands lie: strides, alignment, shared buffers and offsets past 32 bits. */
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

/* A row stride of 64 MiB puts the last rows past 2^32 bytes, yet touches few pages. */
TEST(offsets_past_32_bits, ON_BOTH | EACH_VARIANT) {
    enum { ROWS = 66, CHANNELS = 16, PITCH = 1 << 26 };
    layer conv = make_layer(make_cube_map(random_set(2, ROWS, 1, STRIDE(1))),
                            (layer_spec){.cin = CHANNELS, .cout = CHANNELS});
    vxc_dtype dtype = fx.variant.dtype;
    vxc_tensor wide = vxc_tensor_view(device_scratch((size_t)ROWS * PITCH), ROWS,
                                      PITCH / (int64_t)vxc_dtype_size(dtype), dtype);
    vxc_tensor in = vxc_tensor_columns(wide, 0, CHANNELS), out = vxc_tensor_columns(wide, CHANNELS, CHANNELS);
    OK(vxc_tensor_copy(fx.ctx, conv.in, &in));
    OK(vxc_conv_forward(fx.ctx, conv.map.handle, &in, conv.weights, &conv.options, NULL, &out));
    OK(vxc_tensor_copy(fx.ctx, &out, conv.out));
    assert_layer(&conv);
}

static const struct {
    const char *name;
    vxc_dtype dtype;
    int64_t rows;
} huge[] = {{"f32", VXC_F32, (1 << 21) + 1}, {"f16", VXC_F16, (1 << 23) + 1}};

/* The input repeats a block of rows, and identity weights must give it back. */
TEST_TABLE(gigabytes_of_rows, ON_GPU, huge) {
    enum { CHANNELS = 256, BLOCK = 509 };
    vxc_dtype dtype = huge[item].dtype;
    int64_t rows = huge[item].rows;
    size_t row_size = CHANNELS * vxc_dtype_size(dtype), size = (size_t)rows * row_size;
    matrix block = rounded(random_matrix(BLOCK, CHANNELS), dtype), line = zeros(rows, 2);
    matrix weights = zeros(3 * CHANNELS, CHANNELS);
    for (int64_t r = 0; r < rows; r++) row_of(line, r)[1] = (double)r;
    for (int c = 0; c < CHANNELS; c++) row_of(weights, CHANNELS + c)[c] = 1;

    char *from = device_scratch(size), *to = device_scratch(size);
    device_copy(from, input(block, dtype)->data, BLOCK * row_size);
    for (size_t done = BLOCK * row_size; done < size; done *= 2)
        device_copy(from + done, from, done < size - done ? done : size - done);
    device_fill(to, 0xFF, size);
    vxc_tensor in = vxc_tensor_view(from, rows, CHANNELS, dtype),
               out = vxc_tensor_view(to, rows, CHANNELS, dtype);
    OK(vxc_conv_forward(fx.ctx, make_cube_map(set_of(line)).handle, &in, input(weights, dtype), NULL, NULL,
                        &out));

    const vxc_tensor *sample = output(1, CHANNELS, dtype);
    for (int64_t r = 0; r < rows; r += rows / 16) {
        device_copy(sample->data, to + (size_t)r * row_size, row_size);
        assert_equal(text("row %" PRId64, r), fetch(sample), (matrix){1, CHANNELS, row_of(block, r % BLOCK)});
    }
}
