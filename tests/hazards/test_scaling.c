/* Nothing is quadratic in the points, however they lie. `voxconv_bench --scaling` gives the figures. */
#include <time.h>

#include "bench/pass.h"
#include "bench/patterns.h"
#include "coords/set.h"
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

/* Lowers each stage's time to this run's. */
static void time_stages(pass *work, double *least) {
    for (pass_stage stage = 0; stage < PASS_STAGES; stage++) {
        double start = seconds_now();
        OK(pass_run_stage(work, stage));
        OK(vxc_context_synchronize(work->ctx));
        least[stage] = fmin(least[stage], seconds_now() - start);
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
    double seconds[2][PASS_STAGES];
    for (int stage = 0; stage < PASS_STAGES; stage++) seconds[0][stage] = seconds[1][stage] = HUGE_VAL;
    int slow = 0;
    time_stages(small, seconds[0]);
    for (int attempt = 0; attempt < attempts && slow < PASS_STAGES; attempt++) {
        time_stages(small, seconds[0]);
        time_stages(large, seconds[1]);
        slow = 0;
        while (slow < PASS_STAGES && seconds[1][slow] <= MOST_GROWTH * seconds[0][slow] + too_short_to_judge)
            slow++;
    }
    if (slow < PASS_STAGES)
        ck_abort_msg("%s takes %.3f ms for %" PRId64 " points, and %.3f ms for %d times as many",
                     pass_stage_names[slow], 1e3 * seconds[0][slow], count, 1e3 * seconds[1][slow], FACTOR);
    ck_assert_uint_le(usage_of(memory[1]).peak_bytes, 12 * usage_of(memory[0]).peak_bytes);
}

/* What a search for an absent brick reads, on average over the slots where it could start. */
static double mean_probes(const vxc_table *table) {
    int64_t total = 0, run = 0;
    for (uint32_t slot = 0; slot < table->slots; slot++) {
        run = table->bricks[slot].owner ? run + 1 : 0;
        total += run + 1;
    }
    return (double)total / table->slots;
}

/* Both backends use one hash. A random one needs 2.5 probes in a table that is half full. */
TEST_EACH(of_probes_on_any_lattice, ON_CPU, VXC_MAX_DIMS, text("D=%d", item + 1)) {
    enum { ROWS = 4096 };
    int dims = item + 1, side = (int)ceil(pow(ROWS, 1.0 / dims));
    vxc_manager *manager = make_manager(dims);
    vxc_tensor rows =
        vxc_tensor_view(scratch(ROWS * (1 + VXC_MAX_DIMS) * sizeof(int32_t)), ROWS, 1 + dims, VXC_I32);
    for (int64_t pitch = 1; pitch * (side - 1) <= INT32_MAX; pitch *= 2) {
        for (int r = 0; r < ROWS; r++)
            for (int axis = 1, rest = r; axis <= dims; axis++, rest /= side)
                vxc_int_row(&rows, r)[axis] = (int32_t)(rest % side * pitch);
        vxc_coords *set = NULL;
        MAKE(set, vxc_coords_create(manager, &rows, NULL, &set));
        double probes = mean_probes(&set->table);
        ck_assert_msg(probes < 3.5, "a search takes %.1f probes at pitch %" PRId64, probes, pitch);
        drop(set);
    }
}
