#include "bench/workloads/trial.h"

/* Rows of features are padded as in a plan, to start on 16 bytes. */
static vxc_status allocate(const layer_trial *trial, int64_t rows, int64_t channels, bool padded,
                           vxc_dtype dtype, vxc_tensor *out) {
    TRY(vxc_tensor_alloc(trial->device->ctx, rows, padded ? (channels + 7) / 8 * 8 : channels, dtype, out));
    out->channels = channels;
    return VXC_OK;
}

static vxc_status add_operand(layer_trial *trial, const bench_layer *layer, layer_operand operand,
                              int64_t rows, int64_t channels) {
    vxc_dtype dtype = trial->format->dtype;
    if ((operand == LAYER_SCALE || operand == LAYER_BIAS) && dtype != VXC_F64) dtype = VXC_F32;
    vxc_tensor *tensor = &trial->operands[operand];
    TRY(allocate(trial, rows, channels, operand != LAYER_WEIGHTS, dtype, tensor));
    return values_fill(trial->device->ctx, layer_values(layer, operand), tensor);
}

static vxc_status add_epilogue(layer_trial *trial, const bench_layer *layer) {
    trial->epilogue = (vxc_epilogue)VXC_EPILOGUE_INIT;
    trial->epilogue.relu = (layer->epilogue & WITH_RELU) != 0;
    const struct {
        epilogue_part part;
        layer_operand operand;
        int64_t rows;
        const vxc_tensor **field;
    } parts[] = {{WITH_SCALE, LAYER_SCALE, 1, &trial->epilogue.scale},
                 {WITH_BIAS, LAYER_BIAS, 1, &trial->epilogue.bias},
                 {WITH_RESIDUAL, LAYER_RESIDUAL, layer->window.out->count, &trial->epilogue.residual}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!(layer->epilogue & parts[i].part)) continue;
        TRY(add_operand(trial, layer, parts[i].operand, parts[i].rows, layer->out_channels));
        *parts[i].field = &trial->operands[parts[i].operand];
    }
    return VXC_OK;
}

vxc_status trial_open(const bench_layer *layer, bool backward, layer_trial *trial) {
    trial->volume = window_volume(layer->window);
    TRY(add_operand(trial, layer, LAYER_FEATURES, layer->window.in->count, layer->in_channels));
    TRY(add_operand(trial, layer, LAYER_WEIGHTS, trial->volume * layer->in_channels, layer->out_channels));
    if (backward)
        TRY(add_operand(trial, layer, LAYER_GRAD_OUT, layer->window.out->count, layer->out_channels));
    for (layer_result r = 0; r < (backward ? LAYER_RESULTS : 1); r++) {
        TRY(reference_create(layer, r, &trial->references[r]));
        TRY(allocate(trial, trial->references[r].rows, trial->references[r].channels,
                     r != LAYER_WEIGHT_GRADIENT, trial->format->dtype, &trial->results[r]));
    }
    return add_epilogue(trial, layer);
}

void trial_close(layer_trial *trial) {
    vxc_filter_release(trial->filter);
    for (int i = 0; i < LAYER_OPERANDS; i++) vxc_tensor_free(trial->device->ctx, &trial->operands[i]);
    for (int r = 0; r < LAYER_RESULTS; r++) {
        vxc_tensor_free(trial->device->ctx, &trial->results[r]);
        reference_free(&trial->references[r]);
    }
}

vxc_status trial_pack(layer_trial *trial, vxc_conv_path path) {
    vxc_filter_release(trial->filter);
    trial->filter = NULL;
    trial->error = 0;
    trial->options = (vxc_conv_options)VXC_CONV_OPTIONS_INIT;
    trial->options.path = path;
    trial->options.allow_tf32 = trial->format->tf32;
    return vxc_filter_create(trial->device->ctx, &trial->operands[LAYER_WEIGHTS], trial->volume,
                             &trial->options, &trial->filter);
}

vxc_status trial_apply(const layer_trial *trial, vxc_kmap *map) {
    return vxc_filter_apply(trial->device->ctx, map, &trial->operands[LAYER_FEATURES], trial->filter,
                            &trial->epilogue, &trial->results[LAYER_OUTPUT]);
}

static vxc_status check_results(layer_trial *trial, int results, const char *run) {
    static const char *const names[LAYER_RESULTS] = {"output", "input gradient", "weight gradient"};
    for (int r = 0; r < results; r++) {
        double error = 0;
        vxc_status status = check_conv(trial->device->ctx, &trial->references[r], &trial->results[r],
                                       trial->format->tolerance, &error);
        if (status != VXC_OK)
            return vxc_fail(status, "the %s of a %s run: %s", names[r], run, vxc_last_error());
        trial->error = fmax(trial->error, error);
    }
    return VXC_OK;
}

static vxc_status poison_results(const layer_trial *trial, int results) {
    for (int r = 0; r < results; r++) TRY(values_poison(trial->device->ctx, &trial->results[r]));
    return VXC_OK;
}

vxc_status trial_time(layer_trial *trial, trial_kind kind, workload work, timing *out) {
    int results = kind == TRIAL_TRAINING ? LAYER_RESULTS : 1;
    TRY(poison_results(trial, results));
    TRY(work.run(work.state));
    TRY(check_results(trial, results, "direct"));
    TRY(poison_results(trial, results));
    bool may_wait = vxc_filter_path(trial->filter) == VXC_PATH_EXPLICIT;
    TRY(kind == TRIAL_WALL ? time_wall(trial->device, work, trial->repeats, out)
                           : time_device(trial->device, work, may_wait, trial->repeats, out));
    return check_results(trial, results, "timed");
}
