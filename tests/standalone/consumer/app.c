/* A user's program. It loads the model that it is given, and on the CPU and on GPU 0 convolves three voxels
 * and encodes a number. */
#include <stdio.h>
#include <stdlib.h>
#include <voxconv/fields.h>
#include <voxconv/runtime.h>

static void check(vxc_status status) {
    if (status == VXC_OK) return;
    (void)fprintf(stderr, "%s: %s\n", vxc_status_name(status), vxc_last_error());
    exit(EXIT_FAILURE);
}

static vxc_tensor upload(vxc_context *ctx, const void *host, int64_t rows, int64_t channels,
                         vxc_dtype dtype) {
    vxc_tensor tensor;
    check(vxc_tensor_alloc(ctx, rows, channels, dtype, &tensor));
    check(vxc_tensor_upload(ctx, host, &tensor));
    return tensor;
}

static void convolve_line(vxc_context *ctx) {
    const int32_t line[3][4] = {{0, 0, 0, 0}, {0, 1, 0, 0}, {0, 2, 0, 0}};
    float values[3] = {1, 2, 4}, ones[27];
    for (int i = 0; i < 27; i++) ones[i] = 1;
    vxc_tensor rows = upload(ctx, line, 3, 4, VXC_I32), weights = upload(ctx, ones, 27, 1, VXC_F32);
    vxc_tensor in = upload(ctx, values, 3, 1, VXC_F32), out = upload(ctx, values, 3, 1, VXC_F32);

    vxc_manager *manager = NULL;
    vxc_coords *set = NULL;
    vxc_kmap *map = NULL;
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 1);
    check(vxc_manager_create(ctx, 3, &manager));
    check(vxc_coords_create(manager, &rows, NULL, &set));
    check(vxc_kmap_create(set, set, &shape, &map));
    check(vxc_conv_forward(ctx, map, &in, &weights, NULL, NULL, &out));
    check(vxc_tensor_download(ctx, &out, values));
    printf("%g %g %g ", values[0], values[1], values[2]);
    vxc_kmap_release(map);
    vxc_coords_release(set);
    vxc_manager_release(manager);
}

static void encode_number(vxc_context *ctx) {
    float value = 6;
    vxc_tensor in = upload(ctx, &value, 1, 1, VXC_F32), out = upload(ctx, &value, 1, 1, VXC_F32);
    vxc_field *field = NULL;
    check(vxc_field_create(1, 0, "{\"otype\": \"Identity\", \"scale\": 2, \"offset\": 1}", NULL, VXC_F32,
                           &field));
    check(vxc_field_forward(ctx, field, NULL, NULL, &in, NULL, &out));
    check(vxc_tensor_download(ctx, &out, &value));
    printf("%g\n", value);
    vxc_field_release(field);
}

static void try_device(const char *name, int32_t device) {
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.device = device;
    vxc_context *ctx = NULL;
    vxc_status status = vxc_context_create(&options, &ctx);
    printf("%s: ", name);
    if (status == VXC_OK) {
        convolve_line(ctx);
        encode_number(ctx);
    } else {
        printf("%s: %s\n", vxc_status_name(status), vxc_last_error());
    }
    vxc_context_release(ctx);
}

int main(int argc, char **argv) {
    vxc_model *model = NULL;
    check(vxc_model_load(argc == 2 ? argv[1] : NULL, &model));
    vxc_model_release(model);
    vxc_cloud_release(NULL); /* so that a static link takes the readers, and what they need */

    vxc_cuda_info cuda = VXC_CUDA_INFO_INIT;
    check(vxc_cuda_get_info(&cuda));
    if (cuda.runtime_version)
        printf("%s+cu%d\n", vxc_version(), cuda.runtime_version / 1000);
    else
        printf("%s+cpu\n", vxc_version());
    try_device("cpu", VXC_DEVICE_CPU);
    try_device("gpu", 0);
    return EXIT_SUCCESS;
}
