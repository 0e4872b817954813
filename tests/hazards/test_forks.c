/* A forked child computes on the CPU, whatever its parent's threads were doing. One that hangs is ended by
 * SIGALRM. */
#include <dlfcn.h>
#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "hazards/hazard.h"
#include "support/sanitizers.h"

/* Wide enough for a BLAS to ask for threads, and long enough for several spans. */
enum { ROWS = 2048, CHANNELS = 96, THREADS = 4 };

typedef struct library {
    __typeof__(&vxc_context_create) context_create;
    __typeof__(&vxc_linear_backward) linear_backward;
    __typeof__(&vxc_context_release) context_release;
} library;

static const library LINKED = {vxc_context_create, vxc_linear_backward, vxc_context_release};

static vxc_tensor ones(void) { return *input(filled(ROWS, CHANNELS, 1), VXC_F32); }

/* In a context of its own. */
static bool takes_a_right_gradient(library api, vxc_tensor in, int32_t threads) {
    float sums[CHANNELS * CHANNELS] = {0};
    vxc_tensor weights = vxc_tensor_view(in.data, CHANNELS, CHANNELS, VXC_F32);
    vxc_tensor gradient = vxc_tensor_view(sums, CHANNELS, CHANNELS, VXC_F32);
    vxc_conv_gradients wanted = {sizeof wanted, NULL, &gradient, NULL};
    vxc_context_options options = {sizeof options, VXC_DEVICE_CPU, threads, NULL, NULL};
    vxc_context *ctx = NULL;
    bool right = api.context_create(&options, &ctx) == VXC_OK &&
                 api.linear_backward(ctx, NULL, &in, &weights, NULL, &in, &wanted) == VXC_OK;
    api.context_release(ctx);
    for (int i = 0; i < COUNT(sums); i++) right = right && sums[i] == ROWS;
    return right;
}

static void assert_a_child_takes_gradients(vxc_tensor in) {
    pid_t child = fork_child();
    if (child == 0) {
        omp_set_num_threads(THREADS); /* as on a machine with that many cores */
        _exit(!takes_a_right_gradient(LINKED, in, 0) || !takes_a_right_gradient(LINKED, in, THREADS));
    }
    assert_child_succeeds(child);
}

static void use_openmp(void) {
    atomic_int team = 0;
#pragma omp parallel num_threads(THREADS)
    team++;
    if (team == 1) skip_test("OpenMP may not start threads");
}

HAZARD(a_child_forked_after_a_gradient_takes_one, ON_CPU) {
    vxc_tensor in = ones();
    ck_assert(takes_a_right_gradient(LINKED, in, THREADS));
    assert_a_child_takes_gradients(in);
    ck_assert(takes_a_right_gradient(LINKED, in, THREADS));
}

HAZARD(a_child_forked_after_other_code_used_openmp_takes_a_gradient, ON_CPU) {
    use_openmp();
    assert_a_child_takes_gradients(ones());
}

/* The shared library is a second copy, which has seen no fork. */
HAZARD(a_forked_child_loads_the_library_after_its_parent_used_openmp, ON_CPU) {
    char folder[PATH_MAX] = "";
    ck_assert_int_gt(readlink("/proc/self/exe", folder, sizeof folder - 1), 0);
    *strrchr(folder, '/') = '\0';
    const char *path = text("%s/../libvoxconv.so.0", folder);
    ck_assert_msg(access(path, R_OK) == 0, "there is no %s", path);
    vxc_tensor in = ones();
    use_openmp();
    pid_t child = fork_child();
    if (child == 0) {
        library api;
        void *loaded = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (!loaded) _exit(2);
        *(void **)&api.context_create = dlsym(loaded, "vxc_context_create");
        *(void **)&api.linear_backward = dlsym(loaded, "vxc_linear_backward");
        *(void **)&api.context_release = dlsym(loaded, "vxc_context_release");
        _exit(!takes_a_right_gradient(api, in, THREADS) || !takes_a_right_gradient(api, in, 2));
    }
    assert_child_succeeds(child);
}

typedef struct worker {
    pthread_t thread;
    vxc_tensor in;
    atomic_int calls, wrong;
    atomic_bool stop;
} worker;

static void *keep_calling(void *object) {
    worker *w = object;
    for (; !w->stop; w->calls++) w->wrong += !takes_a_right_gradient(LINKED, w->in, 1 + w->calls % 2);
    return NULL;
}

static void stop_worker(void *object) {
    worker *w = object;
    w->stop = true;
    pthread_join(w->thread, NULL);
}

HAZARD(a_child_forked_during_another_threads_call_takes_a_gradient, ON_CPU) {
    enum { FORKS = 20 };
    if (UNDER_ASAN) skip_test("ASan's allocator can be inherited locked");
    worker *w = scratch(sizeof *w);
    w->in = ones();
    ck_assert_int_eq(pthread_create(&w->thread, NULL, keep_calling, w), 0);
    defer(stop_worker, w);
    while (!w->calls) (void)usleep(1000);
    for (int i = 0; i < FORKS; i++) assert_a_child_takes_gradients(w->in);
    drop(w);
    ck_assert_int_eq(w->wrong, 0);
}
