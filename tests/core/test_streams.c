#include "support/layers.h"

enum { DELAY_MS = 100 };

/* Queues a delay, and then the copy that turns a tensor of poison into `m`. */
static const vxc_tensor *arrives_late(matrix m, vxc_dtype dtype) {
    const vxc_tensor *source = input(m, dtype), *late = output(m.rows, m.cols, dtype);
    CUDA(delay(DELAY_MS, fx.stream));
    CUDA(copy(late->data, source->data, (size_t)(m.rows * m.cols) * vxc_dtype_size(dtype), fx.stream));
    return late;
}

/* A kernel's first launch waits for the device, which would hide a launch on the wrong stream. */
static void load_kernels(void) {
    fx.at_capacity = true;
    assert_line_still_sums();
}

TEST(orders_work_on_a_non_blocking_stream, ON_GPU) {
    load_kernels();
    vxc_manager *manager = make_manager(3);
    const vxc_tensor *in = input(LINE_FEATURES, VXC_F32), *weights = input(filled(27, 1, 1), VXC_F32);
    const vxc_tensor *out = output(3, 1, VXC_F32), *rows = arrives_late(LINE.rows, VXC_I32);
    vxc_coords *set = NULL;
    vxc_kmap *map = NULL;
    MAKE(set, vxc_coords_create(manager, rows, NULL, &set));
    MAKE(map, vxc_kmap_create(set, set, CUBE(3, 1), &map));
    OK(vxc_conv_forward(fx.ctx, map, in, weights, NULL, NULL, out));
    ck_assert_msg(cuda_api.is_busy(fx.stream), "a call waited for the stream");
    assert_equal("sums", fetch(out), LINE_SUMS);
}

static void move_to(void *stream) {
    OK(vxc_context_set_stream(fx.ctx, stream));
    fx.stream = stream;
}

TEST(orders_a_new_stream_after_the_old, ON_GPU) {
    load_kernels();
    void *first = fx.stream, *second = NULL;
    CUDA(create_stream(&second));
    defer(cuda_api.destroy_stream, second);
    twin_map map = make_cube_map(LINE);
    const vxc_tensor *weights = input(filled(27, 1, 1), VXC_F32), *out = output(3, 1, VXC_F32);
    const vxc_tensor *in = arrives_late(LINE_FEATURES, VXC_F32);
    move_to(second);
    OK(vxc_conv_forward(fx.ctx, map.handle, in, weights, NULL, NULL, out));
    ck_assert_msg(cuda_api.is_busy(second), "the new stream did not wait for the old, or the host did");
    assert_equal("sums", fetch(out), LINE_SUMS);

    /* cuBLAS must follow too. */
    fx.variant.path = VXC_PATH_EXPLICIT;
    assert_line_still_sums();
    move_to(NULL);
    assert_line_still_sums();
    move_to(first);
    assert_line_still_sums();
}

static vxc_stream_info stream_info(void) {
    vxc_stream_info info = VXC_STREAM_INFO_INIT;
    OK(vxc_context_query_stream(fx.ctx, &info));
    return info;
}

/* Item 0 goes on with the context's own stream, and item 1 with another of the caller's. */
TEST_EACH(outlives_a_stream_that_it_has_let_go, ON_GPU, 2, item ? "moved" : "detached") {
    use_allocator(NULL); /* the fixture's insists on the fixture's stream */
    load_kernels();
    void *first = fx.stream, *doomed = NULL;
    twin_map map = make_cube_map(LINE);
    const vxc_tensor *weights = input(filled(27, 1, 1), VXC_F32), *out = output(3, 1, VXC_F32);
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert(stream_info().idle);
    CUDA(create_stream(&doomed));
    move_to(doomed);
    const vxc_tensor *in = arrives_late(LINE_FEATURES, VXC_F32);
    OK(vxc_context_detach_stream(fx.ctx));
    OK(vxc_context_detach_stream(fx.ctx));
    cuda_api.destroy_stream(doomed);
    fx.stream = first;
    if (item) move_to(first);
    OK(vxc_conv_forward(fx.ctx, map.handle, in, weights, NULL, NULL, out));
    ck_assert(!stream_info().idle);
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert(stream_info().idle);
    move_to(first);
    assert_equal("sums", fetch(out), LINE_SUMS);
}

TEST(names_each_capture, ON_GPU) {
    uint64_t names[2];
    for (int i = 0; i < COUNT(names); i++) {
        void *graph = NULL;
        ck_assert_uint_eq(stream_info().capture, 0);
        CUDA(begin_capture(fx.stream));
        names[i] = stream_info().capture;
        OK(vxc_context_detach_stream(fx.ctx));
        ck_assert_uint_eq(stream_info().capture, names[i]);
        ck_assert(!stream_info().idle);
        CUDA(end_capture(fx.stream, &graph));
        cuda_api.destroy_graph(graph);
        move_to(fx.stream);
    }
    ck_assert(names[0] && names[1] && names[0] != names[1]);
}

TEST(has_none_on_the_cpu, ON_CPU) {
    OK(vxc_context_detach_stream(fx.ctx));
    ck_assert(stream_info().idle && !stream_info().capture);
    REFUSED(VXC_ERR_INVALID, "info", vxc_context_query_stream(fx.ctx, NULL));
    OK(vxc_context_set_stream(fx.ctx, NULL));
    REFUSED(VXC_ERR_INVALID, "stream", vxc_context_set_stream(fx.ctx, scratch(1)));
}
