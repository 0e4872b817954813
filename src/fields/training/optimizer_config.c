/* Reads an optimizer from its JSON. */
#include <float.h>

#include "fields/training/optimizer.h"

static const char *const NAMES[] = {"Adam",      "SGD",     "Novograd",         "Shampoo",   "Ema", "Average",
                                    "Lookahead", "Batched", "ExponentialDecay", "Composite", NULL};

#define BELOW_1 (1 - FLT_EPSILON / 2)

static vxc_status read_reals(const json_t *config, bool is_shampoo, vxc_hyperparameters *h) {
#define REAL(key, fallback, least, most)                                                                     \
    { #key, &h->key, fallback, least, most }
    const struct {
        const char *key;
        float *value;
        double fallback, least, most;
    } reals[] = {REAL(learning_rate, 1e-3, 0, FLT_MAX),
                 REAL(beta1, 0.9, 0, BELOW_1),
                 REAL(beta2, is_shampoo ? 0.99 : 0.999, 0, BELOW_1),
                 REAL(beta3, 0.9, 0, BELOW_1),
                 REAL(beta_shampoo, 0.9, 0, BELOW_1),
                 REAL(epsilon, 1e-8, FLT_MIN, FLT_MAX),
                 REAL(identity, 0.01, 1e-8, 1),
                 REAL(l2_reg, is_shampoo ? 1e-5 : 1e-8, 0, FLT_MAX),
                 REAL(relative_decay, 0, 0, FLT_MAX),
                 REAL(absolute_decay, 0, 0, FLT_MAX),
                 REAL(clipping_magnitude, 0, 0, FLT_MAX),
                 REAL(gradient_clipping_magnitude, 0, 0, FLT_MAX),
                 REAL(non_matrix_learning_rate_factor, 1, 0, FLT_MAX),
                 REAL(non_matrix_l2_reg, 0, 0, FLT_MAX),
                 REAL(decay, 0.99, 0, BELOW_1),
                 REAL(decay_base, 0.1, 0, FLT_MAX),
                 REAL(alpha, 0.5, 0, 1)};
#undef REAL
    for (size_t i = 0; i < sizeof reals / sizeof *reals; i++) {
        double value = reals[i].fallback;
        VXC_TRY(vxc_config_real(config, reals[i].key, reals[i].least, reals[i].most, &value));
        *reals[i].value = (float)value;
    }
    return VXC_OK;
}

static vxc_status read_hyperparameters(const json_t *config, bool is_shampoo, vxc_hyperparameters *h) {
#define COUNT(key, fallback, least, most)                                                                    \
    (h->key = (fallback), vxc_config_count(config, #key, least, most, &h->key))
#define FLAG(key, fallback) (h->key = (fallback), vxc_config_flag(config, #key, &h->key))
    VXC_TRY(COUNT(decay_start, 10000, 0, INT32_MAX));
    VXC_TRY(COUNT(decay_interval, 10000, 1, INT32_MAX));
    VXC_TRY(COUNT(decay_end, 10000000, 0, INT32_MAX));
    VXC_TRY(COUNT(n_samples, 128, 1, 1 << 20));
    VXC_TRY(COUNT(n_steps, 16, 1, INT32_MAX));
    VXC_TRY(COUNT(batch_size_multiplier, 16, 1, INT32_MAX));
    VXC_TRY(FLAG(adabound, false));
    VXC_TRY(FLAG(optimize_matrix_params, true));
    VXC_TRY(FLAG(optimize_non_matrix_params, true));
    VXC_TRY(FLAG(skip_zero_grad_non_matrix_params, true));
    VXC_TRY(FLAG(cg_on_momentum, true));
    VXC_TRY(FLAG(frobenius_normalization, true));
#undef COUNT
#undef FLAG
    return read_reals(config, is_shampoo, h);
}

static vxc_status find_layers(const vxc_mlp *mlp, vxc_optimizer_node *node) {
    for (int32_t l = 0; l < mlp->layers; l++) {
        const int64_t start = vxc_layer_start(mlp, l), end = vxc_layer_start(mlp, l + 1);
        if (end <= node->first || start >= node->first + node->count) continue;
        VXC_REQUIRE(start >= node->first && end <= node->first + node->count,
                    "\"n_params_to_optimize\" cuts matrix %d, which has the parameters from %" PRId64
                    " to %" PRId64,
                    l, start, end - 1);
        if (!node->layers++) node->first_layer = l;
    }
    return VXC_OK;
}

static void size_states(const vxc_mlp *mlp, vxc_optimizer_node *node) {
    vxc_state *s = node->states;
    const int64_t count = node->count;
    if (node->kind == VXC_ADAM || node->kind == VXC_NOVOGRAD || node->kind == VXC_SHAMPOO) {
        s[0] = vxc_float_state("first_moments", count);
        s[1] = vxc_float_state("second_moments", node->kind == VXC_NOVOGRAD ? node->layers + 1 : count);
    }
    if (node->kind == VXC_ADAM) s[2] = (vxc_state){"steps", vxc_tensor_view(NULL, 1, count, VXC_I32), false};
    if (node->kind == VXC_NOVOGRAD) node->room = vxc_tensor_view(NULL, 1, 1, VXC_F32);
    if (node->kind == VXC_SHAMPOO) vxc_shampoo_size(mlp, node);
    if (node->kind == VXC_BATCHED) s[0] = vxc_float_state("gradient", count);
    if (node->kind >= VXC_EMA && node->kind <= VXC_LOOKAHEAD)
        s[0] = (vxc_state){"smoothed", vxc_tensor_view(NULL, 1, count, VXC_F32), true};
    if (node->kind == VXC_AVERAGE)
        s[1] = (vxc_state){"samples", vxc_tensor_view(NULL, node->h.n_samples, count, VXC_F32), true};
}

// NOLINTBEGIN(misc-no-recursion): the number of nodes is limited
static vxc_status read_node(const json_t *config, int32_t parent, int64_t first, int64_t count,
                            vxc_optimizer *o);

static vxc_status read_parts(const json_t *config, int32_t index, vxc_optimizer *o) {
    const json_t *list = NULL;
    int64_t first = o->nodes[index].first, left = o->nodes[index].count;
    VXC_TRY(vxc_config_nested_list(config, &list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        int32_t count = -1;
        VXC_TRY(vxc_config_count(json_array_get(list, i), "n_params_to_optimize", 0, (int32_t)left, &count));
        VXC_REQUIRE(count >= 0, "part %zu of a Composite needs \"n_params_to_optimize\"", i);
        if (count) VXC_TRY(read_node(json_array_get(list, i), index, first, count, o));
        first += count, left -= count;
    }
    return VXC_OK;
}

static vxc_status read_node(const json_t *config, int32_t parent, int64_t first, int64_t count,
                            vxc_optimizer *o) {
    VXC_REQUIRE(o->count < VXC_MAX_OPTIMIZER_NODES, "it has more than %d parts", VXC_MAX_OPTIMIZER_NODES);
    int32_t kind = VXC_ADAM;
    VXC_TRY(vxc_config_choice(config, "otype", NAMES, &kind));
    const int32_t index = o->count++;
    vxc_optimizer_node *node = &o->nodes[index];
    *node = (vxc_optimizer_node){
        .kind = (vxc_optimizer_kind)kind, .parent = parent, .first = first, .count = count};
    VXC_TRY(read_hyperparameters(config, kind == VXC_SHAMPOO, &node->h));
    VXC_TRY(find_layers(&o->mlp, node));
    size_states(&o->mlp, node);
    if (kind == VXC_COMPOSITE_OPTIMIZER) {
        VXC_TRY(read_parts(config, index, o));
    } else if (kind >= VXC_EMA) {
        const json_t *nested = NULL;
        VXC_TRY(vxc_config_object(config, "nested", &nested));
        VXC_TRY(read_node(nested, index, first, count, o));
    }
    node->end = o->count;
    return VXC_OK;
}
// NOLINTEND(misc-no-recursion)

vxc_status vxc_optimizer_read(const json_t *config, const vxc_mlp *mlp, int64_t parameters, vxc_dtype dtype,
                              vxc_optimizer *optimizer) {
    optimizer->mlp = *mlp;
    optimizer->weights = vxc_tensor_view(NULL, 1, parameters, VXC_F32);
    optimizer->rounded = vxc_tensor_view(NULL, 1, dtype == VXC_F32 ? 0 : parameters, dtype);
    return read_node(config, -1, 0, parameters, optimizer);
}
