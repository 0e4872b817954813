/* The CPU's threads and its BLAS. */
#include <cblas.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "core/gate.h"

/* OpenMP's threads do not survive a fork, and a child that asks for them hangs. */
static bool forked;

/* For hold_blas_threads(). A fork waits for it, or the child could inherit it locked. */
static pthread_mutex_t holders_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_holders(void) { (void)pthread_mutex_lock(&holders_lock); }
static void unlock_holders(void) { (void)pthread_mutex_unlock(&holders_lock); }

static void note_fork(void) {
    forked = true;
    unlock_holders();
}

__attribute__((constructor)) static void watch_for_fork(void) {
    (void)pthread_atfork(lock_holders, unlock_holders, note_fork);
}

/* OpenBLAS prints, and in the end exits, if more threads call it than it was built for. So no context has
 * more threads than that, and the threads of all contexts share that many seats. */
static long blas_caller_limit = VXC_MAX_THREADS;
static sem_t blas_seats;

static void read_blas_caller_limit(void) {
#ifdef OPENBLAS_VERSION
    const char *setting = strstr(openblas_get_config(), "MAX_THREADS=");
    blas_caller_limit = setting ? vxc_max(strtol(strchr(setting, '=') + 1, NULL, 10), 1) : 1;
#endif
    (void)sem_init(&blas_seats, 0, (unsigned)blas_caller_limit);
}

static void know_blas_caller_limit(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, read_blas_caller_limit);
}

int32_t vxc_thread_count(const vxc_context *ctx) {
    if (forked) return 1;
    know_blas_caller_limit();
    return (int32_t)vxc_min(ctx->threads ? ctx->threads : omp_get_max_threads(), blas_caller_limit);
}

vxc_status vxc_parallel(vxc_context *ctx, vxc_range_fn *work, const void *args, int64_t count,
                        int64_t grain) {
    VXC_PASS_GATE(ctx, "a parallel loop", count);
    int64_t chunks = vxc_ceil_div(count, grain);
    int32_t threads = vxc_thread_count(ctx);
    if (threads == 1 || chunks == 1) {
        work(args, 0, count, 0);
        return VXC_OK;
    }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (int64_t chunk = 0; chunk < chunks; chunk++)
        work(args, chunk * grain, vxc_min(count, (chunk + 1) * grain), omp_get_thread_num());
    return VXC_OK;
}

/* An OpenBLAS with its own thread pool would run our threads' products one after another, and would split
 * sums by its thread count. That count is one setting for the process, so the first caller lowers it and the
 * last one restores it. */
static void hold_blas_threads(bool hold) {
#ifdef OPENBLAS_VERSION
    static int holders;
    static int saved;
    if (openblas_get_parallel() != OPENBLAS_THREAD) return;
    lock_holders();
    if (hold && holders++ == 0) {
        saved = openblas_get_num_threads();
        if (saved > 1) openblas_set_num_threads(1);
    }
    if (!hold && --holders == 0 && saved > 1) openblas_set_num_threads(saved);
    unlock_holders();
#else
    (void)hold;
#endif
}

vxc_status vxc_parallel_blas(vxc_context *ctx, vxc_range_fn *work, const void *args, int64_t count) {
    hold_blas_threads(true);
    vxc_status status = vxc_parallel(ctx, work, args, count, 1);
    hold_blas_threads(false);
    return status;
}

static void multiply(const vxc_gemm *gemm) {
    const vxc_tensor *a = &gemm->a;
    const vxc_tensor *b = &gemm->b;
    const vxc_tensor *c = &gemm->c;
    enum CBLAS_TRANSPOSE op = gemm->transpose_a ? CblasTrans : CblasNoTrans;
    if (c->dtype == VXC_F64)
        cblas_dgemm(CblasRowMajor, op, CblasNoTrans, (int)c->rows, (int)c->channels, (int)b->rows, 1, a->data,
                    (int)a->stride, b->data, (int)b->stride, gemm->accumulate, c->data, (int)c->stride);
    else
        cblas_sgemm(CblasRowMajor, op, CblasNoTrans, (int)c->rows, (int)c->channels, (int)b->rows, 1, a->data,
                    (int)a->stride, b->data, (int)b->stride, gemm->accumulate, c->data, (int)c->stride);
}

/* In a forked child, seats may be held by threads that no longer exist. */
void vxc_gemm_cpu(const vxc_gemm *gemm) {
    know_blas_caller_limit();
    while (!forked && sem_wait(&blas_seats) != 0) continue; /* a signal interrupted it */
    multiply(gemm);
    if (!forked) (void)sem_post(&blas_seats);
}
