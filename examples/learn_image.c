/* Learns a PNG as a neural field, on the GPU if there is one, and writes its progress as pictures.
 *
 *   learn_image IMAGE.png FOLDER [STEPS]
 *
 * FOLDER gets step_1.png, step_10.png and so on, and a snapshot, field.safetensors. */
#include <errno.h>
#include <limits.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <voxconv/fields.h>

#include "scans/random.h"

enum { BATCH = 1 << 14 };

static const char CONFIG[] =
    "{\"encoding\": {\"otype\": \"HashGrid\", \"log2_hashmap_size\": 15, \"per_level_scale\": 1.4},"
    " \"network\": {\"otype\": \"FullyFusedMLP\", \"n_neurons\": 64, \"n_hidden_layers\": 2},"
    " \"loss\": {\"otype\": \"L2\"},"
    " \"optimizer\": {\"otype\": \"Ema\", \"decay\": 0.9, \"nested\":"
    "     {\"otype\": \"Adam\", \"learning_rate\": 0.01, \"beta2\": 0.99, \"epsilon\": 1e-15}}}";

static vxc_context *ctx;

static _Noreturn void die(const char *subject, const char *cause) {
    fprintf(stderr, "learn_image: %s: %s\n", subject, cause);
    exit(1);
}

static void check(vxc_status status) {
    if (status != VXC_OK) die(vxc_status_name(status), vxc_last_error());
}

static void *host_memory(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) die("calloc", strerror(errno));
    return memory;
}

/* The context frees whatever tensors remain when it goes. */
static vxc_tensor tensor(int64_t rows, int64_t channels) {
    vxc_tensor made;
    check(vxc_tensor_alloc(ctx, rows, channels, VXC_F32, &made));
    return made;
}

typedef struct picture {
    size_t width, height;
    uint8_t *rgb;
} picture;

/* What is transparent becomes white. */
static picture read_picture(const char *path) {
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_file(&png, path)) die(path, png.message);
    png.format = PNG_FORMAT_RGB;
    const picture read = {png.width, png.height, host_memory((size_t)png.width * png.height, 3)};
    if (!png_image_finish_read(&png, &(png_color){255, 255, 255}, read.rgb, 0, NULL)) die(path, png.message);
    return read;
}

static void place_pixel(picture image, size_t pixel, float *position) {
    const size_t row = pixel / image.width, column = pixel % image.width;
    position[0] = ((float)column + 0.5F) / (float)image.width;
    position[1] = ((float)row + 0.5F) / (float)image.height;
}

/* Returns the PSNR. */
static double draw(vxc_trainer *trainer, picture image, const char *path) {
    const size_t pixels = image.width * image.height;
    float *values = host_memory(3 * pixels, sizeof *values);
    uint8_t *rgb = host_memory(pixels, 3);
    vxc_tensor in = tensor((int64_t)pixels, 2), out = tensor((int64_t)pixels, 3);
    for (size_t pixel = 0; pixel < pixels; pixel++) place_pixel(image, pixel, values + 2 * pixel);
    check(vxc_tensor_upload(ctx, values, &in));
    check(vxc_trainer_infer(trainer, NULL, &in, &out));
    check(vxc_tensor_download(ctx, &out, values));
    double squares = 0;
    for (size_t i = 0; i < 3 * pixels; i++) {
        rgb[i] = (uint8_t)lrintf(255 * fminf(fmaxf(values[i], 0), 1));
        squares += pow((rgb[i] - image.rgb[i]) / 255.0, 2);
    }
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)image.width,
                     .height = (png_uint_32)image.height,
                     .format = PNG_FORMAT_RGB};
    if (!png_image_write_to_file(&png, path, 0, rgb, 0, NULL)) die(path, png.message);
    vxc_tensor_free(ctx, &in);
    vxc_tensor_free(ctx, &out);
    free(values);
    free(rgb);
    return -10 * log10(squares / (double)(3 * pixels));
}

int main(int argc, char **argv) {
    char *end = "", path[PATH_MAX];
    const long steps = argc == 4 ? strtol(argv[3], &end, 10) : 1000;
    if (argc < 3 || argc > 4 || *end || steps < 1) die("usage", "learn_image IMAGE.png FOLDER [STEPS]");
    const picture image = read_picture(argv[1]);
    if (mkdir(argv[2], 0777) && errno != EEXIST) die(argv[2], strerror(errno));

    vxc_trainer *trainer = NULL;
    check(vxc_context_create(NULL, &ctx));
    check(vxc_trainer_create(ctx, 2, 3, CONFIG, VXC_F16, 1337, &trainer));
    printf("%zu x %zu pixels, on %s\n", image.width, image.height, vxc_context_device_name(ctx));

    /* Positions and colours are columns of one tensor. Refilling it lets a GPU replay a step as a graph. */
    static float rows[BATCH][5];
    const vxc_tensor both = tensor(BATCH, 5), in = vxc_tensor_columns(both, 0, 2),
                     target = vxc_tensor_columns(both, 2, 3);
    vxc_training_batch batch = VXC_TRAINING_BATCH_INIT;
    batch.in = &in;
    batch.target = &target;
    for (long step = 1, next_picture = 1; step <= steps; step++) {
        for (int r = 0; r < BATCH; r++) {
            const size_t pixel = random_at((uint64_t)step, (uint64_t)r) % (image.width * image.height);
            place_pixel(image, pixel, rows[r]);
            for (size_t c = 0; c < 3; c++) rows[r][2 + c] = (float)image.rgb[3 * pixel + c] / 255;
        }
        check(vxc_tensor_upload(ctx, rows, &both));
        check(vxc_trainer_step(trainer, &batch));
        if (step != next_picture && step != steps) continue;
        next_picture *= 10;
        (void)snprintf(path, sizeof path, "%s/step_%ld.png", argv[2], step);
        printf("%s: %.1f dB\n", path, draw(trainer, image, path));
    }
    (void)snprintf(path, sizeof path, "%s/field.safetensors", argv[2]);
    check(vxc_trainer_save(trainer, path));
    vxc_trainer_release(trainer);
    vxc_context_release(ctx);
    free(image.rgb);
    return 0;
}
