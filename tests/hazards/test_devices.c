/* Streams, graphs, a second GPU, repeatability and forks. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/shell.h"
#include "core/context.h"
#include "hazards/hazard.h"

static vxc_status ones_on(vxc_context *ctx, vxc_manager *manager, const vxc_tensor *rows,
                          const vxc_tensor *in, const vxc_tensor *weights, const vxc_tensor *out) {
    vxc_coords *set = NULL;
    vxc_kmap *map = NULL;
    vxc_status status = vxc_coords_create(manager, rows, NULL, &set);
    if (status == VXC_OK) status = vxc_kmap_create(set, set, CUBE(3, 1), &map);
    if (status == VXC_OK) status = vxc_conv_forward(ctx, map, in, weights, NULL, NULL, out);
    vxc_kmap_release(map);
    vxc_coords_release(set);
    return status;
}

/* A kernel's first launch waits for the device, which would hide a launch on the wrong stream. */
static void load_kernels(void) {
    fx.at_capacity = true;
    assert_line_still_sums();
}

HAZARD(inputs_that_arrive_late_on_the_stream, ON_GPU) {
    load_kernels();
    vxc_manager *manager = make_manager(3);
    const vxc_tensor *rows = output(3, 4, VXC_I32), *in = output(3, 1, VXC_F32), *out = output(3, 1, VXC_F32);
    const vxc_tensor *true_rows = input(LINE.rows, VXC_I32), *true_in = input(LINE_FEATURES, VXC_F32);
    const vxc_tensor *weights = input(filled(27, 1, 1), VXC_F32);
    CUDA(delay(50, fx.stream));
    CUDA(copy(rows->data, true_rows->data, 12 * sizeof(int32_t), fx.stream));
    CUDA(copy(in->data, true_in->data, 3 * sizeof(float), fx.stream));
    OK(ones_on(fx.ctx, manager, rows, in, weights, out));
    assert_equal("sums", fetch(out), LINE_SUMS);
}

static vxc_tensor upload_to(vxc_context *ctx, matrix m, vxc_dtype dtype) {
    char *bytes = scratch((size_t)(m.rows * m.cols) * vxc_dtype_size(dtype));
    for (int64_t i = 0; i < m.rows * m.cols; i++)
        encode(m.values[i], dtype, bytes + (size_t)i * vxc_dtype_size(dtype));
    vxc_tensor tensor;
    OK(vxc_tensor_alloc(ctx, m.rows, m.cols, dtype, &tensor));
    OK(vxc_tensor_upload(ctx, bytes, &tensor));
    return tensor;
}

HAZARD(a_gpu_that_is_not_current, ON_GPU) {
    int32_t count = 0;
    OK(vxc_device_count(&count));
    if (count < 2) skip_test("there is no second GPU");
    vxc_context_options options = {sizeof options, 1, 0, NULL, NULL};
    vxc_context *second = NULL;
    vxc_manager *manager = NULL;
    MAKE(second, vxc_context_create(&options, &second));
    MAKE(manager, vxc_manager_create(second, 3, &manager));
    vxc_tensor rows = upload_to(second, LINE.rows, VXC_I32), in = upload_to(second, LINE_FEATURES, VXC_F64);
    vxc_tensor weights = upload_to(second, filled(27, 1, 1), VXC_F64);
    vxc_tensor out = upload_to(second, zeros(3, 1), VXC_F64);
    matrix sums = zeros(3, 1);
    OK(ones_on(second, manager, &rows, &in, &weights, &out));
    OK(vxc_tensor_download(second, &out, sums.values));
    assert_equal("sums", sums, LINE_SUMS);
    REFUSED(VXC_ERR_INVALID, "in is in memory of GPU 0, not of GPU 1",
            ones_on(second, manager, &rows, input(LINE_FEATURES, VXC_F64), &weights, &out));
    int current = -1;
    CUDA(get_device(&current));
    ck_assert_int_eq(current, 0);
}

