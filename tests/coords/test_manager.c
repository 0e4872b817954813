#include "support/layers.h"

static size_t live_bytes(void) { return usage_of(&fx.counting).live_bytes; }

static twin_set make_coarse_set(vxc_manager *manager) {
    return make_set(manager, random_set(3, 80, 2, STRIDE(2)));
}

TEST(serves_a_repeated_request_from_the_cache, ON_BOTH) {
    twin_set set = make_coarse_set(NULL), target = make_set(set.manager, random_set(3, 80, 2, STRIDE(1)));
    for (output_rule rule = 0; rule < OUTPUT_RULES; rule++) {
        twin_map first = make_map(set, CUBE(3, 2), rule, &target);
        /* The cache must hold them without the caller's help. */
        drop(first.handle);
        if (first.out.handle != target.handle) drop(first.out.handle);
        uint64_t launches = diagnostics().launches, allocations = usage_of(&fx.counting).allocations;

        /* Axes past D are no part of the shape. */
        vxc_kernel_shape same = VXC_KERNEL_SHAPE_INIT(3, 2);
        same.size[3] = same.stride[4] = same.dilation[6] = 9;
        twin_map second = make_map(set, &same, rule, &target);
        ck_assert_ptr_eq(second.handle, first.handle);
        ck_assert_ptr_eq(second.out.handle, first.out.handle);
        ck_assert_uint_eq(diagnostics().launches, launches);
        ck_assert_uint_eq(usage_of(&fx.counting).allocations, allocations);
        assert_map(second);
    }
    ck_assert_ptr_eq(make_strided(set, STRIDE(1)).handle, set.handle);
}

