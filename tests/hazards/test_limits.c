/* Input past each limit of the engine. tests/io/ has the limits of files. */
#include <stdio.h>

#include "bench/harness/common.h"
#include "hazards/refusal.h"

LIMIT(axes, ON_BOTH, VXC_ERR_INVALID, "not 1 to 7") {
    return vxc_manager_create(fx.ctx, VXC_MAX_DIMS + 1, &b->made_manager);
}

LIMIT(threads, ON_CPU, VXC_ERR_INVALID, "options->threads") {
    vxc_context *ctx = NULL;
    return vxc_context_create(
        &(vxc_context_options){sizeof(vxc_context_options), fx.device, INT32_MAX, NULL, NULL}, &ctx);
}

LIMIT(rows_of_a_set, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_create(b->manager, HUGE_TENSOR(TOO_MANY, 4, VXC_I32), NULL, &b->set);
}

LIMIT(rows_to_merge, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_unique(b->manager, HUGE_TENSOR(TOO_MANY, 4, VXC_I32), NULL, &b->set, &b->rowmap);
}

LIMIT(rows_to_find, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_rowmap_find(HUGE_TENSOR(TOO_MANY, 4, VXC_I32), b->line, &b->rowmap);
}

LIMIT(rows_of_a_row_map, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    vxc_tensor index = vxc_tensor_columns(*b->rows, 0, 1);
    return vxc_rowmap_create(fx.ctx, &index, TOO_MANY, &b->rowmap);
}

LIMIT(rows_of_a_union, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    static vxc_coords *sets[LONG_ROWS];
    for (int i = 0; i < LONG_ROWS; i++) sets[i] = b->long_line;
    return vxc_coords_union(sets, LONG_ROWS, 0, &b->set);
}

LIMIT(rows_of_a_linear_layer, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    const vxc_tensor *features = HUGE_TENSOR(TOO_MANY, 3, VXC_F32);
    return vxc_linear_forward(fx.ctx, NULL, features, b->points, NULL, NULL, features);
}

LIMIT(points, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_voxelize(b->manager, HUGE_TENSOR(TOO_MANY, 3, VXC_F32), NULL, GRID(1), NULL, &b->set,
                        &b->rowmap);
}

LIMIT(corners_to_splat, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_splat(b->manager, HUGE_TENSOR(VXC_MAX_ROWS / 8 + 1, 3, VXC_F32), NULL, NULL, NULL,
                            &b->set, &b->rowmap);
}

LIMIT(corners_to_interpolate, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_rowmap_interpolate(HUGE_TENSOR(VXC_MAX_ROWS / 8 + 1, 3, VXC_F32), NULL, NULL, b->line,
                                  &b->rowmap);
}

LIMIT(capacity, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_stride(b->line, STRIDE(2), TOO_MANY, &b->set);
}

LIMIT(batch_index, ON_BOTH, VXC_ERR_RANGE, "input row 1") {
    vxc_tensor two_rows = vxc_tensor_view(b->rows->data, 2, 4, VXC_I32);
    return vxc_coords_create(b->manager, &two_rows, NULL, &b->set);
}

LIMIT(negative_batch_index, ON_BOTH, VXC_ERR_RANGE, "input row 2") {
    vxc_coords_options options = VXC_COORDS_OPTIONS_INIT;
    options.batch_size = INT32_MAX;
    return vxc_coords_create(b->manager, b->rows, &options, &b->set);
}

LIMIT(voxel_coordinates, ON_BOTH, VXC_ERR_RANGE, "int32") {
    return vxc_voxelize(b->manager, b->points, NULL, GRID(0x1p-29), NULL, &b->set, NULL);
}

LIMIT(tensor_stride, ON_BOTH, VXC_ERR_RANGE, "int32") {
    vxc_coords *coarser = NULL;
    TRY(vxc_coords_stride(b->line, STRIDE(1 << 30), 0, &b->set));
    return vxc_coords_stride(b->set, STRIDE(2), 0, &coarser);
}

LIMIT(offsets_of_a_cube, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_VOLUME") {
    return vxc_kmap_create(b->line, b->line, CUBE(33, 1), &b->kmap);
}

LIMIT(offsets_past_int64, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_VOLUME") {
    return vxc_coords_generate(b->line, CUBE(INT32_MAX, 1), 0, &b->set);
}

LIMIT(offsets_of_a_list, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_VOLUME") {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.region = VXC_REGION_LIST;
    shape.offset_count = VXC_MAX_VOLUME + 1;
    shape.offsets = b->unreadable;
    return vxc_kmap_create(b->line, b->line, &shape, &b->kmap);
}

LIMIT(offsets_of_a_filter, ON_BOTH, VXC_ERR_INVALID, "not 1 to 32768") {
    return vxc_filter_create(fx.ctx, b->points, VXC_MAX_VOLUME + 1, NULL, &b->filter);
}

LIMIT(length_of_an_offset, ON_BOTH, VXC_ERR_RANGE, "int32") {
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(5, 1);
    shape.dilation[2] = 1 << 30;
    return vxc_kmap_create(b->line, b->line, &shape, &b->kmap);
}

LIMIT(channels_of_a_tensor, ON_BOTH, VXC_ERR_RANGE, "too large") {
    return vxc_tensor_alloc(fx.ctx, 1, INT64_C(1) << 31, VXC_U8, &b->tensor);
}