HAZARD(a_graph_replays_on_new_features, ON_GPU) {
    load_kernels();
    vxc_manager *manager = make_manager(3);
    const vxc_tensor *rows = input(LINE.rows, VXC_I32), *in = input(LINE_FEATURES, VXC_F32);
    const vxc_tensor *weights = input(filled(27, 1, 1), VXC_F32), *out = output(3, 1, VXC_F32);
    void *graph = NULL;
    CUDA(begin_capture(fx.stream));
    REFUSED(VXC_ERR_CAPTURE, "capture", vxc_context_synchronize(fx.ctx));
    OK(ones_on(fx.ctx, manager, rows, in, weights, out));
    CUDA(end_capture(fx.stream, &graph));
    defer(cuda_api.destroy_graph, graph);
    CUDA(launch_graph(graph, fx.stream));
    assert_equal("first launch", fetch(out), LINE_SUMS);
    store(in, MATRIX(1, 2, 4, 8));
    CUDA(launch_graph(graph, fx.stream));
    assert_equal("second launch", fetch(out), MATRIX(1, 6, 14, 12));
}

/* The fixture's allocator fills all scratch with NaN. The CPU, which is far slower, has three runs. */
HAZARD(repeats_100_times_on_50000_voxels, ON_BOTH) {
    enum { VOXELS = 50000, CHANNELS = 128 };
    fx.variant.dtype = VXC_F16;
    twin_set set = make_set(NULL, random_set(3, VOXELS, 1, STRIDE(1)));
    layer conv = make_layer(make_map(set, CUBE(2, 2), TO_STRIDED, NULL),
                            (layer_spec){.cin = CHANNELS, .cout = CHANNELS, .sample = 101});
    static const char *const names[] = {"rows", "output", "input gradient", "weight gradient"};
    const vxc_tensor *rows = input(set.expected.rows, VXC_I32);
    const vxc_tensor *results[] = {output(conv.out->rows, 4, VXC_I32), conv.out,
                                   output(VOXELS, CHANNELS, VXC_F16),
                                   output(8 * CHANNELS, CHANNELS, VXC_F16)};
    vxc_conv_gradients gradients = {sizeof gradients, results[2], results[3], NULL};
    size_t sizes[COUNT(results)];
    uint16_t *first[COUNT(results)], *got = scratch(VOXELS * CHANNELS * sizeof *got);
    for (int i = 0; i < COUNT(results); i++) {
        sizes[i] = (size_t)(results[i]->rows * results[i]->channels) * vxc_dtype_size(results[i]->dtype);
        first[i] = scratch(sizes[i]);
    }
    for (int run = 0; run < (fx.gpu ? 100 : 3); run++) {
        size_t mark = scope_mark();
        layer again = conv;
        vxc_coords *fine = NULL, *coarse = NULL;
        int64_t count = 0;
        MAKE(fine, vxc_coords_create(make_manager(3), rows, NULL, &fine));
        MAKE(coarse, vxc_coords_stride(fine, STRIDE(2), 0, &coarse));
        OK(vxc_coords_count(coarse, &count));
        MAKE(again.map.handle, vxc_kmap_create(fine, coarse, CUBE(2, 2), &again.map.handle));
        for (int i = 0; i < COUNT(results); i++) device_fill(results[i]->data, 0xFF, sizes[i]);
        OK(vxc_coords_read(coarse, results[0]));
        OK(run_layer(&again));
        OK(vxc_conv_backward(fx.ctx, again.map.handle, conv.in, conv.weights, NULL, conv.out, &gradients));
        for (int i = 0; i < COUNT(results); i++) {
            device_copy(run ? got : first[i], results[i]->data, sizes[i]);
            ck_assert_msg(!run || memcmp(got, first[i], sizes[i]) == 0, "run %d changes the %s", run,
                          names[i]);
        }
        unwind(mark);
    }
    assert_equal(names[0], fetch(results[0]), conv.map.out.expected.rows);
    assert_layer(&conv);
    for (int i = 1; i < COUNT(results); i++)
        for (size_t k = 0; k < sizes[i] / sizeof *got; k++)
            if ((first[i][k] & 0x7C00) == 0x7C00) ck_abort_msg("the %s is not finite at %zu", names[i], k);
}

