/* Works out each node's tick from the number of the step alone, which is why a snapshot needs no other
 * counter. */
#include <float.h>

#include "fields/training/optimizer.h"

/* When a node is called. `calls` counts the earlier ones. */
typedef struct turn {
    bool active;
    int64_t calls;
    double rate_factor;
} turn;

/* The turn of the nodes just below. */
static turn pass_down(const vxc_optimizer_node *node, turn t) {
    const vxc_hyperparameters *h = &node->h;
    if (node->kind == VXC_BATCHED) {
        t.active &= (t.calls + 1) % h->batch_size_multiplier == 0;
        t.calls /= h->batch_size_multiplier;
    }
    const int64_t since = vxc_min(t.calls, h->decay_end) - h->decay_start;
    if (node->kind == VXC_EXPONENTIAL_DECAY && since >= 0) {
        const int64_t decays = since / h->decay_interval + 1;
        t.rate_factor *= pow(h->decay_base, (double)decays);
    }
    return t;
}

static void find_turns(const vxc_optimizer *o, int64_t step, turn *turns) {
    for (int32_t i = 0; i < o->count; i++) {
        const int32_t parent = o->nodes[i].parent;
        turns[i] = parent < 0 ? (turn){true, step, 1} : pass_down(&o->nodes[parent], turns[parent]);
    }
}

static vxc_blend keeping(double share) { return (vxc_blend){(float)share, (float)(1 - share)}; }

/* A mean that does not lean towards its start. */
static vxc_blend debiased(float decay, int64_t calls) {
    const double whole = 1 - pow(decay, (double)calls + 1);
    return keeping(1 - (1 - (double)decay) / whole);
}

static vxc_tick tick_for(const vxc_optimizer_node *node, turn t) {
    const vxc_hyperparameters *h = &node->h;
    vxc_tick tick = {t.active, .rate = (float)(h->learning_rate * t.rate_factor), .most_rate = FLT_MAX};
    if (node->kind == VXC_ADAM || node->kind == VXC_NOVOGRAD) {
        const bool is_exact = node->kind == VXC_NOVOGRAD && !t.calls;
        tick.blends[0] = keeping(is_exact ? 0 : h->beta1), tick.blends[1] = keeping(is_exact ? 0 : h->beta2);
    }
    if (h->adabound) {
        const float progress = (1 - h->beta2) * (float)(t.calls + 1);
        tick.least_rate = 0.1F - 0.1F / (progress + 1), tick.most_rate = 0.1F + 0.1F / progress;
    }
    if (node->kind == VXC_SHAMPOO) {
        const float betas[] = {h->beta1, h->beta2, h->beta3, h->beta_shampoo};
        for (int i = 0; i < 4; i++) tick.blends[i] = debiased(betas[i], t.calls);
        tick.moves = t.active && t.calls > 0;
    }
    if (node->kind == VXC_EMA) tick.blends[0] = debiased(h->decay, t.calls);
    if (node->kind == VXC_AVERAGE) tick.slot = (int32_t)(t.calls % h->n_samples);
    if (node->kind == VXC_LOOKAHEAD)
        tick.blends[0] = keeping(1 - h->alpha), tick.moves = t.active && t.calls % h->n_steps == 0;
    if (node->kind == VXC_BATCHED)
        tick.blends[0] =
            (vxc_blend){t.calls % h->batch_size_multiplier ? 1 : 0, 1 / (float)h->batch_size_multiplier};
    return tick;
}

vxc_status vxc_optimizer_send_ticks(const vxc_optimizer *optimizer, int64_t step) {
    turn turns[VXC_MAX_OPTIMIZER_NODES];
    enum { WORDS = sizeof(vxc_tick) / sizeof(int32_t) };
    int32_t words[VXC_MAX_OPTIMIZER_NODES * WORDS];
    find_turns(optimizer, step, turns);
    for (int64_t i = 0; i < optimizer->count; i++) {
        const vxc_tick tick = tick_for(&optimizer->nodes[i], turns[i]);
        memcpy(words + i * WORDS, &tick, sizeof tick);
    }
    return vxc_put(optimizer->ctx, (int32_t *)optimizer->ticks, words, (int64_t)optimizer->count * WORDS);
}

vxc_status vxc_optimizer_finish_step(const vxc_optimizer *optimizer, int64_t step) {
    turn turns[VXC_MAX_OPTIMIZER_NODES];
    find_turns(optimizer, step, turns);
    for (int32_t i = 0; i < optimizer->count; i++)
        if (optimizer->nodes[i].kind == VXC_SHAMPOO && turns[i].active)
            VXC_TRY(vxc_shampoo_refresh_roots(optimizer, &optimizer->nodes[i], turns[i].calls + 1));
    return VXC_OK;
}
