/* Tensors from the context, copies, and imported weights. */
#include "sequences/steps.h"

typedef struct live_tensor {
    live base;
    vxc_tensor view;
    matrix values; /* no values until they are uploaded */
} live_tensor;

static vxc_dtype draw_type(void) { return (vxc_dtype)random_int(VXC_F32, VXC_U8); }

static void allocate(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    live_tensor *tensor = scratch(sizeof *tensor);
    int64_t rows = draw_count(300), channels = draw_channels(rows);
    if (spoil("a negative size")) rows = -1;
    if (spoil_as(STATUS(RANGE), "too many channels")) channels = INT64_C(1) << 31;
    vxc_dtype dtype = enumerator("dtype", draw_type());
    say("rows=%" PRId64 " channels=%" PRId64, rows, channels);
    if (!CALL(vxc_tensor_alloc, context_argument(false), rows, channels, dtype, required(&tensor->view)))
        return;
    add_live(tensor, TENSOR, &tensor->view);
    CHECK(tensor->view.rows == rows && tensor->view.channels == channels && tensor->view.dtype == dtype);
    CHECK(!tensor->view.data == !(rows && channels));
}

static char *host_rows(matrix values, vxc_dtype dtype, bool filled_in) {
    size_t size = vxc_dtype_size(dtype), count = (size_t)(values.rows * values.cols);
    if (count ? spoil("no host memory") : one_in(2)) return NULL;
    char *host = scratch(count * size);
    for (size_t i = 0; filled_in && i < count; i++) encode(values.values[i], dtype, host + i * size);
    return host;
}

static bool upload(const vxc_tensor *to, matrix values, vxc_dtype dtype) {
    const char *host = host_rows(values, dtype, true);
    return CALL(vxc_tensor_upload, context_argument(false), host, to);
}

static void download(const vxc_tensor *from, matrix values, vxc_dtype dtype) {
    char *host = host_rows(values, dtype, false);
    reports_faults();
    if (!CALL(vxc_tensor_download, context_argument(false), from, host)) return;
    matrix got = zeros(values.rows, values.cols);
    for (int64_t i = 0; i < got.rows * got.cols; i++)
        got.values[i] = decode(host + (size_t)i * vxc_dtype_size(dtype), dtype);
    compare_with("host", got, (estimate){.value = values}, 0, 0);
}

/* It must hold its values whatever has been allocated and freed since. */
static void revisit_tensor(void) {
    live_tensor *tensor = pick_usable(TENSOR);
    if (!tensor) return;
    begin_call(tensor->base.context);
    vxc_dtype dtype = tensor->view.dtype;
    if (tensor->values.values) {
        download(live_argument(tensor), tensor->values, dtype);
        return;
    }
    matrix values = draw_values(tensor->view.rows, tensor->view.channels, dtype);
    if (upload(live_argument(tensor), values, dtype)) tensor->values = values;
    keep_scratch();
}

static void copy_a_view(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    extent rows = plain_rows(draw_count(700));
    vxc_dtype dtype = draw_type(), other = dtype <= VXC_BF16 ? draw_float_type() : dtype;
    matrix values = draw_values(rows.rows, draw_channels(rows.rows), dtype);
    int call = random_int(0, 3), freedom = ANY_ROWS | ANY_COLUMNS | ANY_TYPE;
    if (call == 0) {
        const vxc_tensor *to = wanted("tensor", rows, values.cols, dtype, freedom);
        if (upload(to, values, dtype)) expect_exactly(to, values);
    } else if (call == 1) {
        download(given("tensor", rows, values, dtype, freedom), values, dtype);
    } else {
        const vxc_tensor *in = given("in", rows, values, dtype, freedom);
        const vxc_tensor *out = wanted("out", rows, values.cols, other, ANY_FLOAT);
        if (CALL(vxc_tensor_copy, context_argument(false), in, out))
            expect_exactly(out, rounded(values, other));
    }
}

/* `saved` is read as a flat array. */
static matrix imported(vxc_weight_layout layout, const vxc_kernel_shape *shape, int dims, matrix saved,
                       int64_t volume, int64_t cin, int64_t cout) {
    bool pointwise = volume == 1;
    for (int axis = 0; axis < dims; axis++) pointwise = pointwise && shape->stride[axis] == 1;
    if (pointwise && layout <= VXC_LAYOUT_SPCONV_RSCK) layout = VXC_LAYOUT_SPCONV_RSCK;
    matrix out = zeros(volume * cin, cout);
    for (int64_t i = 0; i < out.rows * cout; i++) {
        int64_t co = i % cout, ci = i / cout % cin, j = i / cout / cin, k = 0;
        for (int64_t axis = 0, rest = j; axis < dims; rest /= shape->size[axis++])
            k = k * shape->size[axis] + rest % shape->size[axis];
        const int64_t places[] = {[VXC_LAYOUT_SPCONV_KRSC] = (co * volume + k) * cin + ci,
                                  [VXC_LAYOUT_SPCONV_RSKC] = (k * cout + co) * cin + ci,
                                  [VXC_LAYOUT_SPCONV_RSCK] = (k * cin + ci) * cout + co,
                                  [VXC_LAYOUT_TORCHSPARSE] = ((volume % 2 ? j : k) * cin + ci) * cout + co,
                                  [VXC_LAYOUT_TORCH] = (co * cin + ci) * volume + k};
        out.values[i] = saved.values[places[layout]];
    }
    return out;
}

static void import_weights(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    int dims = random_int(1, 4);
    vxc_kernel_shape shape = draw_shape(dims, NULL, 27, false);
    if (shape.region == VXC_REGION_CROSS && !one_in(4)) shape.region = VXC_REGION_CUBE;
    if (shape.region == VXC_REGION_CROSS || shape.region == VXC_REGION_LIST) refuse(STATUS(INVALID));
    int64_t volume = oracle_offsets(&shape, dims).rows, cin = draw_width(9), cout = draw_width(17);
    vxc_dtype from = draw_float_type(), to = draw_float_type();
    vxc_weight_layout layout = enumerator("layout", random_int(0, VXC_LAYOUT_TORCH));
    matrix values = one_in(2) ? draw_values(cout, volume * cin, from) : draw_values(volume, cin * cout, from);
    const vxc_tensor *saved = given("saved", plain_rows(values.rows), values, from, ANY_FLOAT);
    const vxc_tensor *out = wanted("out", plain_rows(volume * cin), cout, to, ANY_FLOAT);
    if (CALL(vxc_weights_import, context_argument(false), layout, shape_argument(&shape, dims), dims, saved,
             out))
        expect_exactly(out, rounded(imported(layout, &shape, dims, values, volume, cin, cout), to));
}

const step tensor_steps[] = {
    {allocate, 4}, {revisit_tensor, 8}, {copy_a_view, 12}, {import_weights, 6}, {NULL, 0}};