TEST(tells_shapes_apart, ON_BOTH) {
    static const int32_t along_x[] = {0, 0, 0, 1, 0, 0, 2, 0, 0}, along_z[] = {0, 0, 0, 1, 0, 0, 0, 0, 2};
    const size_t size = sizeof(vxc_kernel_shape);
    const vxc_kernel_shape shapes[] = {
        {size, VXC_REGION_CUBE, {3, 1, 1}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_CUBE, {1, 3, 1}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_CUBE, {3, 1, 1}, {1, 1, 1}, {2, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_CUBE, {3, 1, 1}, {2, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_CROSS, {3, 1, 1}, {1, 1, 1}, {1, 1, 1}, 0, NULL, {0}, {0}},
        {size, VXC_REGION_LIST, {3, 1, 1}, {1, 1, 1}, {1, 1, 1}, 3, along_x, {0}, {0}},
        {size, VXC_REGION_LIST, {3, 1, 1}, {1, 1, 1}, {1, 1, 1}, 2, along_x, {0}, {0}},
        {size, VXC_REGION_LIST, {3, 1, 1}, {1, 1, 1}, {1, 1, 1}, 3, along_z, {0}, {0}}};
    twin_set set = make_coarse_set(NULL);
    for (int i = 0; i < COUNT(shapes); i++)
        for (output_rule rule = 0; rule < OUTPUT_RULES; rule++)
            assert_map(make_map(set, &shapes[i], rule, &set));
}

TEST(tells_sources_apart, ON_BOTH) {
    vxc_manager *manager = make_manager(3);
    twin_set kept = make_coarse_set(manager);
    uint64_t last_id = 0;
    /* A new set is likely to get the address of the one before. */
    for (int round = 0; round < 5; round++) {
        size_t mark = scope_mark();
        twin_set set = make_coarse_set(manager);
        ck_assert_uint_gt(info_of(set.handle).id, last_id);
        last_id = info_of(set.handle).id;
        assert_map(make_map(set, CUBE(2, 2), TO_STRIDED, NULL));
        assert_map(make_map(kept, CUBE(3, 1), TO_GIVEN, &set));
        assert_map(make_map(set, CUBE(3, 1), TO_GIVEN, &kept));
        unwind(mark);
    }
}

TEST(drops_what_came_from_a_released_set, ON_BOTH) {
    twin_set kept = make_coarse_set(NULL);
    size_t before = live_bytes(), mark = scope_mark();
    twin_set set = make_coarse_set(kept.manager);
    size_t with_set = live_bytes(), inner = scope_mark();
    for (output_rule rule = 0; rule < OUTPUT_RULES; rule++)
        make_strided(make_map(set, CUBE(2, 2), rule, &kept).in, STRIDE(3));
    make_map(make_strided(set, STRIDE(2)), CUBE(2, 2), TRANSPOSED_TO_GIVEN, &set);
    make_map(kept, CUBE(3, 1), TO_GIVEN, &set);
    make_map(set, CUBE(3, 1), TO_GIVEN, &set);
    unwind(inner);
    ck_assert_uint_gt(live_bytes(), with_set);
    unwind(mark);
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(keeps_memory_flat, ON_BOTH) {
    twin_set kept = make_set(NULL, LINE);
    const vxc_tensor *rows = input(LINE.rows, VXC_I32);
    size_t early = 0;
    for (int round = 1; round <= (fx.gpu ? 1000 : 10000); round++) {
        size_t mark = scope_mark();
        vxc_coords *set = NULL, *coarse = NULL;
        vxc_kmap *map = NULL;
        MAKE(set, vxc_coords_create(kept.manager, rows, NULL, &set));
        MAKE(coarse, vxc_coords_stride(set, STRIDE(2), 0, &coarse));
        MAKE(map, vxc_kmap_create(kept.handle, coarse, CUBE(2, 2), &map));
        unwind(mark);
        if (round == 10) early = live_bytes();
    }
    ck_assert_uint_eq(live_bytes(), early);
}

TEST(lets_a_map_keep_its_sets, ON_BOTH) {
    fx.at_capacity = true;
    twin_map map = make_map(make_coarse_set(NULL), CUBE(3, 2), TO_STRIDED, NULL);
    layer conv = make_layer(map, (layer_spec){.cin = 3, .cout = 5});
    ck_assert_ptr_eq(vxc_coords_retain(map.in.handle), map.in.handle);
    vxc_coords_release(map.in.handle);
    drop(map.in.manager);
    drop(map.in.handle);
    drop(map.out.handle);
    OK(run_layer(&conv));
    assert_layer(&conv);
}

TEST(lets_a_derived_set_outlive_its_parent, ON_BOTH) {
    twin_set set = make_coarse_set(NULL), coarse = make_strided(set, STRIDE(2));
    drop(set.handle);
    drop(set.manager);
    assert_map(make_map(coarse, CUBE(3, 2), TO_STRIDED, NULL));
}

TEST(releases_in_any_order, ON_BOTH) {
    const vxc_tensor *rows = input(LINE.rows, VXC_I32), *weights = input(filled(8, 1, 1), VXC_F32);
    vxc_context_options options = {sizeof options, fx.device, 0, fx.stream, &fx.counting};
    size_t before = live_bytes();
    for (int round = 0; round < 40; round++) {
        note(NOTE_CASE, "round %d", round);
        vxc_context *ctx = NULL;
        vxc_manager *manager = NULL;
        vxc_coords *fine = NULL, *coarse = NULL;
        vxc_rowmap *went = NULL;
        vxc_kmap *down = NULL, *up = NULL;
        vxc_filter *filter = NULL;
        MAKE(ctx, vxc_context_create(&options, &ctx));
        MAKE(manager, vxc_manager_create(ctx, 3, &manager));
        MAKE(fine, vxc_coords_unique(manager, rows, NULL, &fine, &went));
        OWN(went);
        MAKE(coarse, vxc_coords_stride(fine, STRIDE(2), 0, &coarse));
        MAKE(down, vxc_kmap_create(fine, coarse, CUBE(2, 2), &down));
        MAKE(up, vxc_kmap_create_transposed(coarse, fine, CUBE(2, 2), &up));
        MAKE(filter, vxc_filter_create(ctx, weights, 8, NULL, &filter));
        const void *objects[] = {ctx, manager, fine, went, coarse, down, up, filter};
        for (int left = COUNT(objects); left > 0; left--) {
            int pick = random_int(0, left - 1);
            drop(objects[pick]);
            objects[pick] = objects[left - 1];
        }
        ck_assert_uint_eq(live_bytes(), before);
    }
    void (*const releases[])(void *) = {release_context, release_manager, release_coords,   release_kmap,
                                        release_rowmap,  release_filter,  release_allocator};
    for (int i = 0; i < COUNT(releases); i++) releases[i](NULL);
}
