/* An allocator that is really full must give a status, and leave the context fit for use. */
#include "support/layers.h"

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
