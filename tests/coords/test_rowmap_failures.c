/* Bad arguments and faults, in the calls that make and use row maps. */
#include "support/rowmaps.h"

#define INVALID(words, ...) REFUSED(VXC_ERR_INVALID, words, __VA_ARGS__)

TEST(map_makers_refuse_bad_arguments, ON_BOTH) {
    twin_set line = make_set(NULL, LINE);
    const vxc_tensor *index = input(zeros(3, 1), VXC_I32), *points = input(zeros(3, 3), VXC_F32);
    vxc_rowmap *map = scratch(1);
    INVALID("index", vxc_rowmap_create(fx.ctx, points, 1, &map));
    ck_assert_ptr_null(map);
    INVALID("rows", vxc_rowmap_create(fx.ctx, index, -1, &map));
    REFUSED(VXC_ERR_RANGE, "rows", vxc_rowmap_create(fx.ctx, index, VXC_MAX_ROWS + 1, &map));
    INVALID("out", vxc_rowmap_create(fx.ctx, index, 1, NULL));
    INVALID("set", vxc_rowmap_batch(NULL, &map));
    INVALID("items", vxc_rowmap_match(NULL, line.handle, &map));
    INVALID("managers", vxc_rowmap_match(make_set(NULL, LINE).handle, line.handle, &map));
    INVALID("rows", vxc_rowmap_find(index, line.handle, &map));
    INVALID("grid", vxc_rowmap_locate(points, NULL, NULL, line.handle, &map));
    INVALID("grid->size", vxc_rowmap_interpolate(points, NULL, GRID(0), line.handle, &map));
    INVALID("points", vxc_rowmap_interpolate(output(3, 2, VXC_F32), NULL, NULL, line.handle, &map));
    INVALID("batch", vxc_rowmap_interpolate(points, output(2, 1, VXC_I32), NULL, line.handle, &map));
}

TEST(set_makers_refuse_bad_arguments, ON_BOTH) {
    twin_set line = make_set(NULL, LINE);
    const vxc_tensor *mask = input(zeros(3, 1), VXC_U8);
    const vxc_tensor *bad_masks[] = {NULL, output(3, 1, VXC_I32), output(2, 1, VXC_U8), output(3, 2, VXC_U8)};
    vxc_coords *set = scratch(1), *sets[] = {line.handle, NULL};
    for (int i = 0; i < COUNT(bad_masks); i++)
        INVALID("mask", vxc_coords_prune(line.handle, bad_masks[i], 0, &set, NULL));
    ck_assert_ptr_null(set);
    INVALID("capacity", vxc_coords_prune(line.handle, mask, -1, &set, NULL));
    INVALID("out", vxc_coords_prune(line.handle, mask, 0, NULL, NULL));
    INVALID("points", vxc_coords_splat(line.manager, mask, NULL, NULL, NULL, &set, NULL));
    INVALID("sets", vxc_coords_union(NULL, 1, 0, &set));
    INVALID("count", vxc_coords_union(sets, 0, 0, &set));
    INVALID("sets[0]", vxc_coords_union(sets + 1, 1, 0, &set));
    vxc_coords *bad_sets[] = {NULL, make_set(NULL, LINE).handle, make_strided(line, STRIDE(2)).handle};
    for (int i = 0; i < COUNT(bad_sets); i++) {
        sets[1] = bad_sets[i];
        INVALID("sets[1]", vxc_coords_union(sets, 2, 0, &set));
    }
}

TEST(map_users_refuse_bad_arguments, ON_BOTH) {
    vxc_rowmap *map = rowmap_by_index(MATRIX(1, 0, 1, 0), 2).handle;
    const vxc_tensor *items = output(3, 1, VXC_F32), *rows = output(2, 1, VXC_F32),
                     *list = output(3, 1, VXC_I32);
    INVALID("map", vxc_gather(fx.ctx, NULL, rows, items));
    INVALID("in", vxc_gather(fx.ctx, map, output(3, 1, VXC_F32), items));
    INVALID("out", vxc_gather(fx.ctx, map, rows, output(3, 1, VXC_F64)));
    INVALID("out overlaps in", vxc_gather(fx.ctx, map, &(vxc_tensor){items->data, 2, 1, 1, VXC_F32}, items));
    INVALID("reduction", vxc_reduce_backward(fx.ctx, map, VXC_REDUCE_MAX + 1, NULL, rows, items));
    INVALID("in is NULL", vxc_reduce_backward(fx.ctx, map, VXC_REDUCE_MAX, NULL, rows, items));
    INVALID("grad_in overlaps in", vxc_reduce_backward(fx.ctx, map, VXC_REDUCE_MAX, items, rows, items));
    INVALID("grad_out", vxc_reduce_backward(fx.ctx, map, VXC_REDUCE_SUM, NULL, items, items));
    INVALID("grad_in", vxc_reduce_backward(fx.ctx, map, VXC_REDUCE_SUM, NULL, rows, rows));
    INVALID("items", vxc_rowmap_group(map, output(2, 1, VXC_I32), list));
    for (int count = 0; count < 3; count++)
        INVALID("starts", vxc_rowmap_group(map, list, output(count, 1, VXC_I32)));
    INVALID("starts overlaps items", vxc_rowmap_group(map, list, list));

    map = rowmap_by_points((point_cloud){zeros(3, 3), zeros(3, 1), VXC_F32, NULL}, make_set(NULL, LINE), true)
              .handle;
    INVALID("reduction", vxc_reduce(fx.ctx, map, VXC_REDUCE_MEAN, output(3, 1, VXC_F32), items));
    INVALID("map is weighted", vxc_rowmap_group(map, list, output(4, 1, VXC_I32)));
    INVALID("out", vxc_rowmap_read(map, list));
    fetch_rows(items, 0, 1);
    fetch_rows(list, 0, 1);
}

