/* CUDA graphs. The helpers that wait, such as input(), must not run during a capture. */
#include "support/fields.h"
#include "support/layers.h"

static const struct {
    const char *name;
    allocator_kind kind;
    vxc_dtype dtype;
} setups[] = {{"pool-f32", POOL_ALLOCATOR, VXC_F32},
              {"pool-f16", POOL_ALLOCATOR, VXC_F16},
              {"arena-f32", ARENA_ALLOCATOR, VXC_F32},
              {"arena-f16", ARENA_ALLOCATOR, VXC_F16}};

static void set_up(int item) {
    use_allocator(make_allocator(setups[item].kind));
    fx.variant.dtype = setups[item].dtype;
    fx.at_capacity = true;
}

static void *end_capture(void) {
    void *graph = NULL;
    CUDA(end_capture(fx.stream, &graph));
    defer(cuda_api.destroy_graph, graph);
    return graph;
}

/* The map's first use is in the capture, so what that builds must not be taken as built outside it. */
TEST_TABLE(replays_a_convolution, ON_GPU, setups) {
    set_up(item);
    layer conv = make_layer(make_cube_map(random_set(3, 700, 2, STRIDE(1))),
                            (layer_spec){.cin = 19, .cout = 40, .parts = WITH_ALL});
    CUDA(begin_capture(fx.stream));
    OK(run_layer(&conv));
    void *graph = end_capture();
    fetch_rows(conv.out, 0, 1);

    for (int replay = 0; replay < 3; replay++) {
        note(NOTE_CASE, "replay %d", replay);
        check_layer(conv.map, conv.spec);
        conv.host.in = rounded(random_matrix(700, 19), fx.variant.dtype);
        store(conv.in, conv.host.in);
        CUDA(launch_graph(graph, fx.stream));
        assert_layer(&conv);
    }
}

/* In fp32 its layers are calls of their own, on scratch that has no memory until the graph runs. */
TEST_TABLE(replays_a_field, ON_GPU, setups) {
    set_up(item);
    const sample_field *kind = &sample_fields[FUSED_FIELD];
    vxc_field *field = NULL;
    OK(vxc_field_create(kind->inputs, kind->outputs, kind->encoding, kind->network, fx.variant.dtype,
                        &field));
    defer(release_field, field);
    const vxc_tensor *parameters = input(random_matrix(1, field_info(field).parameters), fx.variant.dtype);
    const vxc_tensor *in = input(random_matrix(50, kind->inputs), VXC_F32);
    const vxc_tensor *replayed = output(50, kind->outputs, VXC_F32),
                     *plain = output(50, kind->outputs, VXC_F32);
    OK(vxc_field_forward(fx.ctx, field, NULL, parameters, in, NULL, plain));
    CUDA(begin_capture(fx.stream));
    OK(vxc_field_forward(fx.ctx, field, NULL, parameters, in, NULL, replayed));
    void *graph = end_capture();
    CUDA(launch_graph(graph, fx.stream));
    assert_equal("the output", fetch(replayed), fetch(plain));
}

enum { POINTS = 900, CIN = 4, COUT = 16 };

/* Voxelises, averages and convolves with stride 2, and releases all that it made. */
static void queue_frame(vxc_manager *manager, const vxc_tensor *points, const vxc_tensor *values,
                        const vxc_tensor *means, const vxc_tensor *weights, const vxc_tensor *out) {
    size_t mark = scope_mark();
    vxc_coords *fine = NULL, *coarse = NULL;
    vxc_rowmap *voxel_of = NULL;
    vxc_kmap *map = NULL;
    MAKE(fine, vxc_voxelize(manager, points, NULL, GRID(0.2), NULL, &fine, &voxel_of));
    OWN(voxel_of);
    OK(vxc_reduce(fx.ctx, voxel_of, VXC_REDUCE_MEAN, values, means));
    MAKE(coarse, vxc_coords_stride(fine, STRIDE(2), 0, &coarse));
    MAKE(map, vxc_kmap_create(fine, coarse, CUBE(3, 2), &map));
    OK(vxc_conv_forward(fx.ctx, map, means, weights, NULL, NULL, out));
    unwind(mark);
}