LIMIT(rows_of_a_tensor, ON_BOTH, VXC_ERR_RANGE, "too large") {
    return vxc_tensor_alloc(fx.ctx, INT64_C(1) << 47, 1, VXC_U8, &b->tensor);
}

LIMIT(input_channels_of_a_layer, ON_CPU, VXC_ERR_RANGE, "channels") {
    return vxc_filter_create(fx.ctx, HUGE_TENSOR((1 << 27) + 1, 1, VXC_F32), 1, NULL, &b->filter);
}

LIMIT(output_channels_of_a_layer, ON_CPU, VXC_ERR_RANGE, "channels") {
    return vxc_filter_create(fx.ctx, HUGE_TENSOR(1, (1 << 27) + 1, VXC_F32), 1, NULL, &b->filter);
}

LIMIT(rows_of_weights, ON_CPU, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_filter_create(fx.ctx, HUGE_TENSOR(VXC_MAX_ROWS + 64, 1, VXC_F32), 64, NULL, &b->filter);
}

LIMIT(generated_rows, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_generate(b->long_line, CUBE(32, 1), 0, &b->set);
}

LIMIT(expanded_rows_whatever_the_capacity, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_expand(b->long_line, CUBE(32, 1), 1000, &b->set);
}

LIMIT(generated_rows_over_the_capacity, ON_BOTH, VXC_ERR_OVERFLOW, "needs 34816 rows") {
    return vxc_coords_generate(b->line, CUBE(32, 1), 1000, &b->set);
}

#define DENSE_GRID(batch_size, x, y, z)                                                                      \
    (&(vxc_dense_grid){sizeof(vxc_dense_grid), batch_size, {x, y, z}, {0}, VXC_EVERY_AXIS(1)})

LIMIT(cells_of_a_dense_array, ON_BOTH, VXC_ERR_RANGE, "INT32_MAX") {
    return vxc_to_dense(fx.ctx, b->line, DENSE_GRID(1, 2048, 1024, 1024), b->points, b->scores);
}

LIMIT(cells_to_search, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_coords_from_dense(b->manager, DENSE_GRID(2, 513, 1024, 1024), NULL, 0, &b->set);
}

/* Within every limit, and so a proof that the cap holds. */
LIMIT(memory, ON_BOTH, VXC_ERR_NO_MEMORY, "could not supply") {
    return vxc_coords_from_dense(b->manager, DENSE_GRID(1, 32, 1024, 1024), NULL, 0, &b->set);
}

LIMIT(points_of_a_plan, ON_BOTH, VXC_ERR_RANGE, "VXC_MAX_ROWS") {
    return vxc_plan_create(fx.ctx, b->unet, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(TOO_MANY), &b->plan);
}

static vxc_status run_plan(workbench *b, int64_t max_points, int64_t voxels) {
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(max_points);
    options.capacity_count = 1;
    options.capacities = &voxels;
    vxc_frame frame = frame_of(b->points, b->scores);
    TRY(vxc_plan_create(fx.ctx, b->unet, &options, &b->plan));
    TRY(vxc_plan_bind(b->plan, NULL, 0));
    TRY(vxc_plan_run(b->plan, &frame));
    return vxc_plan_wait(b->plan, NULL);
}

LIMIT(capacity_of_a_stage, ON_BOTH, VXC_ERR_INVALID, "VXC_MAX_ROWS") { return run_plan(b, 3, TOO_MANY); }
LIMIT(points_of_a_frame, ON_BOTH, VXC_ERR_OVERFLOW, "3 rows") { return run_plan(b, 2, 0); }
LIMIT(voxels_of_a_frame, ON_BOTH, VXC_ERR_OVERFLOW, "3 rows") { return run_plan(b, 3, 2); }

/* The stage before the one at fault would take gigabytes. */
LIMIT(growth_in_a_plan, ON_BOTH, VXC_ERR_RANGE, "n2") {
    return vxc_plan_create(fx.ctx, b->growing, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(130000), &b->plan);
}

LIMIT(elements_of_a_models_tensor, ON_CPU, VXC_ERR_RANGE, "elements") {
    return vxc_model_add_tensor(b->unet, "huge", HUGE_TENSOR(TOO_MANY, 1, VXC_F32));
}

LIMIT(channels_of_a_model, ON_CPU, VXC_ERR_RANGE, "limit of 65536") {
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.grid = GRID(1);
    input.feature_count = 65537;
    input.features = b->unreadable;
    return vxc_model_create(&input, &(vxc_model *){NULL});
}

LIMIT(nodes_of_a_model, ON_CPU, VXC_ERR_RANGE, "at most 4096 nodes") {
    char name[16];
    for (int i = 0; i <= 4096; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        TRY(vxc_model_add_node(b->unet, &(vxc_node)VXC_NODE_INIT(VXC_OP_ACTIVATION, name, "input")));
    }
    return VXC_OK;
}

LIMIT(tensors_of_a_model, ON_CPU, VXC_ERR_RANGE, "at most 16384 tensors") {
    char name[16];
    for (int i = 0; i <= 16384; i++) {
        (void)snprintf(name, sizeof name, "%d", i);
        TRY(vxc_model_add_tensor(b->unet, name, b->points));
    }
    return VXC_OK;
}