/* The CPU reports a fault from the call, and a GPU from the count. */
static void assert_fault(vxc_status expected, const char *words, vxc_status status, vxc_coords **set) {
    if (!fx.gpu) {
        REFUSED(expected, words, status);
        ck_assert_ptr_null(*set);
        return;
    }
    MAKE(*set, status);
    int64_t count = 0;
    REFUSED(expected, words, vxc_coords_count(*set, &count));
}

TEST(set_makers_report_faults, ON_BOTH) {
    twin_set line = make_set(NULL, LINE);
    vxc_coords *set = NULL,
               *sets[] = {line.handle, make_set(line.manager, set_of(MATRIX(4, 1, 0, 0, 0))).handle};
    const vxc_tensor *mask = input(MATRIX(1, 255, 0, 128), VXC_U8), *origin = input(zeros(1, 3), VXC_F32);
    assert_fault(VXC_ERR_OVERFLOW, "2 rows", vxc_coords_prune(line.handle, mask, 1, &set, NULL), &set);
    assert_fault(VXC_ERR_OVERFLOW, "4 rows", vxc_coords_union(sets, 2, 3, &set), &set);
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.capacity = 7;
    assert_fault(VXC_ERR_OVERFLOW, "8 rows",
                 vxc_coords_splat(line.manager, origin, NULL, NULL, &options, &set, NULL), &set);
    assert_fault(VXC_ERR_RANGE, "batch index",
                 vxc_coords_splat(line.manager, origin, input(MATRIX(1, 1), VXC_I32), NULL, NULL, &set, NULL),
                 &set);
    const vxc_tensor *edge = input(MATRIX(3, 0, 0, 0, 0, INT32_MAX, 0), VXC_F64);
    assert_fault(VXC_ERR_RANGE, "row 1", vxc_coords_splat(line.manager, edge, NULL, NULL, NULL, &set, NULL),
                 &set);
}

TEST(a_set_with_a_fault_is_empty_and_passes_it_on, ON_GPU) {
    fx.at_capacity = true;
    twin_set line = make_set(NULL, LINE), faulty = {line.manager, NULL, set_of(zeros(0, 4))};
    MAKE(faulty.handle, vxc_coords_create(line.manager, input(zeros(3, 4), VXC_I32), NULL, &faulty.handle));
    twin_rowmap kept, into = rowmap_by_match(line, faulty), batch = rowmap_by_batch(faulty);
    twin_set derived[] = {make_pruned_set(faulty, zeros(0, 1), &kept),
                          make_union_set((twin_set[]){line, faulty}, 2)};
    assert_equal("gathered", gather_along(into, zeros(0, 2), VXC_F32), zeros(3, 2));
    assert_equal("gradient", reduce_backward_along(into, VXC_REDUCE_MAX, LINE_FEATURES, zeros(0, 1), VXC_F32),
                 zeros(3, 1));
    assert_equal("pooled", reduce_along(batch, VXC_REDUCE_MEAN, zeros(0, 2), VXC_F32), zeros(1, 2));
    assert_equal("pruned", gather_along(kept, zeros(0, 2), VXC_F32), zeros(0, 2));

    vxc_operand a = {output(3, 1, VXC_F32), NULL},
                b = {output(1, 1, VXC_F32), rowmap_by_index(zeros(3, 1), 1).handle};
    INVALID("b.map", vxc_combine(fx.ctx, faulty.handle, VXC_COMBINE_ADD, a, b, a.features));
    int64_t count = 0;
    for (int i = 0; i < COUNT(derived); i++)
        REFUSED(VXC_ERR_DUPLICATE, NULL, vxc_coords_count(derived[i].handle, &count));
    REFUSED(VXC_ERR_DUPLICATE, "items", vxc_gather(fx.ctx, kept.handle, a.features, output(3, 1, VXC_F32)));
}