/* OpenMP's threads do not survive a fork, so a parallel loop in the child would hang. */
HAZARD(a_forked_child_voxelizes, ON_CPU) {
    vxc_manager *manager = make_manager(3);
    matrix points = random_matrix(50000, 3);
    int64_t expected = tensor_rows(make_voxels(manager, points, VXC_F32, NULL, GRID(0.1), NULL).set);
    const vxc_tensor *tensor = input(points, VXC_F32);
    pid_t child = fork_child();
    if (child == 0) {
        vxc_coords *set = NULL;
        int64_t count = 0;
        if (vxc_voxelize(manager, tensor, NULL, GRID(0.1), NULL, &set, NULL) == VXC_OK)
            vxc_coords_count(set, &count);
        vxc_context_options on_gpu = {sizeof on_gpu, 0, 0, NULL, NULL};
        vxc_context *ctx = NULL;
        if (getenv("VOXCONV_TEST_CHILD_USES_GPU") && vxc_context_create(&on_gpu, &ctx) != VXC_OK) _exit(2);
        _exit(count != expected);
    }
    assert_child_succeeds(child);
}

/* A child can start CUDA only if its parent has not. This process has, so a new one runs the test above. */
HAZARD(host_work_leaves_the_gpu_to_a_forked_child, ON_GPU) {
    char self[PATH_MAX] = "";
    ck_assert_int_gt(readlink("/proc/self/exe", self, sizeof self - 1), 0);
    enter_folder();
    outcome run = shell_finish(shell_start(text("unset VOXCONV_TEST_RESUME_FD; VOXCONV_TEST_CHILD_USES_GPU=1 "
                                                "'%s' --backend cpu a_forked_child_voxelizes",
                                                self)));
    ck_assert_msg(run.code == 0 && strstr(run.out, " 1 passed"), "%.600s%.300s", run.out, run.err);
}

/* The context owns a pool, a cuBLAS handle and a tensor, and the child drops its last reference. */
HAZARD(a_child_forked_after_gpu_use_is_refused, ON_GPU) {
    use_allocator(NULL);
    fx.variant.path = VXC_PATH_EXPLICIT;
    assert_line_still_sums();
    ck_assert_ptr_nonnull(fx.ctx->gpu.blas);
    vxc_manager *manager = make_manager(3);
    vxc_coords *set = make_set(manager, LINE).handle;
    vxc_tensor tensor = upload_to(fx.ctx, LINE_FEATURES, VXC_F64);
    matrix values = zeros(3, 1);
    pid_t child = fork_child();
    if (child == 0) {
        vxc_context_options options = {sizeof options, fx.device, 0, NULL, NULL};
        vxc_context *ctx = NULL;
        exit_unless_refused_for_the_fork("create", vxc_context_create(&options, &ctx));
        exit_unless_refused_for_the_fork("download", vxc_tensor_download(fx.ctx, &tensor, values.values));
        exit_unless_refused_for_the_fork("synchronize", vxc_context_synchronize(fx.ctx));
        vxc_diagnostics diagnostics = VXC_DIAGNOSTICS_INIT;
        vxc_cuda_info cuda = VXC_CUDA_INFO_INIT;
        if (vxc_context_diagnostics(fx.ctx, &diagnostics) != VXC_OK || !diagnostics.pending_error) _exit(2);
        if (vxc_cuda_get_info(&cuda) != VXC_OK || cuda.driver_version) _exit(3);
        vxc_coords_release(set);
        vxc_manager_release(manager);
        vxc_context_release(fx.ctx);
        _exit(0);
    }
    assert_child_succeeds(child);
    OK(vxc_tensor_download(fx.ctx, &tensor, values.values));
    assert_equal("the parent's tensor", values, LINE_FEATURES);
}
