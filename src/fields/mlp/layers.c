/* An MLP of any shape and type, as the engine's linear layers.
 *
 * Layer l multiplies inputs[l] into sums[l], and the activation makes inputs[l + 1] of that. In a residual
 * network the sums are the stream: a block adds to the sums before it, and the last layer reads them as they
 * are. */
#include "fields/common/fill_loops.h"
#include "fields/mlp/layer_loops.h"
#include "fields/mlp/mlp.h"
#include "voxconv/conv.h"

/* A tensor and, for second derivatives, its tangent. */
typedef struct dual {
    vxc_tensor of[2];
} dual;

#define VIEWS(d)                                                                                             \
    { vxc_view_of(&(d).of[0]), vxc_view_of(&(d).of[1]) }

typedef struct job {
    vxc_context *ctx;
    const vxc_coords *set;
    const vxc_mlp_pass *pass;
    int64_t rows;
    vxc_dtype dtype;
    int orders;            /* the tensors of a dual that exist */
    vxc_tensor transposed; /* the matrices as [in, out] */
    dual inputs[VXC_MAX_MLP_LAYERS], sums[VXC_MAX_MLP_LAYERS];
    uint32_t *magnitude;
} job;

static vxc_status take(const job *j, int count, vxc_tensor *tensors, int64_t rows, int64_t channels,
                       vxc_dtype dtype) {
    vxc_layout layout = {0};
    for (int k = 0; k < count; k++) vxc_layout_tensor(&layout, &tensors[k], rows, channels, dtype);
    return vxc_scratch(j->ctx, &layout);
}

static vxc_status take_rows(const job *j, dual *d, int64_t channels) {
    return take(j, j->orders, d->of, j->rows, channels, j->dtype);
}

static vxc_tensor matrix_of(const vxc_mlp *mlp, const vxc_tensor *all, int32_t layer, bool transposed) {
    const int32_t in = vxc_layer_inputs(mlp, layer), out = vxc_layer_outputs(mlp, layer);
    return vxc_matrix_in(all, vxc_layer_start(mlp, layer), transposed ? in : out, transposed ? out : in);
}

static vxc_neuron neuron_after(const vxc_mlp *mlp, int32_t layer) {
    if (layer == mlp->layers - 1) return mlp->output_activation;
    return mlp->block && layer == mlp->layers - 2 ? VXC_NEURON_NONE : mlp->activation;
}

static bool ends_block(const vxc_mlp *mlp, int32_t layer) {
    return mlp->block && layer > 0 && layer < mlp->layers - 1 && layer % mlp->block == 0;
}

static vxc_status between(const job *j, vxc_between_args args) {
    if (!args.rows.bound) args.rows = j->pass->rows;
    if (!args.grad_width) args.grad_width = args.columns;
    return vxc_between_layers(j->ctx, &args, args.rows.bound * args.columns, j->dtype);
}

static vxc_status multiply(job *j, int32_t l, bool relu) {
    const vxc_mlp *mlp = &j->pass->mlp;
    const vxc_tensor given = matrix_of(mlp, &j->pass->weights, l, false),
                     weights = matrix_of(mlp, &j->transposed, l, true);
    VXC_TRY(vxc_copy_view(j->ctx, vxc_exactly(given.rows), given.channels, vxc_view_of(&given),
                          vxc_transposed_view(&weights)));
    for (int k = 0; k < j->orders; k++) {
        vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
        epilogue.relu = relu;
        epilogue.residual = ends_block(mlp, l) ? &j->sums[l - mlp->block].of[k] : NULL;
        VXC_TRY(vxc_linear_forward(j->ctx, j->set, &j->inputs[l].of[k], &weights, NULL, &epilogue,
                                   &j->sums[l].of[k]));
    }
    return VXC_OK;
}

/* A plain ReLU goes into the layer's epilogue, since its slope follows from its value as well. Without a
 * backward pass, a plain network takes turns in two buffers. */
static vxc_status run_layer(job *j, int32_t l) {
    const vxc_mlp *mlp = &j->pass->mlp;
    const bool last = l == mlp->layers - 1, keeps = j->pass->grad_out.data || mlp->block;
    const vxc_neuron neuron = neuron_after(mlp, l);
    const bool relu = neuron == VXC_NEURON_RELU && !mlp->block && j->orders == 1;
    if (!keeps && l >= 2 && !last)
        j->sums[l] = j->sums[l - 2];
    else
        VXC_TRY(take_rows(j, &j->sums[l], vxc_layer_outputs(mlp, l)));
    VXC_TRY(multiply(j, l, relu));
    if (last) {
        vxc_between_args args = {.columns = mlp->outputs, .neuron = neuron, .sums = VIEWS(j->sums[l])};
        args.out[j->orders - 1] = j->pass->out;
        return j->pass->out.data ? between(j, args) : VXC_OK;
    }
    j->inputs[l + 1] = j->sums[l];
    if (relu || neuron == VXC_NEURON_NONE) return VXC_OK;
    if (keeps) VXC_TRY(take_rows(j, &j->inputs[l + 1], mlp->width));
    return between(j, (vxc_between_args){.columns = mlp->width,
                                         .neuron = neuron,
                                         .sums = VIEWS(j->sums[l]),
                                         .out = VIEWS(j->inputs[l + 1])});
}

