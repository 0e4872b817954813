/* OpenBLAS prints, and in the end exits, if more threads are inside it than it was built for. */
#include <cblas.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "failures/host_memory.h"
#include "hazards/hazard.h"

enum { ROWS = 4, WIDE = 2, PATIENCE_MS = 20000 };

/* While `holding` is set, a thread that enters a product stays there. */
static atomic_bool holding;
static atomic_int inside, products, about_to_call;

WRAP(void, cblas_sgemm,
     (int order, int op_a, int op_b, int m, int n, int k, float alpha, const float *a, int a_stride,
      const float *b, int b_stride, float beta, float *c, int c_stride)) {
    inside++;
    while (holding) (void)usleep(5000);
    real_cblas_sgemm(order, op_a, op_b, m, n, k, alpha, a, a_stride, b, b_stride, beta, c, c_stride);
    products++;
    inside--;
}

static int seats_in_blas(void) {
#ifdef OPENBLAS_VERSION
    const char *setting = strstr(openblas_get_config(), "MAX_THREADS=");
    return setting ? (int)strtol(strchr(setting, '=') + 1, NULL, 10) : 1;
#else
    skip_test("this BLAS has no limit on its callers");
#endif
}

/* In a context of its own. */
static bool takes_a_right_gradient(void) {
    float ones[ROWS * WIDE], sums[WIDE * WIDE] = {0};
    for (int i = 0; i < COUNT(ones); i++) ones[i] = 1;
    vxc_tensor in = vxc_tensor_view(ones, ROWS, WIDE, VXC_F32);
    vxc_tensor weights = vxc_tensor_view(ones, WIDE, WIDE, VXC_F32);
    vxc_tensor gradient = vxc_tensor_view(sums, WIDE, WIDE, VXC_F32);
    vxc_conv_gradients wanted = {sizeof wanted, NULL, &gradient, NULL};
    vxc_context_options options = {sizeof options, VXC_DEVICE_CPU, 1, NULL, NULL};
    vxc_context *ctx = NULL;
    bool right = vxc_context_create(&options, &ctx) == VXC_OK;
    about_to_call++;
    right = right && vxc_linear_backward(ctx, NULL, &in, &weights, NULL, &in, &wanted) == VXC_OK;
    vxc_context_release(ctx);
    for (int i = 0; i < COUNT(sums); i++) right = right && sums[i] == ROWS;
    return right;
}

typedef struct crowd {
    atomic_int right;
    int count;
    pthread_t threads[];
} crowd;

static void *call_blas(void *object) {
    crowd *callers = object;
    callers->right += takes_a_right_gradient();
    return NULL;
}

static void let_go(void *object) {
    crowd *callers = object;
    holding = false;
    for (int t = 0; t < callers->count; t++) pthread_join(callers->threads[t], NULL);
}

static void wait_for(atomic_int *counter, int value) {
    for (int waited = 0; waited < PATIENCE_MS && *counter < value; waited++) (void)usleep(1000);
    ck_assert_int_ge(*counter, value);
}

/* Starts the threads, and returns once each has begun its call and every seat is taken. */
static crowd *fill_seats(int seats, int threads) {
    crowd *callers = scratch(sizeof *callers + (size_t)threads * sizeof(pthread_t));
    about_to_call = 0;
    holding = true;
    defer(let_go, callers);
    for (; callers->count < threads; callers->count++)
        if (pthread_create(&callers->threads[callers->count], NULL, call_blas, callers))
            skip_test("this process may not have a thread for each seat in BLAS");
    wait_for(&about_to_call, threads);
    wait_for(&inside, seats);
    return callers;
}

static void assert_all_finish(crowd *callers) {
    drop(callers);
    ck_assert_int_eq(callers->right, callers->count);
}

/* Nobody leaves, so the count is also the peak. The other threads are microseconds from their products. */
HAZARD(callers_beyond_its_limit_wait, ON_CPU) {
    const int seats = seats_in_blas();
    crowd *callers = fill_seats(seats, seats + 8);
    (void)usleep(200000);
    ck_assert_int_eq(inside, seats);
    assert_all_finish(callers);
}

/* The threads that hold the seats do not exist in the child, and never give them back. */
HAZARD(a_child_forked_while_every_seat_is_taken_multiplies, ON_CPU) {
    const int seats = seats_in_blas();
    crowd *callers = fill_seats(seats, seats);
    pid_t child = fork_child();
    if (child == 0) {
        holding = false;
        products = 0;
        _exit(!takes_a_right_gradient() ? 1 : !products ? 2 : 0);
    }
    assert_child_succeeds(child);
    assert_all_finish(callers);
}
