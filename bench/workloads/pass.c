#include "bench/workloads/pass.h"

const char *const pass_part_names[PASS_PARTS] = {"voxelize", "reduce", "map", "forward",
                                                 "backward", "down",   "up",  "pool"};

static const vxc_kernel_shape cube = VXC_KERNEL_SHAPE_INIT(3, 1), cell = VXC_KERNEL_SHAPE_INIT(2, 2);

static vxc_status allocate(pass *p, pass_result result, int64_t rows) {
    return vxc_tensor_alloc(p->ctx, rows, p->in.features.channels, p->in.features.dtype, &p->results[result]);
}

static vxc_status convolve(pass *p, vxc_kmap *map, pass_result from, pass_result to, int64_t rows) {
    vxc_tensor weights = p->in.weights;
    weights.rows = vxc_kmap_volume(map) * weights.channels;
    TRY(allocate(p, to, rows));
    return vxc_conv_forward(p->ctx, map, &p->results[from], &weights, &p->in.options, NULL, &p->results[to]);
}

static vxc_status backward(pass *p) {
    const vxc_tensor *r = p->results;
    TRY(allocate(p, PASS_GRAD_IN, p->voxel_count));
    TRY(allocate(p, PASS_GRAD_WEIGHTS, p->in.weights.rows));
    TRY(allocate(p, PASS_GRAD_BIAS, 1));
    vxc_conv_gradients gradients = {sizeof gradients, &r[PASS_GRAD_IN], &r[PASS_GRAD_WEIGHTS],
                                    &r[PASS_GRAD_BIAS]};
    return vxc_conv_backward(p->ctx, p->cube, &r[PASS_MEANS], &p->in.weights, &p->in.options,
                             &r[PASS_CONVOLVED], &gradients);
}

vxc_status pass_run_part(pass *p, pass_part part) {
    static const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    switch (part) {
    case PASS_VOXELIZE:
        TRY(vxc_voxelize(p->manager, &p->in.points, NULL, &grid, NULL, &p->voxels, &p->by_voxel));
        return vxc_coords_count(p->voxels, &p->voxel_count);
    case PASS_REDUCE:
        TRY(allocate(p, PASS_MEANS, p->voxel_count));
        return vxc_reduce(p->ctx, p->by_voxel, VXC_REDUCE_MEAN, &p->in.features, &p->results[PASS_MEANS]);
    case PASS_MAP: return vxc_kmap_create(p->voxels, p->voxels, &cube, &p->cube);
    case PASS_FORWARD: return convolve(p, p->cube, PASS_MEANS, PASS_CONVOLVED, p->voxel_count);
    case PASS_BACKWARD: return backward(p);
    case PASS_DOWN:
        TRY(vxc_coords_stride(p->voxels, cell.stride, 0, &p->cells));
        TRY(vxc_coords_count(p->cells, &p->cell_count));
        TRY(vxc_kmap_create(p->voxels, p->cells, &cell, &p->down));
        return convolve(p, p->down, PASS_CONVOLVED, PASS_COARSE, p->cell_count);
    case PASS_UP:
        TRY(vxc_kmap_create_transposed(p->cells, p->voxels, &cell, &p->up));
        return convolve(p, p->up, PASS_COARSE, PASS_RESTORED, p->voxel_count);
    default:
        TRY(vxc_rowmap_batch(p->voxels, &p->by_item));
        TRY(allocate(p, PASS_POOLED, 1));
        return vxc_reduce(p->ctx, p->by_item, VXC_REDUCE_MEAN, &p->results[PASS_RESTORED],
                          &p->results[PASS_POOLED]);
    }
}

vxc_status pass_run(pass *p) {
    for (pass_part part = 0; part < PASS_PARTS; part++) TRY(pass_run_part(p, part));
    return VXC_OK;
}

void pass_clear(pass *p) {
    for (int i = 0; i < PASS_RESULTS; i++) vxc_tensor_free(p->ctx, &p->results[i]);
    vxc_kmap_release(p->up);
    vxc_kmap_release(p->down);
    vxc_kmap_release(p->cube);
    vxc_rowmap_release(p->by_item);
    vxc_rowmap_release(p->by_voxel);
    vxc_coords_release(p->cells);
    vxc_coords_release(p->voxels);
    *p = (pass){.ctx = p->ctx, .manager = p->manager, .in = p->in};
}