/* The gradient by the last sums. fp16 needs one pass to find its scale. */
static vxc_status start_backward(job *j, dual *grad) {
    const vxc_mlp *mlp = &j->pass->mlp;
    vxc_between_args args = {.columns = mlp->padded_outputs,
                             .neuron = mlp->output_activation,
                             .sums = VIEWS(j->sums[mlp->layers - 1]),
                             .grad = {j->pass->grad_out},
                             .grad_width = mlp->outputs};
    if (j->dtype == VXC_F16) {
        vxc_tensor word;
        VXC_TRY(take(j, 1, &word, 1, 4, VXC_I32));
        VXC_TRY(vxc_zero(j->ctx, word.data, 4 * sizeof(uint32_t)));
        args.magnitude = j->magnitude = word.data;
        VXC_TRY(between(j, args));
    }
    VXC_TRY(take_rows(j, grad, mlp->padded_outputs));
    for (int k = 0; k < j->orders; k++) args.out[k] = vxc_view_of(&grad->of[k]);
    args.scaling = 1;
    return between(j, args);
}

/* The tangent of a matrix's gradient has two terms: each of the input and the gradient times the other's
 * tangent. */
static vxc_status multiply_backward(const job *j, int32_t l, const dual *grad, dual *grad_in) {
    const vxc_mlp_pass *pass = j->pass;
    const vxc_tensor weights = matrix_of(&pass->mlp, &j->transposed, l, true);
    const vxc_tensor wanted = matrix_of(&pass->mlp, &pass->grad_weights, l, false);
    const bool goes_on = l || pass->grad_in.data;
    dual terms = {0};
    if (wanted.data)
        VXC_TRY(take(j, j->orders, terms.of, weights.rows, weights.channels, vxc_sum_type(j->dtype)));
    if (goes_on) VXC_TRY(take_rows(j, grad_in, weights.rows));
    for (int k = 0; k < j->orders; k++) {
        const vxc_conv_gradients gradients = {sizeof gradients, goes_on ? &grad_in->of[k] : NULL,
                                              wanted.data ? &terms.of[k] : NULL, NULL};
        VXC_TRY(vxc_linear_backward(j->ctx, j->set, &j->inputs[l].of[j->orders - 1 - k], &weights, NULL,
                                    &grad->of[k], &gradients));
    }
    if (!wanted.data) return VXC_OK;
    return between(j, (vxc_between_args){
                          vxc_exactly(weights.rows), weights.channels, .grad = {vxc_view_of(&terms.of[0])},
                          .addend = {vxc_view_of(&terms.of[1])}, .out = {vxc_transposed_view(&wanted)},
                          .magnitude = j->magnitude, .scaling = -1});
}

/* `stream` is the gradient at the end of the present block. */
static vxc_status run_backward(job *j) {
    const vxc_mlp_pass *pass = j->pass;
    const vxc_mlp *mlp = &pass->mlp;
    dual grad = {0}, stream = {0};
    VXC_TRY(start_backward(j, &grad));
    for (int32_t l = mlp->layers - 1; l >= 0; l--) {
        dual before = {0};
        VXC_TRY(multiply_backward(j, l, &grad, &before));
        if (ends_block(mlp, l)) stream = grad;
        grad = before;
        const dual addend = ends_block(mlp, l - 1 + mlp->block) ? stream : (dual){0};
        if (l)
            VXC_TRY(between(j, (vxc_between_args){.columns = mlp->width,
                                                  .neuron = neuron_after(mlp, l - 1),
                                                  .sums = VIEWS(j->sums[l - 1]),
                                                  .grad = VIEWS(grad),
                                                  .addend = VIEWS(addend),
                                                  .out = VIEWS(grad)}));
    }
    if (!pass->grad_in.data) return VXC_OK;
    return between(j, (vxc_between_args){.columns = mlp->inputs,
                                         .grad = VIEWS(grad),
                                         .out = {pass->grad_in, pass->grad_in_tangent},
                                         .magnitude = j->magnitude,
                                         .scaling = -1});
}

vxc_status vxc_mlp_run_layers(vxc_context *ctx, const vxc_coords *set, const vxc_tensor in[2],
                              const vxc_mlp_pass *pass) {
    const vxc_block *mark = ctx->scratch;
    job j = {ctx, set, pass, in->rows, in->dtype, in[1].data ? 2 : 1, .inputs = {{{in[0], in[1]}}}};
    VXC_TRY(take(&j, 1, &j.transposed, 1, pass->weights.channels, j.dtype));
    for (int32_t l = 0; l < pass->mlp.layers; l++) VXC_TRY(run_layer(&j, l));
    if (pass->grad_out.data) VXC_TRY(run_backward(&j));
    vxc_scratch_rewind(ctx, mark);
    return VXC_OK;
}
