/* Nothing is quadratic in the points, however they lie. `voxconv_bench --scaling` gives the figures. */
#include <time.h>

#include "bench/workloads/pass.h"
#include "bench/workloads/patterns.h"
#include "hazards/hazard.h"

enum { CHANNELS = 4, FACTOR = 10 };

static vxc_tensor pattern_points(const point_pattern *pattern, int64_t count) {
    size_t size = (size_t)count * 3 * sizeof(float);
    float *host = scratch(size);
    vxc_tensor points = vxc_tensor_view(device_scratch(size), count, 3, VXC_F32);
    pattern_fill(pattern, count, host);
    device_copy(points.data, host, size);
    return points;
}

static void clear_pass(void *work) { pass_clear(work); }

/* On one thread, with an allocator of its own. */
static pass *make_pass(const point_pattern *pattern, int64_t count, vxc_allocator **counting) {
    pass *work = scratch(sizeof *work);
    vxc_allocator *allocator = *counting = scratch(sizeof *allocator);
    *allocator = (vxc_allocator)VXC_ALLOCATOR_INIT;
    MAKE(allocator, vxc_allocator_counting(&fx.memory, SIZE_MAX, allocator));
    vxc_context_options options = {sizeof options, fx.device, 1, fx.stream, allocator};
    MAKE(work->ctx, vxc_context_create(&options, &work->ctx));
    MAKE(work->manager, vxc_manager_create(work->ctx, 3, &work->manager));
    work->in = (pass_input){pattern_points(pattern, count), *input(filled(count, CHANNELS, 1), VXC_F32),
                            *input(filled(27 * CHANNELS, CHANNELS, 1), VXC_F32), VXC_CONV_OPTIONS_INIT};
    defer(clear_pass, work);
    return work;
}

/* A GPU's work is timed by the wall clock, which is never as coarse as a thread's can be. */
static double seconds_now(void) {
    if (!fx.gpu) return thread_seconds();
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Lowers each part's time to this run's. */
static void time_parts(pass *work, double *least) {
    for (pass_part part = 0; part < PASS_PARTS; part++) {
        double start = seconds_now();
        OK(pass_run_part(work, part));
        OK(vxc_context_synchronize(work->ctx));
        least[part] = fmin(least[part], seconds_now() - start);
    }
    pass_clear(work);
}

/* Some kernels count a thread's time in steps of 10 ms. */
static double clock_tick(void) {
    double start = thread_seconds(), next = start;
    while (next == start) next = thread_seconds();
    return next - start;
}

/* Linear work takes 10 times as long and quadratic work 100 times. The limit between them leaves room for
 * caches, and a disturbed run is repeated: more often on a GPU, where other programs add to the time. */
TEST_TABLE(of_time_and_memory, ON_BOTH, patterns) {
    enum { MOST_GROWTH = 35 };
    const int attempts = fx.gpu ? 40 : 8;
    const double too_short_to_judge = 2e-3 + (fx.gpu ? 0 : MOST_GROWTH * clock_tick());
    int64_t count = fx.gpu ? 200000 : 3000;
    vxc_allocator *memory[2];
    pass *small = make_pass(&patterns[item], count, &memory[0]);
    pass *large = make_pass(&patterns[item], FACTOR * count, &memory[1]);
    double seconds[2][PASS_PARTS];
    for (int part = 0; part < PASS_PARTS; part++) seconds[0][part] = seconds[1][part] = HUGE_VAL;
    int slow = 0;
    time_parts(small, seconds[0]);
    for (int attempt = 0; attempt < attempts && slow < PASS_PARTS; attempt++) {
        time_parts(small, seconds[0]);
        time_parts(large, seconds[1]);
        slow = 0;
        while (slow < PASS_PARTS && seconds[1][slow] <= MOST_GROWTH * seconds[0][slow] + too_short_to_judge)
            slow++;
    }
    if (slow < PASS_PARTS)
        ck_abort_msg("%s takes %.3f ms for %" PRId64 " points, and %.3f ms for %d times as many",
                     pass_part_names[slow], 1e3 * seconds[0][slow], count, 1e3 * seconds[1][slow], FACTOR);
    ck_assert_uint_le(usage_of(memory[1]).peak_bytes, 12 * usage_of(memory[0]).peak_bytes);
}
