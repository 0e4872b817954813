#include "hazards/refusal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CAP_BYTES = 1000 * 1000 * 1000 };

static void clear_bench(void *object) {
    workbench *b = object;
    vxc_plan_release(b->plan);
    vxc_filter_release(b->filter);
    vxc_kmap_release(b->kmap);
    vxc_rowmap_release(b->rowmap);
    vxc_coords_release(b->set);
    vxc_manager_release(b->made_manager);
    munmap(b->unreadable, 1);
    munmap(b, sizeof *b);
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

/* It is shared with the child, whose own objects end with it. */
static workbench *make_bench(void) {
    workbench *b = mmap(NULL, sizeof *b, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(b, MAP_FAILED);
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

/* A GPU reports a fault in the data with the set's count. */
static void run_attempt(attempt *call, workbench *b) {
    int64_t count = 0;
    double start = thread_seconds();
    b->status = call(b);
    if (b->status == VXC_OK && b->set) b->status = vxc_coords_count(b->set, &count);
    b->seconds = thread_seconds() - start;
    (void)snprintf(b->message, sizeof b->message, "%s", vxc_last_error());
}

static void run_in_capped_child(attempt *call, workbench *b) {
    char sizes[128] = "";
    FILE *statistics = fopen("/proc/self/statm", "r");
    if (!statistics) skip_test("there is no /proc/self/statm");
    (void)!fgets(sizes, sizeof sizes, statistics);
    (void)fclose(statistics);
    rlim_t cap = strtoull(sizes, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + CAP_BYTES;
    pid_t child = fork_child();
    if (child == 0) {
        workbench own = *b;
        if (setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap})) _exit(2);
        run_attempt(call, &own);
        b->status = own.status;
        b->seconds = own.seconds;
        memcpy(b->message, own.message, sizeof b->message);
        _exit(0);
    }
    assert_child_succeeds(child);
}

void assert_refused(attempt *call, vxc_status expected, const char *words) {
#ifdef __SANITIZE_ADDRESS__
    if (expected == VXC_ERR_NO_MEMORY) skip_test("ASan ends a process whose memory runs out");
#endif
    if (fx.gpu) {
        vxc_allocator *capped = scratch(sizeof *capped);
        *capped = (vxc_allocator)VXC_ALLOCATOR_INIT;
        MAKE(capped, vxc_allocator_counting(&fx.memory, CAP_BYTES, capped));
        use_allocator(capped);
    }
    workbench *b = make_bench();
    (fx.gpu ? run_attempt : run_in_capped_child)(call, b);
    REFUSED(expected, words, vxc_fail(b->status, "%s", b->message));
    ck_assert_double_lt(b->seconds, 1);
}
