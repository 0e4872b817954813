/* An error that other code left in the CUDA runtime. compute-sanitizer reports the planted launches, so leave
 * this suite out there. */
#include "support/layers.h"

static void assert_blocked(int planted, vxc_status status, const char *call) {
    ck_assert_msg(status == VXC_ERR_PENDING, "%s gave %s", call, vxc_status_name(status));
    ck_assert_int_eq(diagnostics().pending_error, planted);
}

#define BLOCKED(call) assert_blocked(planted, call, #call)

TEST(is_reported_and_left_pending, ON_GPU) {
    twin_map map = make_cube_map(LINE);
    layer conv = make_layer(map, (layer_spec){.cin = 4, .cout = 8});
    const vxc_tensor *rows = input(LINE.rows, VXC_I32);
    vxc_coords *set = NULL;
    vxc_kmap *other = NULL;
    vxc_filter *filter = NULL;
    uint64_t launches = diagnostics().launches;
    ck_assert_int_eq(diagnostics().pending_error, 0);

    int planted = cuda_api.launch_no_blocks();
    ck_assert_int_ne(planted, 0);
    ck_assert_int_eq(diagnostics().pending_error, planted);
    BLOCKED(run_layer(&conv));
    BLOCKED(vxc_coords_create(map.in.manager, rows, NULL, &set));
    BLOCKED(vxc_coords_stride(map.in.handle, STRIDE(2), 0, &set));
    BLOCKED(vxc_kmap_create(map.in.handle, map.in.handle, CUBE(5, 1), &other));
    BLOCKED(vxc_filter_create(fx.ctx, conv.weights, 27, NULL, &filter));
    BLOCKED(vxc_context_synchronize(fx.ctx));
    ck_assert_uint_eq(diagnostics().launches, launches);

    ck_assert_int_eq(cuda_api.take_error(), planted);
    OK(run_layer(&conv));
    assert_layer(&conv);
}

TEST(survives_releases, ON_GPU) {
    size_t mark = scope_mark();
    make_cube_map(LINE);
    int planted = cuda_api.launch_no_blocks();
    ck_assert_int_ne(planted, 0);
    unwind(mark);
    ck_assert_int_eq(cuda_api.take_error(), planted);
}

/* Shows that the unrelated work in ops/empty would notice an error left behind. */
TEST(breaks_unrelated_work, ON_GPU) {
    int sum = 0, planted = cuda_api.launch_no_blocks();
    ck_assert_int_ne(planted, 0);
    ck_assert_int_eq(cuda_api.sum_below(32, &sum), planted);
}
