/* Trains a small network to tell ground from the rest in simulated street scans, on the GPU if there is one.
 * The layers and their gradients run in the library, and the loss and Adam on the host. */
#include <stdio.h>
#include <stdlib.h>

#include <voxconv/voxconv.h>

#include "scans/random.h"
#include "scans/scan.h"

enum { TRAINING_SCANS = 6, STEPS = 36, BLOCKS = 3, WIDTH = 16, TAPS = 27 };
static const double VOXEL_METRES = 0.3, LEARNING_RATE = 0.02;

static vxc_context *ctx;

static void check(vxc_status status) {
    if (status == VXC_OK) return;
    fprintf(stderr, "train_in_c: %s\n", vxc_last_error());
    exit(1);
}

static float *host_floats(int64_t count) {
    float *values = calloc((size_t)count, sizeof *values);
    if (values) return values;
    fprintf(stderr, "train_in_c: out of host memory\n");
    exit(1);
}

/* The context frees whatever tensors remain when it goes. */
static vxc_tensor tensor(int64_t rows, int64_t channels) {
    vxc_tensor result;
    check(vxc_tensor_alloc(ctx, rows, channels, VXC_F32, &result));
    return result;
}

typedef struct scene {
    int64_t voxels;
    vxc_kmap *neighbours;
    vxc_tensor features;
    float *ground; /* on the host: the share of each voxel's points that are ground */
} scene;

/* A voxel's one feature is 1. With no height or intensity to go by, the network must learn from shape. */
static scene simulate(vxc_manager *manager, uint64_t seed) {
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(VOXEL_METRES);
    const vxc_kernel_shape cube = VXC_KERNEL_SHAPE_INIT(3, 1);
    lidar_scan scan;
    check(scan_simulate(seed, &scan));
    vxc_tensor points = tensor(scan.count, SCAN_COLUMNS), labels = tensor(scan.count, 1);
    float *values = host_floats(scan.count);
    for (int64_t i = 0; i < scan.count; i++) values[i] = scan.labels[i] == SCAN_GROUND;
    check(vxc_tensor_upload(ctx, scan.points, &points));
    check(vxc_tensor_upload(ctx, values, &labels));

    scene s;
    vxc_coords *voxels;
    vxc_rowmap *point_to_voxel;
    check(vxc_voxelize(manager, &points, NULL, &grid, NULL, &voxels, &point_to_voxel));
    check(vxc_coords_count(voxels, &s.voxels));
    check(vxc_kmap_create(voxels, voxels, &cube, &s.neighbours));
    vxc_tensor shares = tensor(s.voxels, 1);
    s.ground = host_floats(s.voxels);
    check(vxc_reduce(ctx, point_to_voxel, VXC_REDUCE_MEAN, &labels, &shares));
    check(vxc_tensor_download(ctx, &shares, s.ground));
    s.features = tensor(s.voxels, 1);
    for (int64_t i = 0; i < s.voxels; i++) values[i] = 1;
    check(vxc_tensor_upload(ctx, values, &s.features));

    vxc_rowmap_release(point_to_voxel);
    vxc_coords_release(voxels); /* the kernel map keeps what it needs */
    free(values);
    scan_free(&scan);
    return s;
}

typedef struct parameter {
    vxc_tensor value, gradient;
    float *host; /* for each element: its value, its gradient and Adam's two averages, as four arrays */
} parameter;

static parameter parameters[3 * BLOCKS + 2];
static int parameter_count;

static parameter *new_parameter(int64_t rows, int64_t channels, double mean, double deviation) {
    static random_stream random;
    parameter *p = &parameters[parameter_count++];
    *p = (parameter){tensor(rows, channels), tensor(rows, channels), host_floats(4 * rows * channels)};
    for (int64_t i = 0; i < rows * channels; i++)
        p->host[i] = (float)(mean + deviation * random_normal(&random));
    check(vxc_tensor_upload(ctx, p->host, &p->value));
    return p;
}

