#include "hazards/refusal.h"

#include <sys/mman.h>

#include "support/sanitizers.h"

static void clear_bench(void *object) {
    workbench *b = object;
    vxc_plan_release(b->plan);
    vxc_filter_release(b->filter);
    vxc_kmap_release(b->kmap);
    vxc_rowmap_release(b->rowmap);
    vxc_coords_release(b->set);
    vxc_manager_release(b->made_manager);
    munmap(b->unreadable, 1);
}

/* Each layer's default capacity is 27 times that of the one before. */
static vxc_model *growing_model(void) {
    vxc_model *model = new_graph();
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, "input");
    node.shape = CUBE(3, 1);
    node.output = VXC_OUTPUT_REACHED;
    for (int i = 0; i < 3; i++) {
        node.transposed = i % 2;
        node.input = add_random(model, node, 4);
    }
    return model;
}

static workbench *make_bench(void) {
    workbench *b = scratch(sizeof *b);
    b->unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    defer(clear_bench, b);
    b->manager = make_manager(3);
    b->line = make_set(b->manager, LINE).handle;
    b->long_line = make_long_line(LONG_ROWS);
    b->rows = input(MATRIX(4, 0, 0, 0, 0, 1, 0, 0, 0, -1, 0, 0, 0), VXC_I32);
    b->points = input(MATRIX(4, 0, 0, 0, 1, 2, 0, 0, 1, 4, 0, 0, 1), VXC_F32);
    b->scores = output(3, 5, VXC_F32);
    b->unet = small_unet();
    b->growing = growing_model();
    return b;
}

typedef struct attempt_job {
    attempt *call;
    workbench *bench;
} attempt_job;

/* A GPU reports a fault in the data with the set's count. */
static vxc_status run_attempt(void *argument) {
    const attempt_job *job = argument;
    int64_t count = 0;
    vxc_status status = job->call(job->bench);
    return status == VXC_OK && job->bench->set ? vxc_coords_count(job->bench->set, &count) : status;
}

void assert_refused(attempt *call, vxc_status expected, const char *words) {
    if ((UNDER_ASAN || UNDER_TSAN) && expected == VXC_ERR_NO_MEMORY)
        skip_test("a sanitizer ends a process whose memory runs out");
    if (fx.gpu) {
        vxc_allocator *capped = scratch(sizeof *capped);
        *capped = (vxc_allocator)VXC_ALLOCATOR_INIT;
        MAKE(capped, vxc_allocator_counting(&fx.memory, CAP_BYTES, capped));
        use_allocator(capped);
    }
    attempt_job job = {call, make_bench()};
    (fx.gpu ? assert_refused_in_time : assert_refused_under_cap)(run_attempt, &job, expected, words);
}
