#include "support/twins.h"

#include <string.h>

vxc_manager *make_manager(int dims) {
    vxc_manager *manager = NULL;
    MAKE(manager, vxc_manager_create(fx.ctx, dims, &manager));
    return manager;
}

vxc_coords_options options_of(oracle_set set) {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = set.batch_size;
    memcpy(options.tensor_stride, set.stride, sizeof set.stride);
    return options;
}

vxc_coords_info info_of(const vxc_coords *set) {
    vxc_coords_info info = VXC_COORDS_INFO_INIT;
    OK(vxc_coords_get_info(set, &info));
    return info;
}

twin_set make_set(vxc_manager *manager, oracle_set rows) {
    twin_set set = {manager ? manager : make_manager(dims_of(rows)), NULL, rows};
    vxc_coords_options options = options_of(rows);
    MAKE(set.handle, vxc_coords_create(set.manager, input(rows.rows, VXC_I32), &options, &set.handle));
    return set;
}

twin_set make_strided(twin_set in, const int32_t *stride) {
    twin_set out = {in.manager, NULL, oracle_stride(in.expected, stride)};
    MAKE(out.handle, vxc_coords_stride(in.handle, stride, 0, &out.handle));
    return out;
}

static twin_set make_outputs(twin_set in, const vxc_kernel_shape *shape, output_rule rule) {
    if (rule == TO_STRIDED) return make_strided(in, shape->stride);
    bool expand = rule == TO_EXPANDED;
    twin_set out = {in.manager, NULL, (expand ? oracle_expand : oracle_generate)(in.expected, shape)};
    MAKE(out.handle, (expand ? vxc_coords_expand : vxc_coords_generate)(in.handle, shape, 0, &out.handle));
    return out;
}

static const char *axes_text(const int32_t *values, int dims) {
    const char *list = text("%d", values[0]);
    for (int axis = 1; axis < dims; axis++) list = text("%s,%d", list, values[axis]);
    return list;
}

static void note_geometry(oracle_set in, const vxc_kernel_shape *shape, output_rule rule) {
    static const char *const rules[] = {"strided", "expanded", "given", "transposed", "generative"};
    static const char *const regions[] = {"cube", "cross", "list", "padded"};
    int dims = dims_of(in);
    note(NOTE_GEOMETRY,
         "%s, %" PRId64 " input rows near %.0f, batch size %d, tensor stride %s; %s of %" PRId64
         ", size %s, stride %s, dilation %s, padding %s, extent %s",
         rules[rule], in.rows.rows, in.rows.rows ? in.rows.values[1] : 0, in.batch_size,
         axes_text(in.stride, dims), regions[shape->region], oracle_offsets(shape, dims).rows,
         axes_text(shape->size, dims), axes_text(shape->stride, dims), axes_text(shape->dilation, dims),
         axes_text(shape->padding, dims), axes_text(shape->extent, dims));
}

twin_map make_map(twin_set in, const vxc_kernel_shape *shape, output_rule rule, const twin_set *target) {
    note_geometry(in.expected, shape, rule);
    bool given = rule == TO_GIVEN || rule == TRANSPOSED_TO_GIVEN;
    twin_map map = {NULL, in, given ? *target : make_outputs(in, shape, rule), *shape,
                    rule == TRANSPOSED_TO_GIVEN || rule == TO_GENERATED};
    if (map.transposed)
        MAKE(map.handle, vxc_kmap_create_transposed(in.handle, map.out.handle, shape, &map.handle));
    else
        MAKE(map.handle, vxc_kmap_create(in.handle, map.out.handle, shape, &map.handle));
    return map;
}

twin_map make_cube_map(oracle_set rows) {
    twin_set set = make_set(NULL, rows);
    return make_map(set, CUBE(3, 1), TO_GIVEN, &set);
}

twin_voxels make_voxels(vxc_manager *manager, matrix points, vxc_dtype dtype, const matrix *batch,
                        const vxc_voxel_grid *grid, const vxc_coords_options *options) {
    twin_voxels voxels = {.set.manager = manager};
    vxc_coords **set = &voxels.set.handle;
    MAKE(*set, vxc_voxelize(manager, input(rounded(points, dtype), dtype),
                            batch ? input(*batch, VXC_I32) : NULL, grid, options, set, &voxels.map));
    OWN(voxels.map);
    vxc_coords_options used = options ? *options : (vxc_coords_options)VXC_COORDS_OPTIONS_INIT;
    voxels.expected = oracle_voxelize(points, batch ? *batch : zeros(points.rows, 1), info_of(*set).dims,
                                      grid, used.tensor_stride);
    voxels.set.expected = (oracle_set){voxels.expected.rows, used.batch_size, {0}};
    memcpy(voxels.set.expected.stride, used.tensor_stride, sizeof used.tensor_stride);
    return voxels;
}

int64_t tensor_rows(twin_set set) {
    if (fx.at_capacity) return info_of(set.handle).capacity;
    int64_t count = -1;
    OK(vxc_coords_count(set.handle, &count));
    ck_assert_int_eq(count, set.expected.rows.rows);
    return count;
}

matrix read_set(twin_set set) {
    const vxc_tensor *rows = output(tensor_rows(set), set.expected.rows.cols, VXC_I32);
    OK(vxc_coords_read(set.handle, rows));
    return fetch_rows(rows, set.expected.rows.rows, 1);
}

matrix read_map(twin_map map) {
    const vxc_tensor *table = output(tensor_rows(map.out), vxc_kmap_volume(map.handle), VXC_I32);
    OK(vxc_kmap_read(map.handle, table));
    return fetch_rows(table, map.out.expected.rows.rows, 1);
}

matrix read_rowmap(const vxc_rowmap *map, int64_t items) {
    const vxc_tensor *rows = output(items, 1, VXC_I32);
    OK(vxc_rowmap_read(map, rows));
    return fetch(rows);
}

void assert_set(twin_set set) {
    vxc_coords_info info = info_of(set.handle);
    ck_assert_int_eq(info.dims, dims_of(set.expected));
    ck_assert_int_eq(info.batch_size, set.expected.batch_size);
    for (int axis = 0; axis < info.dims; axis++)
        ck_assert_int_eq(info.tensor_stride[axis], set.expected.stride[axis]);
    assert_equal("coordinates", read_set(set), set.expected.rows);
}

void assert_map(twin_map map) {
    assert_set(map.out);
    matrix expected = oracle_kmap(map.in.expected, map.out.expected.rows, &map.shape, map.transposed);
    assert_equal("kernel map", read_map(map), expected);
    if (fx.at_capacity) return;
    int64_t pairs = -1, expected_pairs = 0;
    for (int64_t i = 0; i < expected.rows * expected.cols; i++) expected_pairs += expected.values[i] >= 0;
    OK(vxc_kmap_count(map.handle, &pairs));
    ck_assert_int_eq(pairs, expected_pairs);
}

void assert_voxels(twin_voxels voxels) {
    assert_set(voxels.set);
    assert_equal("point-to-voxel map", read_rowmap(voxels.map, voxels.expected.map.rows),
                 voxels.expected.map);
    if (fx.at_capacity) return;
    ck_assert_int_eq(info_of(voxels.set.handle).non_finite, voxels.expected.non_finite);
    ck_assert_int_eq(info_of(voxels.set.handle).cropped, voxels.expected.cropped);
}
