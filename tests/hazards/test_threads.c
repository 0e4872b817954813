/* Contexts are independent: threads that each have their own get the bits of a serial run. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/workloads/pass.h"
#include "hazards/hazard.h"
#include "net/graphs.h"

enum { THREADS = 8, CHANNELS = 32, CLASSES = 5, MAX_RECORDS = 64 };

/* The explicit path is first, so that in a new process the threads race to load cuBLAS. */
static const conv_variant variants[] = {{"explicit-f32", false, false, VXC_PATH_EXPLICIT, VXC_F32},
                                        {"auto-f16", false, false, VXC_PATH_AUTO, VXC_F16},
                                        {"auto-f32", false, false, VXC_PATH_AUTO, VXC_F32}};

typedef struct record {
    const char *phase, *name;
    size_t size;
    void *bytes;
} record;

/* A worker cannot assert, so it keeps its status and all that it computes. */
typedef struct worker {
    vxc_context_options options;
    pass_input inputs[COUNT(variants)];
    const vxc_model *model; /* shared, as are the weights */
    pthread_barrier_t *start;

    vxc_context *ctx;
    const char *phase;
    record records[MAX_RECORDS];
    int record_count;
    char failure[512];
} worker;

static vxc_status keep(worker *w, const char *name, const vxc_tensor *tensor) {
    size_t size = (size_t)(tensor->rows * tensor->channels) * vxc_dtype_size(tensor->dtype);
    void *bytes = w->record_count < MAX_RECORDS ? malloc(size) : NULL;
    if (!bytes) return no_host_memory(name);
    w->records[w->record_count++] = (record){w->phase, name, size, bytes};
    return vxc_tensor_download(w->ctx, tensor, bytes);
}

/* The context frees the tensors when it goes. */
static vxc_status keep_pass(worker *w, pass *p) {
    static const char *const names[PASS_RESULTS] = {
        "means", "output", "input gradient", "weight gradient", "bias gradient", "down", "up", "pooled"};
    vxc_tensor rows, map;
    TRY(pass_run(p));
    TRY(vxc_tensor_alloc(w->ctx, p->cell_count, 4, VXC_I32, &rows));
    TRY(vxc_coords_read(p->cells, &rows));
    TRY(keep(w, "strided rows", &rows));
    TRY(vxc_tensor_alloc(w->ctx, p->voxel_count, 27, VXC_I32, &map));
    TRY(vxc_kmap_read(p->cube, &map));
    TRY(keep(w, "map", &map));
    for (int i = 0; i < PASS_RESULTS; i++) TRY(keep(w, names[i], &p->results[i]));
    return VXC_OK;
}

static vxc_status keep_frames(worker *w, vxc_plan **plan) {
    const vxc_tensor *points = &w->inputs[0].points;
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points->rows);
    options.dtype = VXC_F16;
    vxc_tensor scores;
    w->phase = "plan";
    TRY(vxc_tensor_alloc(w->ctx, points->rows, CLASSES, VXC_F32, &scores));
    TRY(vxc_plan_create(w->ctx, w->model, &options, plan));
    TRY(vxc_plan_bind(*plan, NULL, 0));
    vxc_frame frame = frame_of(points, &scores);
    TRY(vxc_plan_run(*plan, &frame));
    TRY(keep(w, "run", &scores));
    TRY(vxc_plan_capture(*plan, &frame));
    for (int part = 3; part > 0; part--) {
        TRY(vxc_plan_replay(*plan, points->rows / part));
        TRY(vxc_plan_wait(*plan, NULL));
        TRY(keep(w, "replay", &scores));
    }
    return VXC_OK;
}

