/* Voxelises a lidar scan and runs a tiny U-Net on it in fp16: on the GPU if there is one, else on the CPU. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <voxconv/voxconv.h>

#include "scans/random.h"
#include "scans/scan.h"

static void check(vxc_status status) {
    if (status == VXC_OK) return;
    fprintf(stderr, "convolve_scan: %s\n", vxc_last_error());
    exit(1);
}

/* Milliseconds since the last call, once the device has caught up. */
static double lap(vxc_context *ctx) {
    static struct timespec last;
    struct timespec start = last;
    check(vxc_context_synchronize(ctx));
    clock_gettime(CLOCK_MONOTONIC, &last);
    return 1e3 * (double)(last.tv_sec - start.tv_sec) + 1e-6 * (double)(last.tv_nsec - start.tv_nsec);
}

/* The context owns these tensors, and frees them when it goes. */
static vxc_tensor tensor(vxc_context *ctx, int64_t rows, int64_t channels, vxc_dtype dtype) {
    vxc_tensor result;
    check(vxc_tensor_alloc(ctx, rows, channels, dtype, &result));
    return result;
}

static vxc_tensor to_half(vxc_context *ctx, vxc_tensor in) {
    vxc_tensor out = tensor(ctx, in.rows, in.channels, VXC_F16);
    check(vxc_tensor_copy(ctx, &in, &out));
    return out;
}

static vxc_tensor random_weights(vxc_context *ctx, int64_t volume, int64_t in, int64_t out) {
    static random_stream random;
    float *values = malloc(sizeof(float) * (size_t)(volume * in * out));
    if (!values) exit(1);
    for (int64_t i = 0; i < volume * in * out; i++) values[i] = (float)random_uniform(&random, -0.1, 0.1);
    vxc_tensor weights = tensor(ctx, volume * in, out, VXC_F32);
    check(vxc_tensor_upload(ctx, values, &weights));
    free(values);
    return to_half(ctx, weights);
}

/* relu(conv(in) + skip). The map alone decides whether it keeps the resolution, goes down or goes up. */
static vxc_tensor layer(vxc_context *ctx, vxc_kmap *map, vxc_tensor in, vxc_tensor weights, int64_t rows,
                        const vxc_tensor *skip) {
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.residual = skip;
    epilogue.relu = 1;
    vxc_tensor out = tensor(ctx, rows, weights.channels, VXC_F16);
    check(vxc_conv_forward(ctx, map, &in, &weights, NULL, &epilogue, &out));
    return out;
}

static void run_frame(vxc_context *ctx, vxc_manager *manager, vxc_tensor points, const vxc_tensor weights[4],
                      bool print) {
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.05);
    const vxc_kernel_shape cube = VXC_KERNEL_SHAPE_INIT(3, 1), halve = VXC_KERNEL_SHAPE_INIT(2, 2);
    vxc_coords *fine, *coarse;
    vxc_rowmap *point_to_voxel;
    vxc_kmap *at_fine, *down, *at_coarse, *up;
    int64_t voxels, coarse_voxels, pairs;
    lap(ctx);

    /* A voxel's features are the mean of its points. */
    check(vxc_voxelize(manager, &points, NULL, &grid, NULL, &fine, &point_to_voxel));
    check(vxc_coords_count(fine, &voxels));
    vxc_tensor means = tensor(ctx, voxels, SCAN_COLUMNS, VXC_F32);
    check(vxc_reduce(ctx, point_to_voxel, VXC_REDUCE_MEAN, &points, &means));
    double voxelise_ms = lap(ctx);

    check(vxc_coords_stride(fine, halve.stride, 0, &coarse));
    check(vxc_coords_count(coarse, &coarse_voxels));
    check(vxc_kmap_create(fine, fine, &cube, &at_fine));
    check(vxc_kmap_create(fine, coarse, &halve, &down));
    check(vxc_kmap_create(coarse, coarse, &cube, &at_coarse));
    check(vxc_kmap_create_transposed(coarse, fine, &halve, &up));
    double maps_ms = lap(ctx);

    vxc_tensor skip = layer(ctx, at_fine, to_half(ctx, means), weights[0], voxels, NULL);
    vxc_tensor x = layer(ctx, down, skip, weights[1], coarse_voxels, NULL);
    x = layer(ctx, at_coarse, x, weights[2], coarse_voxels, NULL);
    x = layer(ctx, up, x, weights[3], voxels, &skip);
    double layers_ms = lap(ctx);

    check(vxc_kmap_count(at_fine, &pairs));
    if (print) {
        printf("voxels: %" PRId64 "\npairs: %" PRId64 "\n", voxels, pairs);
        printf("output: %" PRId64 " x %" PRId64 "\n", x.rows, x.channels);
        printf("voxelise: %.3f ms\n4 maps: %.3f ms\n4 layers: %.3f ms\n", voxelise_ms, maps_ms, layers_ms);
    }
    vxc_kmap *maps[] = {at_fine, down, at_coarse, up};
    for (int i = 0; i < 4; i++) vxc_kmap_release(maps[i]);
    vxc_rowmap_release(point_to_voxel);
    vxc_coords_release(coarse);
    vxc_coords_release(fine);
}

int main(int argc, char **argv) {
    if (argc != 2 || argv[1][0] == '-') {
        fprintf(stderr,
                "usage: convolve_scan SCAN.bin\nThe file holds x, y, z and intensity as float32 (KITTI).\n");
        return 2;
    }
    lidar_scan scan;
    check(scan_read(argv[1], &scan));

    int32_t gpus;
    if (vxc_device_count(&gpus) != VXC_OK) printf("no GPU is used: %s\n", vxc_last_error());
    vxc_context *ctx;
    vxc_manager *manager;
    check(vxc_context_create(NULL, &ctx));
    check(vxc_manager_create(ctx, 3, &manager));
    printf("device: %s\npoints: %" PRId64 "\n", vxc_context_device_name(ctx), scan.count);

    vxc_tensor points = tensor(ctx, scan.count, SCAN_COLUMNS, VXC_F32), weights[4];
    check(vxc_tensor_upload(ctx, scan.points, &points));
    weights[0] = random_weights(ctx, 27, SCAN_COLUMNS, 32);
    weights[1] = random_weights(ctx, 8, 32, 64);
    weights[2] = random_weights(ctx, 27, 64, 64);
    weights[3] = random_weights(ctx, 8, 64, 32);

    run_frame(ctx, manager, points, weights, false); /* the first frame also loads the GPU code */
    run_frame(ctx, manager, points, weights, true);

    vxc_manager_release(manager);
    vxc_context_release(ctx);
    scan_free(&scan);
    return 0;
}
