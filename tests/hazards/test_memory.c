/* Memory stays flat over 10,000 frames. The tests print what they measure. */
#include <malloc.h>
#include <stdio.h>

#include "bench/workloads/pass.h"
#include "hazards/gpu_memory.h"
#include "hazards/hazard.h"
#include "net/graphs.h"

enum { FRAMES = 10000, WARM_FRAMES = 1000, CLASSES = 5 };

/* A sanitizer replaces malloc(), and has this in place of mallinfo2(). */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

typedef struct footprint {
    size_t live, heap;
    uint64_t reserved; /* by the GPU's pool; unlike the card's free memory, no other process changes it */
} footprint;

static footprint measure(const vxc_tensor *in_pool) {
    OK(vxc_context_synchronize(fx.ctx));
    struct mallinfo2 heap = mallinfo2();
    footprint now = {usage_of(&fx.counting).live_bytes, heap.uordblks + heap.hblkhd, 0};
    if (__sanitizer_get_current_allocated_bytes) now.heap = __sanitizer_get_current_allocated_bytes();
#if VXC_CUDA
    const char *failure = fx.gpu ? pool_reserved_bytes(in_pool->data, &now.reserved) : NULL;
    ck_assert_msg(!failure, "%s", failure);
#else
    (void)in_pool;
#endif
    return now;
}

/* Runs a frame on its first `count` points, and leaves nothing behind. */
typedef void run_frame(void *state, int frame, int64_t count);

/* The first and last frames are full, and one in 50 is empty. */
static void assert_flat(const char *what, run_frame *run, void *state, int64_t most) {
    vxc_tensor in_pool;
    OK(vxc_tensor_alloc(fx.ctx, 1, 1, VXC_F32, &in_pool));
    footprint early = {0};
    size_t live = usage_of(&fx.counting).live_bytes;
    for (int frame = 1; frame <= FRAMES; frame++) {
        int64_t count = frame % 50 == 7 ? 0 : random_int(1, (int32_t)most);
        note(NOTE_CASE, "frame %d", frame);
        run(state, frame, frame == 1 || frame == FRAMES ? most : count);
        if (usage_of(&fx.counting).live_bytes != live) ck_abort_msg("the frame changed the live bytes");
        if (frame == WARM_FRAMES) early = measure(&in_pool);
    }
    footprint late = measure(&in_pool);
    printf("%s on the %s, 0 to %" PRId64 " points, bytes after frames %d and %d: allocator %zu and %zu (peak "
           "%zu), host heap %zu and %zu",
           what, fx.gpu ? "GPU" : "CPU", most, WARM_FRAMES, FRAMES, early.live, late.live,
           usage_of(&fx.counting).peak_bytes, early.heap, late.heap);
    if (fx.gpu) printf(", driver's pool %" PRIu64 " and %" PRIu64, early.reserved, late.reserved);
    printf("\n");
    ck_assert(early.heap > 0 && (early.reserved > 0) == fx.gpu);
    ck_assert_uint_le(late.reserved, early.reserved);
    /* malloc() counts the blocks that it caches. A leak would take at least twice this for each frame. */
    ck_assert_uint_lt(late.heap, early.heap + 16 * (FRAMES - WARM_FRAMES));
}

static const vxc_tensor *set_up(void) {
    use_allocator(make_allocator(POOL_ALLOCATOR));
    fx.variant.dtype = fx.gpu ? VXC_F16 : VXC_F32;
    return input(random_points(fx.gpu ? 8192 : 32, fx.gpu ? 32 : 5), VXC_F32);
}

typedef struct planned {
    vxc_plan *plan;
    vxc_frame full;
    const vxc_tensor *first_out;
} planned;

/* Runs and replays take turns. */
static void run_planned(void *state, int frame, int64_t count) {
    const planned *job = state;
    vxc_tensor points = *job->full.points, out = *(frame == 1 ? job->first_out : job->full.out);
    points.rows = out.rows = count;
    vxc_frame part = frame_of(&points, &out);
    OK(frame % 3 == 1 ? vxc_plan_run(job->plan, &part) : vxc_plan_replay(job->plan, count));
    OK(vxc_plan_wait(job->plan, NULL));
    if (stage_info(job->plan, 0).rows != count) ck_abort_msg("the plan saw another number of points");
}

HAZARD(is_flat_through_a_plan, ON_BOTH) {
    const vxc_tensor *points = set_up();
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(points->rows);
    options.dtype = fx.variant.dtype;
    planned job = {make_plan(small_unet(), &options),
                   frame_of(points, output(points->rows, CLASSES, VXC_F32)),
                   output(points->rows, CLASSES, VXC_F32)};
    OK(vxc_plan_capture(job.plan, &job.full));
    assert_flat("a plan", run_planned, &job, points->rows);
    assert_same_bits("the last frame and the first", job.full.out, job.first_out);
}

typedef struct stepped {
    pass work;
    const vxc_tensor *first_out, *last_out;
} stepped;

static void clear_steps(void *job) { pass_clear(&((stepped *)job)->work); }

static void run_steps(void *state, int frame, int64_t count) {
    stepped *job = state;
    job->work.in.points.rows = job->work.in.features.rows = count;
    OK(pass_run(&job->work));
    OK(vxc_tensor_copy(fx.ctx, &job->work.results[PASS_POOLED], frame == 1 ? job->first_out : job->last_out));
    pass_clear(&job->work);
}

HAZARD(is_flat_step_by_step, ON_BOTH) {
    const vxc_tensor *points = set_up();
    int64_t channels = fx.gpu ? 16 : 4;
    vxc_dtype dtype = fx.variant.dtype;
    pass_input in = {*points, *input(random_matrix(points->rows, channels), dtype),
                     *input(random_matrix(27 * channels, channels), dtype), VXC_CONV_OPTIONS_INIT};
    stepped *job = scratch(sizeof *job);
    *job = (stepped){{.ctx = fx.ctx, .manager = make_manager(3), .in = in},
                     output(1, channels, dtype),
                     output(1, channels, dtype)};
    defer(clear_steps, job);
    assert_flat("training steps", run_steps, job, points->rows);
    assert_same_bits("the last frame and the first", job->last_out, job->first_out);
}

/* The product is across sets, so each round also makes a set and a map from the one that is kept. */
HAZARD(is_flat_over_derived_tensors, ON_BOTH) {
    size_t start = scope_mark(), early = 0;
    twin_set line = make_set(NULL, LINE);
    const vxc_tensor *features = input(LINE_FEATURES, VXC_F32), *last = output(6, 1, VXC_F32);
    for (int round = 1; round <= FRAMES; round++) {
        size_t mark = scope_mark();
        vxc_coords *both = NULL;
        vxc_operand operand = {features, NULL};
        vxc_tensor product;
        MAKE(both, vxc_coords_union((vxc_coords *[]){line.handle, line.handle}, 2, 0, &both));
        MAKE(operand.map, vxc_rowmap_match(both, line.handle, &operand.map));
        OK(vxc_tensor_alloc(fx.ctx, last->rows, 1, VXC_F32, &product));
        OK(vxc_combine(fx.ctx, both, VXC_COMBINE_MULTIPLY, operand, operand,
                       round < FRAMES ? &product : last));
        vxc_tensor_free(fx.ctx, &product);
        unwind(mark);
        if (round == 10) early = usage_of(&fx.counting).live_bytes;
    }
    assert_equal("products", fetch_rows(last, 3, 1), MATRIX(1, 1, 4, 16));
    ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, early);
    unwind(start);
    ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, 0);
}
