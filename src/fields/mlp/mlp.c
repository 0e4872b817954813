/* Reads an MLP from its JSON, and gives it its first weights. */
#include "fields/mlp/mlp.h"

#include "fields/common/fill_loops.h"

static vxc_status read_neuron(const json_t *config, const char *key, vxc_neuron fallback,
                              vxc_neuron *neuron) {
    static const char *const NAMES[] = {"None",    "ReLU", "LeakyReLU", "SiLU",       "Exponential", "Sine",
                                        "Sigmoid", "Tanh", "Softplus",  "Squareplus", NULL};
    int32_t choice = (int32_t)fallback;
    VXC_TRY(vxc_config_choice(config, key, NAMES, &choice));
    *neuron = (vxc_neuron)choice;
    return VXC_OK;
}

/* Every name but the last means the same: the shape and the device decide whether it is fused. */
vxc_status vxc_mlp_read(const json_t *config, int32_t inputs, int32_t outputs, vxc_mlp *mlp) {
    static const char *const NAMES[] = {"MLP",        "FullyFusedMLP", "MegakernelMLP",
                                        "CutlassMLP", "CutlassResNet", NULL};
    enum { RESIDUAL = 4 };
    int32_t name = 0, hidden = 5, blocks = 2;
    *mlp = (vxc_mlp){.inputs = inputs,
                     .width = 128,
                     .outputs = outputs,
                     .padded_outputs = (int32_t)vxc_round_up(outputs, VXC_MLP_ALIGNMENT)};
    VXC_TRY(vxc_config_choice(config, "otype", NAMES, &name));
    VXC_TRY(vxc_config_count(config, "n_neurons", 1, VXC_MAX_FIELD_WIDTH, &mlp->width));
    VXC_TRY(read_neuron(config, "activation", VXC_NEURON_RELU, &mlp->activation));
    VXC_TRY(read_neuron(config, "output_activation", VXC_NEURON_NONE, &mlp->output_activation));
    if (name == RESIDUAL) {
        mlp->block = 2;
        VXC_TRY(vxc_config_count(config, "n_matrices_per_block", 1, VXC_MAX_MLP_LAYERS - 2, &mlp->block));
        VXC_TRY(vxc_config_count(config, "n_blocks", 0, VXC_MAX_MLP_LAYERS - 2, &blocks));
        hidden = 1 + blocks * mlp->block;
    } else {
        VXC_TRY(vxc_config_count(config, "n_hidden_layers", 0, VXC_MAX_MLP_LAYERS - 1, &hidden));
    }
    mlp->layers = hidden + 1;
    VXC_REQUIRE(mlp->layers <= VXC_MAX_MLP_LAYERS, "it has %d matrices, and the most is %d", mlp->layers,
                VXC_MAX_MLP_LAYERS);
    return VXC_OK;
}

vxc_status vxc_mlp_initialize(vxc_context *ctx, const vxc_mlp *mlp, uint64_t *generator,
                              const vxc_tensor *weights) {
    for (int32_t l = 0; l < mlp->layers; l++) {
        const int32_t in = vxc_layer_inputs(mlp, l), out = vxc_layer_outputs(mlp, l);
        const vxc_tensor matrix = vxc_matrix_in(weights, vxc_layer_start(mlp, l), 1, (int64_t)in * out);
        const float for_sine = l ? sqrtf(6.0F / (float)in) : 30.0F / (float)in;
        VXC_TRY(vxc_draw(ctx, generator, &matrix,
                         mlp->activation == VXC_NEURON_SINE ? for_sine : sqrtf(6.0F / (float)(in + out)),
                         false));
    }
    return VXC_OK;
}

bool vxc_mlp_is_fused(const vxc_context *ctx, const vxc_mlp *mlp, vxc_dtype dtype) {
    const int32_t width = mlp->width;
    if (width == 128 && ctx->gpu.code_arch < 80)
        return false; /* its backward pass needs 68 KB of shared memory */
    return vxc_on_gpu(ctx) && vxc_element_size(dtype) == 2 && !mlp->block && mlp->layers >= 2 &&
           (width == 16 || width == 32 || width == 64 || width == 128) && mlp->padded_outputs <= width;
}
