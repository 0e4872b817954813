/* A few rows that lie gigabytes apart. */
#include "hazards/hazard.h"
#include "support/backprop.h"

/* A row stride of 64 MiB puts the last rows past 2^32 bytes, yet touches few pages. */
HAZARD(offsets_past_32_bits, ON_BOTH | EACH_VARIANT) {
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

/* The three tensors of rows are columns of one buffer, of which only those columns are ever touched. */
HAZARD(rows_beyond_4_gib, ON_GPU | EACH_VARIANT) {
    enum { CHANNELS = 8, ROW_BYTES = 256 };
    const size_t pitch = ((size_t)1 << 31) + ROW_BYTES;
    vxc_dtype dtype = fx.variant.dtype;
    vxc_tensor wide = {device_scratch(2 * pitch + ROW_BYTES), 3, 3 * CHANNELS,
                       (int64_t)(pitch / vxc_dtype_size(dtype)), dtype};
    backprop net = make_backprop(
        make_cube_map(LINE), (backprop_spec){.cin = CHANNELS,
                                             .cout = CHANNELS,
                                             .wanted = 1 << GRAD_IN | 1 << GRAD_WEIGHTS | 1 << GRAD_BIAS});
    backprop far = net;
    static const int moved[] = {IN, GRAD_OUT, GRAD_IN};
    vxc_tensor views[COUNT(moved)];
    for (int i = 0; i < COUNT(moved); i++) {
        views[i] = vxc_tensor_columns(wide, i * CHANNELS, CHANNELS);
        OK(vxc_tensor_copy(fx.ctx, net.tensors[moved[i]], &views[i]));
        far.tensors[moved[i]] = &views[i];
    }
    OK(run_backward(&far));
    OK(vxc_tensor_copy(fx.ctx, far.tensors[GRAD_IN], net.tensors[GRAD_IN]));
    assert_backprop(&net);
}

/* The last cell is past element 2^31. The CPU only touches a few pages, as filling all would take seconds. */
HAZARD(addresses_gigabytes_of_cells, ON_BOTH) {
    vxc_dense_grid grid = {sizeof grid, 2, {1025, 1024, 1024}, {0}, VXC_EVERY_AXIS(1)};
    int64_t cells = INT64_C(1025) * 1024 * 1024;
    uint16_t *memory = device_scratch((size_t)(2 * cells) * sizeof *memory), *last = memory + 2 * cells - 1;
    vxc_tensor dense = vxc_tensor_view(memory, 2, cells, VXC_F16);
    twin_set corner = make_set(NULL, set_of(MATRIX(4, 1, 1024, 1023, 1023)));
    const vxc_tensor *seven = input(MATRIX(1, 7), VXC_F16), *out = output(1, 1, VXC_F16);
    device_copy(last, seven->data, sizeof *last);
    OK(vxc_from_dense(fx.ctx, corner.handle, &grid, &dense, out));
    assert_equal("read", fetch(out), MATRIX(1, 7));

    vxc_dense_grid strip = {sizeof strip, 2, {1}, {0}, {1}};
    vxc_tensor spread = {memory, 2, 1, 2 * cells - 1, VXC_F16};
    const vxc_tensor *five = input(MATRIX(1, 5), VXC_F16);
    twin_set second_item = make_set(NULL, set_of(MATRIX(2, 1, 0)));
    OK(vxc_to_dense(fx.ctx, second_item.handle, &strip, five, &spread));
    twin_set found = second_item;
    MAKE(found.handle, vxc_coords_from_dense(found.manager, &strip, &spread, 0, &found.handle));
    assert_set(found);
    device_copy(out->data, last, sizeof *last);
    assert_equal("written through a long stride", fetch(out), MATRIX(1, 5));
    if (!fx.gpu) return;

    device_copy(last - 1, seven->data, sizeof *last);
    OK(vxc_to_dense(fx.ctx, corner.handle, &grid, seven, &dense));
    const vxc_tensor *tail = output(1, 2, VXC_F16);
    device_copy(tail->data, last - 1, 2 * sizeof *last);
    assert_equal("written", fetch(tail), MATRIX(2, 0, 7));
}