static void adam(const parameter *p, int step) {
    int64_t count = p->value.rows * p->value.channels;
    float *value = p->host, *gradient = value + count, *mean = gradient + count, *square = mean + count;
    double rate =
        LEARNING_RATE * (STEPS + 1 - step) / STEPS * sqrt(1 - pow(0.99, step)) / (1 - pow(0.9, step));
    check(vxc_tensor_download(ctx, &p->gradient, gradient));
    for (int64_t i = 0; i < count; i++) {
        mean[i] += 0.1F * (gradient[i] - mean[i]);
        square[i] += 0.01F * (gradient[i] * gradient[i] - square[i]);
        value[i] -= (float)rate * mean[i] / (sqrtf(square[i]) + 1e-8F);
    }
    check(vxc_tensor_upload(ctx, value, &p->value));
}

/* Convolution, batch norm and ReLU. */
typedef struct block {
    parameter *kernel, *weight, *bias;
    vxc_tensor running_mean, running_variance;
    vxc_norm norm;
    vxc_tensor convolved, out; /* kept from the forward pass for the backward one */
} block;

typedef struct network {
    block blocks[BLOCKS];
    parameter *head, *head_bias;
    vxc_tensor logits;
} network;

static void build(network *net) {
    float zeros[WIDTH] = {0}, ones[WIDTH];
    for (int c = 0; c < WIDTH; c++) ones[c] = 1;
    for (int i = 0; i < BLOCKS; i++) {
        block *b = &net->blocks[i];
        int inputs = TAPS * (i ? WIDTH : 1);
        b->kernel = new_parameter(inputs, WIDTH, 0, sqrt(2.0 / inputs));
        b->weight = new_parameter(1, WIDTH, 1, 0);
        b->bias = new_parameter(1, WIDTH, 0, 0);
        b->running_mean = tensor(1, WIDTH);
        b->running_variance = tensor(1, WIDTH);
        check(vxc_tensor_upload(ctx, zeros, &b->running_mean));
        check(vxc_tensor_upload(ctx, ones, &b->running_variance));
        b->norm = (vxc_norm)VXC_NORM_INIT;
        b->norm.weight = &b->weight->value;
        b->norm.bias = &b->bias->value;
        b->norm.running_mean = &b->running_mean;
        b->norm.running_variance = &b->running_variance;
    }
    net->head = new_parameter(WIDTH, 1, 0, sqrt(1.0 / WIDTH));
    net->head_bias = new_parameter(1, 1, 0, 0);
}

static void resize(vxc_tensor *t, int64_t rows, int64_t channels) {
    vxc_tensor_free(ctx, t);
    *t = tensor(rows, channels);
}

/* The tensors have exactly the scene's rows, so no call needs the set: NULL means that all rows count. */
static void forward(network *net, const scene *s, bool training) {
    const vxc_tensor *x = &s->features;
    for (block *b = net->blocks; b < net->blocks + BLOCKS; b++) {
        resize(&b->convolved, s->voxels, WIDTH);
        resize(&b->out, s->voxels, WIDTH);
        b->norm.training = training;
        check(vxc_conv_forward(ctx, s->neighbours, x, &b->kernel->value, NULL, NULL, &b->convolved));
        check(vxc_batch_norm_forward(ctx, NULL, &b->convolved, &b->norm, &b->out));
        check(vxc_activation_forward(ctx, NULL, VXC_ACTIVATION_RELU, 0, &b->out, &b->out));
        x = &b->out;
    }
    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    epilogue.bias = &net->head_bias->value;
    resize(&net->logits, s->voxels, 1);
    check(vxc_linear_forward(ctx, NULL, x, &net->head->value, NULL, &epilogue, &net->logits));
}

typedef struct score {
    double loss, accuracy;
    double baseline; /* the accuracy of always naming the commoner class */
} score;

