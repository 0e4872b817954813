/* Times a field's inference and its training step, on random points: voxconv_bench_fields [LOG2_ROWS...]
 *
 * A time is the median of 7 runs of 10 calls, by the host's clock. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <voxconv/fields.h>

#include "scans/random.h"

enum { RUNS = 7, CALLS = 10 };

/* 16 levels, from 16 to 2048 cells on a side. */
static const char CONFIG[] =
    "{\"encoding\": {\"otype\": \"HashGrid\", \"per_level_scale\": 1.3819},"
    " \"network\": {\"n_neurons\": 64, \"n_hidden_layers\": 2}, \"loss\": {\"otype\": \"L2\"},"
    " \"optimizer\": {\"learning_rate\": 0.01, \"epsilon\": 1e-15}}";

static vxc_context *ctx;

static void check(vxc_status status) {
    if (status == VXC_OK) return;
    fprintf(stderr, "voxconv_bench_fields: %s\n", vxc_last_error());
    exit(1);
}

static vxc_tensor random_rows(int64_t rows, uint64_t seed) {
    vxc_tensor made;
    random_stream random = {seed, 0};
    float *values = malloc(3 * (size_t)rows * sizeof *values);
    if (!values) exit(1);
    for (int64_t i = 0; i < 3 * rows; i++) values[i] = (float)random_uniform(&random, 0, 1);
    check(vxc_tensor_alloc(ctx, rows, 3, VXC_F32, &made));
    check(vxc_tensor_upload(ctx, values, &made));
    free(values);
    return made;
}

static double milliseconds_when_idle(void) {
    struct timespec now;
    check(vxc_context_synchronize(ctx));
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Inference if there is an `out`. The first run is a warm-up. */
static double time_calls(vxc_trainer *trainer, const vxc_training_batch *batch, const vxc_tensor *out) {
    double times[1 + RUNS];
    for (int run = 0; run <= RUNS; run++) {
        const double start = milliseconds_when_idle();
        for (int call = 0; call < CALLS; call++)
            check(out ? vxc_trainer_infer(trainer, NULL, batch->in, out) : vxc_trainer_step(trainer, batch));
        times[run] = (milliseconds_when_idle() - start) / CALLS;
    }
    qsort(times + 1, RUNS, sizeof *times, ascending);
    return times[1 + RUNS / 2];
}

int main(int argc, char **argv) {
    vxc_trainer *trainer = NULL;
    check(vxc_context_create(NULL, &ctx));
    check(vxc_trainer_create(ctx, 3, 3, CONFIG, VXC_F16, 1, &trainer));
    printf("%s\n", vxc_context_device_name(ctx));
    for (int i = 0; i < (argc > 1 ? argc - 1 : 2); i++) {
        char *end = "";
        const long power = argc > 1 ? strtol(argv[1 + i], &end, 10) : 18 + 3 * i;
        if (*end || power < 0 || power > 28)
            check(vxc_fail(VXC_ERR_INVALID, "each argument is a power of 2, from 0 to 28"));
        const int64_t rows = INT64_C(1) << power;
        const vxc_tensor in = random_rows(rows, 1), target = random_rows(rows, 2), out = random_rows(rows, 3);
        const vxc_training_batch batch = {sizeof batch, &in, &target, NULL, NULL, NULL};
        const double inference = time_calls(trainer, &batch, &out), step = time_calls(trainer, &batch, NULL);
        printf("2^%ld rows: inference %.3f ms, training step %.3f ms\n", power, inference, step);
    }
    vxc_trainer_release(trainer);
    vxc_context_release(ctx);
    return 0;
}