TEST_TABLE(replays_a_frame_of_any_size, ON_GPU, setups) {
    set_up(item);
    vxc_dtype dtype = fx.variant.dtype;
    matrix values = rounded(random_matrix(POINTS, CIN), dtype),
           weights = rounded(random_matrix(27 * CIN, COUT), dtype);
    const vxc_tensor *points = output(POINTS, 3, VXC_F32), *means = output(POINTS, CIN, dtype);
    const vxc_tensor *out = output(POINTS, COUT, dtype), *device_values = input(values, dtype);
    const vxc_tensor *device_weights = input(weights, dtype);
    vxc_manager *manager = make_manager(3);
    CUDA(begin_capture(fx.stream));
    queue_frame(manager, points, device_values, means, device_weights, out);
    void *graph = end_capture();

    static const int finite_points[] = {POINTS, 0, 40, POINTS};
    for (int replay = 0; replay < COUNT(finite_points); replay++) {
        note(NOTE_CASE, "replay %d, with %d finite points", replay, finite_points[replay]);
        matrix cloud = rounded(random_matrix(POINTS, 3), VXC_F32);
        for (int64_t r = finite_points[replay]; r < POINTS; r++) row_of(cloud, r)[0] = NAN;
        store(points, cloud);
        store(means, zeros(0, CIN));
        store(out, zeros(0, COUT));
        CUDA(launch_graph(graph, fx.stream));

        oracle_voxels voxels = oracle_voxelize(cloud, zeros(POINTS, 1), 3, GRID(0.2), STRIDE(1));
        oracle_set fine = set_of(voxels.rows), coarse = oracle_stride(fine, STRIDE(2));
        matrix got = fetch_rows(means, fine.rows.rows, 1);
        double tolerance = tolerance_of(dtype, false);
        assert_close("means", got, oracle_reduce(voxels.map, fine.rows.rows, VXC_REDUCE_MEAN, values),
                     tolerance);
        assert_close("output", fetch_rows(out, coarse.rows.rows, 1),
                     oracle_conv(oracle_kmap(fine, coarse.rows, CUBE(3, 2), false), got, weights), tolerance);
    }
}

TEST(refuses_to_wait_and_stays_valid, ON_GPU) {
    fx.at_capacity = true;
    twin_map map = make_map(make_set(NULL, random_set(3, 300, 1, STRIDE(1))), CUBE(2, 2), TO_STRIDED, NULL);
    layer conv = make_layer(map, (layer_spec){.cin = 5, .cout = 7}), waiting = conv;
    waiting.options.path = VXC_PATH_EXPLICIT;
    void *host = scratch(300 * 7 * sizeof(float));
    int64_t count = 0;

    CUDA(begin_capture(fx.stream));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_context_synchronize(fx.ctx));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_coords_count(map.out.handle, &count));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_kmap_count(map.handle, &count));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_tensor_upload(fx.ctx, host, conv.in));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_tensor_download(fx.ctx, conv.out, host));
    REFUSED(VXC_ERR_CAPTURE, NULL, run_layer(&waiting));
    OK(run_layer(&conv));
    void *graph = end_capture();
    CUDA(launch_graph(graph, fx.stream));
    assert_layer(&conv);
    fx.at_capacity = false;
    assert_map(map);
}

TEST(refuses_plain_allocation_and_stays_valid, ON_GPU) {
    use_allocator(make_allocator(PLAIN_ALLOCATOR));
    const vxc_tensor *in = input(LINE_FEATURES, VXC_F32), *out = output(3, 1, VXC_F16);
    vxc_tensor tensor;
    CUDA(begin_capture(fx.stream));
    REFUSED(VXC_ERR_CAPTURE, NULL, vxc_tensor_alloc(fx.ctx, 4, 4, VXC_F32, &tensor));
    OK(vxc_tensor_copy(fx.ctx, in, out));
    void *graph = end_capture();
    CUDA(launch_graph(graph, fx.stream));
    assert_equal("copy", fetch(out), LINE_FEATURES);
}

/* The graph never runs, so a cache that kept the captured set would serve garbage. */
TEST(keeps_captured_objects_in_their_capture, ON_GPU) {
    use_allocator(make_allocator(ARENA_ALLOCATOR));
    twin_set set = make_set(NULL, random_set(3, 100, 1, STRIDE(1)));
    const vxc_tensor *rows = output(100, 4, VXC_I32);
    vxc_coords *captured = NULL;
    CUDA(begin_capture(fx.stream));
    MAKE(captured, vxc_coords_stride(set.handle, STRIDE(2), 0, &captured));
    end_capture();
    REFUSED(VXC_ERR_CAPTURE, "set", vxc_coords_read(captured, rows));
    assert_set(make_strided(set, STRIDE(2)));
}