static void *work(void *argument) {
    worker *w = argument;
    vxc_manager *manager = NULL;
    vxc_plan *plan = NULL;
    w->phase = "start";
    if (w->start) pthread_barrier_wait(w->start);
    vxc_status status = vxc_context_create(&w->options, &w->ctx);
    if (status == VXC_OK) status = vxc_manager_create(w->ctx, 3, &manager);
    for (int i = 0; i < COUNT(variants) && status == VXC_OK; i++) {
        pass p = {.ctx = w->ctx, .manager = manager, .in = w->inputs[i]};
        w->phase = variants[i].name;
        status = keep_pass(w, &p);
        pass_clear(&p);
    }
    if (status == VXC_OK) status = keep_frames(w, &plan);
    if (status != VXC_OK)
        (void)snprintf(w->failure, sizeof w->failure, "%s: %s: %s", w->phase, vxc_status_name(status),
                       vxc_last_error());
    vxc_plan_release(plan);
    vxc_manager_release(manager);
    vxc_context_release(w->ctx);
    if (status == VXC_OK && w->options.stream && cuda_api.take_error())
        (void)snprintf(w->failure, sizeof w->failure, "a CUDA error was left pending");
    return NULL;
}

static void free_records(void *object) {
    worker *w = object;
    for (int i = 0; i < w->record_count; i++) free(w->records[i].bytes);
}

static worker *copy_of(const worker *prepared) {
    worker *w = memcpy(scratch(sizeof *w), prepared, sizeof *w);
    defer(free_records, w);
    return w;
}

static void prepare(worker workers[THREADS]) {
    const vxc_model *model = small_unet();
    const vxc_tensor *weights[COUNT(variants)];
    for (int v = 0; v < COUNT(variants); v++)
        weights[v] = input(random_matrix(27 * CHANNELS, CHANNELS), variants[v].dtype);
    for (int t = 0; t < THREADS; t++) {
        worker *w = &workers[t];
        int64_t count = (fx.gpu ? 2500 : 300) * (t + 1);
        *w = (worker){.options = {sizeof w->options, fx.device, 2, NULL, NULL}, .model = model};
        if (fx.gpu) {
            CUDA(create_stream(&w->options.stream));
            defer(cuda_api.destroy_stream, w->options.stream);
        }
        const vxc_tensor *points = input(random_points(count, cbrt(5.0 * (double)count)), VXC_F32);
        matrix features = random_matrix(count, CHANNELS);
        for (int64_t i = 0; i < count * CHANNELS; i++) features.values[i] /= 64; /* fp16 then stays finite */
        for (int v = 0; v < COUNT(variants); v++) {
            w->inputs[v] = (pass_input){*points, *input(features, variants[v].dtype), *weights[v],
                                        VXC_CONV_OPTIONS_INIT};
            w->inputs[v].options.path = variants[v].path;
        }
    }
}

static void assert_same_records(int thread, const worker *got, const worker *serial) {
    ck_assert_msg(!serial->failure[0], "worker %d alone: %s", thread, serial->failure);
    ck_assert_msg(!got->failure[0], "thread %d: %s", thread, got->failure);
    ck_assert_int_eq(got->record_count, serial->record_count);
    for (int i = 0; i < got->record_count; i++) {
        const record *a = &got->records[i], *b = &serial->records[i];
        ck_assert_msg(a->size > 0 && a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0,
                      "thread %d, %s: the %s is not that of the serial run", thread, a->phase, a->name);
    }
}

HAZARD(eight_give_the_serial_bits, ON_BOTH) {
    enum { ROUNDS = 2 };
    worker *prepared = scratch(THREADS * sizeof *prepared), *together[ROUNDS][THREADS];
    prepare(prepared);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_t start;
        pthread_t threads[THREADS];
        pthread_barrier_init(&start, NULL, THREADS);
        for (int t = 0; t < THREADS; t++) {
            together[round][t] = copy_of(&prepared[t]);
            together[round][t]->start = &start;
            if (pthread_create(&threads[t], NULL, work, together[round][t]))
                abort(); /* the rest would wait */
        }
        for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
        pthread_barrier_destroy(&start);
    }
    for (int t = 0; t < THREADS; t++) {
        worker *alone = copy_of(&prepared[t]);
        work(alone);
        for (int round = 0; round < ROUNDS; round++) assert_same_records(t, together[round][t], alone);
    }
}
