#include "bench/measure/check.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t sample_count(int64_t rows) { return rows < MAX_SAMPLES ? rows : MAX_SAMPLES; }

/* Rising and evenly spread, from the first row to the last. */
static int64_t sample_row(int64_t rows, int64_t samples, int64_t sample) {
    return samples == 1 ? 0 : sample * (rows - 1) / (samples - 1);
}

vxc_status check_map(scene_window window, const int32_t *table, int64_t pairs) {
    int64_t volume = window_volume(window), rows = window.out->count, present = 0;
    for (int64_t i = 0; i < rows * volume; i++) {
        if (table[i] < -1 || table[i] >= window.in->count)
            return WRONG_RESULT("row %" PRId64 " of the map is unwritten or out of range", i / volume);
        present += table[i] >= 0;
    }
    if (present != pairs)
        return WRONG_RESULT("the map holds %" PRId64 " pairs, and counts %" PRId64, present, pairs);

    for (int64_t sample = 0; sample < sample_count(rows); sample++) {
        int64_t row = sample_row(rows, sample_count(rows), sample);
        for (int64_t offset = 0; offset < volume; offset++) {
            int32_t found = table[row * volume + offset], expected = window_source(window, row, offset);
            if (found != expected)
                return WRONG_RESULT("row %" PRId64 " reads %d at offset %" PRId64 ", and should read %d", row,
                                    found, offset, expected);
        }
    }
    return VXC_OK;
}

/* One row of the output, or with `backward` of the input's gradient. */
static void sum_features(const bench_layer *layer, bool backward, int64_t row, double *sums) {
    value_source features = layer_values(layer, backward ? LAYER_GRAD_OUT : LAYER_FEATURES);
    value_source weights = layer_values(layer, LAYER_WEIGHTS);
    int64_t inner = backward ? layer->out_channels : layer->in_channels;
    int64_t outer = backward ? layer->in_channels : layer->out_channels;
    for (int64_t offset = 0; offset < window_volume(layer->window); offset++) {
        int32_t source = (backward ? window_reader : window_source)(layer->window, row, offset);
        for (int64_t i = 0; i < inner && source >= 0; i++) {
            double feature = value_at(features, source * inner + i);
            for (int64_t o = 0; o < outer; o++)
                sums[o] += feature * value_at(weights, offset * inner * outer +
                                                           (backward ? o * inner + i : i * outer + o));
        }
    }
}

static void finish_row(const bench_layer *layer, int64_t row, double *sums) {
    for (int64_t o = 0; o < layer->out_channels; o++) {
        if (layer->epilogue & WITH_SCALE) sums[o] *= value_at(layer_values(layer, LAYER_SCALE), o);
        if (layer->epilogue & WITH_BIAS) sums[o] += value_at(layer_values(layer, LAYER_BIAS), o);
        if (layer->epilogue & WITH_RESIDUAL)
            sums[o] += value_at(layer_values(layer, LAYER_RESIDUAL), row * layer->out_channels + o);
        if (layer->epilogue & WITH_RELU) sums[o] = fmax(sums[o], 0);
    }
}

static void sum_weight_gradient(const bench_layer *layer, int64_t weight_row, double *sums) {
    value_source features = layer_values(layer, LAYER_FEATURES), grad = layer_values(layer, LAYER_GRAD_OUT);
    int64_t inner = layer->in_channels, outer = layer->out_channels;
#pragma omp parallel for reduction(+ : sums[:outer])
    for (int64_t row = 0; row < layer->window.out->count; row++) {
        int32_t source = window_source(layer->window, row, weight_row / inner);
        if (source < 0) continue;
        double feature = value_at(features, source * inner + weight_row % inner);
        for (int64_t o = 0; o < outer; o++) sums[o] += feature * value_at(grad, row * outer + o);
    }
}

vxc_status reference_create(const bench_layer *layer, layer_result result, conv_reference *out) {
    int64_t volume = window_volume(layer->window);
    bool of_weights = result == LAYER_WEIGHT_GRADIENT, of_input = result == LAYER_INPUT_GRADIENT;
    out->rows =
        of_weights ? volume * layer->in_channels : (of_input ? layer->window.in : layer->window.out)->count;
    out->channels = of_input ? layer->in_channels : layer->out_channels;
    out->samples = sample_count(of_weights ? volume : out->rows); /* a row of weights sums a whole offset */
    out->sums = calloc((size_t)(out->samples * out->channels), sizeof(double));
    if (!out->sums) return no_host_memory("the reference");
    for (int64_t s = 0; s < out->samples; s++) out->sampled[s] = sample_row(out->rows, out->samples, s);

    if (of_weights) {
        for (int64_t s = 0; s < out->samples; s++)
            sum_weight_gradient(layer, out->sampled[s], out->sums + s * out->channels);
        return VXC_OK;
    }
#pragma omp parallel for schedule(dynamic)
    for (int64_t s = 0; s < out->samples; s++) {
        sum_features(layer, of_input, out->sampled[s], out->sums + s * out->channels);
        if (!of_input) finish_row(layer, out->sampled[s], out->sums + s * out->channels);
    }
    return VXC_OK;
}

void reference_free(conv_reference *reference) {
    free(reference->sums);
    reference->sums = NULL;
}

static double relative_error(const double *found, const double *expected, int64_t count) {
    double squared_error = 0, squared_norm = 0;
    for (int64_t i = 0; i < count; i++) {
        squared_error += (found[i] - expected[i]) * (found[i] - expected[i]);
        squared_norm += expected[i] * expected[i];
    }
    return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}

vxc_status check_conv(vxc_context *ctx, const conv_reference *reference, const vxc_tensor *result,
                      double tolerance, double *error) {
    TRY(values_check_finite(ctx, result));
    int64_t count = reference->samples * reference->channels;
    double *found = malloc((size_t)count * sizeof *found);
    if (!found) return no_host_memory("the sampled rows");
    vxc_status status = values_read_rows(ctx, result, reference->sampled, reference->samples, found);
    if (status == VXC_OK) *error = relative_error(found, reference->sums, count);
    free(found);
    if (status != VXC_OK || *error <= tolerance) return status;
    return WRONG_RESULT("the relative error is %.3g, and may be at most %.3g", *error, tolerance);
}
