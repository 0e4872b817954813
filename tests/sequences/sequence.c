/* One sequence: steps drawn by weight, and then the release of what is left. */
#include "sequences/steps.h"

static const step *const tables[] = {context_steps, tensor_steps,  set_steps,  derive_steps, map_steps,
                                     conv_steps,    feature_steps, norm_steps, dense_steps,  ragged_steps,
                                     box_steps,     model_steps,   plan_steps, ray_steps,    field_steps};

void open_thread(int index) {
    report_open_thread(index);
    open_contexts();
    open_slab();
}

void close_thread(void) {
    close_slab();
    close_contexts();
}

/* Each step replaces the one chosen so far with its share of the weights so far. */
static const step *draw_step(void) {
    const step *chosen = NULL;
    int total = 0;
    for (int t = 0; t < COUNT(tables); t++)
        for (const step *s = tables[t]; s->weight; s++)
            if (random_int(1, total += s->weight) <= s->weight) chosen = s;
    return chosen;
}

static void run_step(void (*run)(void)) {
    size_t mark = scope_mark();
    run();
    release_surplus();
    end_call();
    report_next_line();
    if (!take_keep_scratch()) unwind(mark);
}

static void run_steps(int64_t seed) {
    clear_pool();
    begin_contexts(seed);
    run_step(make_manager_step);
    run_step(make_set_step);
    for (int steps = random_int(20, 400); steps > 0; steps--) run_step(draw_step()->run);
    release_all();
    end_contexts();
    end_call();
}

void run_sequence(int64_t seed) {
    seed_random((uint64_t)seed);
    jmp_buf *escape = report_sequence(seed);
    if (setjmp(*escape) == 0) {
        run_steps(seed);
    } else {
        abandon_call();
        abandon_pool();
        replace_contexts();
    }
    report_idle();
    unwind(0);
}
