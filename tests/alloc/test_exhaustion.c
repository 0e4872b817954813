/* Running out of memory must give a status, leak nothing, and leave the objects fit for a retry. */
#include "support/layers.h"

enum { POINTS = 300, CHANNELS = 8 };

/* A small network whose tensors are all at capacity. */
typedef struct network {
    vxc_manager *manager;
    const vxc_tensor *points, *values, *weights, *means, *hidden, *out;
    struct {
        vxc_coords *fine, *coarse, *expanded, *generated;
        vxc_rowmap *voxel_of;
        vxc_kmap *down, *up;
        vxc_filter *filter;
    } made;
} network;

static void release_made(void *object) {
    network *net = object;
    vxc_coords *sets[] = {net->made.fine, net->made.coarse, net->made.expanded, net->made.generated};
    for (int i = 0; i < COUNT(sets); i++) vxc_coords_release(sets[i]);
    vxc_rowmap_release(net->made.voxel_of);
    vxc_kmap_release(net->made.down);
    vxc_kmap_release(net->made.up);
    vxc_filter_release(net->made.filter);
}

static vxc_status run_step(network *net, int step) {
    vxc_conv_options options = variant_options();
    int64_t pairs = 0;
    switch (step) {
    case 0:
        return vxc_voxelize(net->manager, net->points, NULL, GRID(0.25), NULL, &net->made.fine,
                            &net->made.voxel_of);
    case 1: return vxc_reduce(fx.ctx, net->made.voxel_of, VXC_REDUCE_MEAN, net->values, net->means);
    case 2: return vxc_coords_stride(net->made.fine, STRIDE(2), POINTS, &net->made.coarse);
    case 3: return vxc_coords_expand(net->made.fine, CUBE(3, 2), 0, &net->made.expanded);
    case 4: return vxc_coords_generate(net->made.coarse, CUBE(2, 2), 0, &net->made.generated);
    case 5: return vxc_kmap_create(net->made.fine, net->made.coarse, CUBE(3, 2), &net->made.down);
    case 6: return vxc_kmap_create_transposed(net->made.coarse, net->made.fine, CUBE(3, 2), &net->made.up);
    case 7: return vxc_filter_create(fx.ctx, net->weights, 27, &options, &net->made.filter);
    case 8: return vxc_filter_apply(fx.ctx, net->made.down, net->means, net->made.filter, NULL, net->hidden);
    case 9:
        return vxc_conv_forward(fx.ctx, net->made.up, net->hidden, net->weights, &options, NULL, net->out);
    default: return vxc_kmap_count(net->made.up, &pairs);
    }
}

enum { STEPS = 11 };

/* Repeats the step that runs out of memory, with the failures switched off. */
static void run_network(network *net) {
    size_t mark = scope_mark();
    net->made = (network){0}.made;
    defer(release_made, net);
    for (int step = 0; step < STEPS; step++) {
        note(NOTE_LAYER, "step %d", step);
        int64_t refusals = fx.refusals;
        vxc_status status = run_step(net, step);
        if (fx.refusals > refusals) {
            REFUSED(VXC_ERR_NO_MEMORY, NULL, status);
            fx.keep_failing = false;
            status = run_step(net, step);
        }
        OK(status);
    }
    unwind(mark);
}

TEST_EACH(survives_each_failed_allocation, ON_BOTH | EACH_VARIANT, 2, item ? "lasting" : "once") {
    vxc_dtype dtype = fx.variant.dtype;
    network net = {.manager = make_manager(3),
                   .points = input(random_matrix(POINTS, 3), VXC_F32),
                   .values = input(random_matrix(POINTS, CHANNELS), dtype),
                   .weights = input(random_matrix(27 * CHANNELS, CHANNELS), dtype),
                   .means = output(POINTS, CHANNELS, dtype),
                   .hidden = output(POINTS, CHANNELS, dtype)};
    const vxc_tensor *expected = output(POINTS, CHANNELS, dtype);
    net.out = expected;
    run_network(&net);
    size_t live = usage_of(&fx.counting).live_bytes;

    int64_t nth = 0;
    do {
        note(NOTE_CASE, "allocation %" PRId64 " fails", ++nth);
        fx.fail_in = nth;
        fx.keep_failing = item;
        fx.refusals = 0;
        net.out = output(POINTS, CHANNELS, dtype);
        run_network(&net);
        assert_same_bits("output", net.out, expected);
        ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, live);
    } while (fx.refusals > 0);
    fx.fail_in = 0;
    ck_assert_int_gt(nth, 8);
}

TEST(survives_a_full_arena, ON_BOTH) {
    use_allocator(make_allocator(ARENA_ALLOCATOR));
    vxc_tensor tensor;
    REFUSED(VXC_ERR_NO_MEMORY, "arena", vxc_tensor_alloc(fx.ctx, 1 << 20, 1 << 10, VXC_F32, &tensor));
    ck_assert_ptr_null(tensor.data);
    assert_line_still_sums();
}

/* compute-sanitizer reports the refused CUDA call. */
TEST_EACH(survives_a_full_gpu, ON_GPU, ARENA_ALLOCATOR, allocator_names[item]) {
    use_allocator(make_allocator(item));
    vxc_tensor tensor;
    REFUSED(VXC_ERR_NO_MEMORY, NULL, vxc_tensor_alloc(fx.ctx, 1 << 30, 1 << 20, VXC_F32, &tensor));
    assert_line_still_sums();
}