/* Takes the mean binary cross-entropy, and replaces the logits with its gradient. */
static score judge(const network *net, const scene *s) {
    score result = {0};
    float *values = host_floats(s->voxels);
    double share = 1 / (double)s->voxels, ground_share = 0;
    check(vxc_tensor_download(ctx, &net->logits, values));
    for (int64_t i = 0; i < s->voxels; i++) {
        double logit = values[i];
        bool ground = s->ground[i] > 0.5F;
        result.loss += share * (fmax(ground ? -logit : logit, 0) + log1p(exp(-fabs(logit))));
        result.accuracy += share * ((logit > 0) == ground);
        ground_share += share * ground;
        values[i] = (float)(share * (1 / (1 + exp(-logit)) - ground));
    }
    check(vxc_tensor_upload(ctx, values, &net->logits));
    free(values);
    result.baseline = fmax(ground_share, 1 - ground_share);
    return result;
}

static void backward(const network *net, const scene *s) {
    /* `grad` is for a block's output, and once through the ReLU for its norm's. */
    vxc_tensor grad = tensor(s->voxels, WIDTH), grad_convolved = tensor(s->voxels, WIDTH);
    vxc_conv_gradients head = {sizeof head, &grad, &net->head->gradient, &net->head_bias->gradient};
    check(vxc_linear_backward(ctx, NULL, &net->blocks[BLOCKS - 1].out, &net->head->value, NULL, &net->logits,
                              &head));
    for (int i = BLOCKS - 1; i >= 0; i--) {
        const block *b = &net->blocks[i];
        const vxc_tensor *in = i ? &net->blocks[i - 1].out : &s->features;
        vxc_norm_gradients norm = {sizeof norm, &grad_convolved, &b->weight->gradient, &b->bias->gradient};
        vxc_conv_gradients conv = {sizeof conv, i ? &grad : NULL, &b->kernel->gradient, NULL};
        check(vxc_activation_backward(ctx, NULL, VXC_ACTIVATION_RELU, 0, &b->out, &grad, &grad));
        check(vxc_batch_norm_backward(ctx, NULL, &b->convolved, &b->norm, &grad, &norm));
        check(vxc_conv_backward(ctx, s->neighbours, in, &b->kernel->value, NULL, &grad_convolved, &conv));
    }
    vxc_tensor_free(ctx, &grad);
    vxc_tensor_free(ctx, &grad_convolved);
}

int main(void) {
    vxc_manager *manager;
    check(vxc_context_create(NULL, &ctx));
    check(vxc_manager_create(ctx, 3, &manager));
    printf("device: %s\n", vxc_context_device_name(ctx));
    scene scenes[TRAINING_SCANS + 1], *unseen = &scenes[TRAINING_SCANS];
    for (int i = 0; i <= TRAINING_SCANS; i++) scenes[i] = simulate(manager, 1 + (uint64_t)i);
    network net = {0};
    build(&net);

    double loss = 0;
    for (int step = 1; step <= STEPS; step++) {
        const scene *s = &scenes[step % TRAINING_SCANS];
        forward(&net, s, true);
        loss += judge(&net, s).loss / TRAINING_SCANS;
        backward(&net, s);
        for (int i = 0; i < parameter_count; i++) adam(&parameters[i], step);
        if (step % TRAINING_SCANS) continue;
        printf("epoch %2d: loss %.4f\n", step / TRAINING_SCANS, loss);
        loss = 0;
    }

    forward(&net, unseen, false);
    score result = judge(&net, unseen);
    printf("unseen scan: %.1f%% of its voxels are right, against %.1f%% for the commoner class\n",
           100 * result.accuracy, 100 * result.baseline);
    bool learnt = 1 - result.accuracy < (1 - result.baseline) / 4;
    if (!learnt)
        fprintf(stderr, "train_in_c: the network should make under a quarter of the baseline's errors\n");

    for (int i = 0; i <= TRAINING_SCANS; i++) {
        vxc_kmap_release(scenes[i].neighbours);
        free(scenes[i].ground);
    }
    for (int i = 0; i < parameter_count; i++) free(parameters[i].host);
    vxc_manager_release(manager);
    vxc_context_release(ctx);
    return !learnt;
}
