#include "check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_SAMPLES = 400 };

static int64_t sample_count(int64_t rows) { return rows < MAX_SAMPLES ? rows : MAX_SAMPLES; }

/* Rising and evenly spread, from the first row to the last. */
static int64_t sample_row(int64_t rows, int64_t samples, int64_t sample) {
    return samples == 1 ? 0 : sample * (rows - 1) / (samples - 1);
}

vxc_status check_map(const bench_scene *scene, int kernel, const int32_t *table, int64_t pairs) {
    int64_t volume = kernel * kernel * kernel, present = 0;
    for (int64_t i = 0; i < scene->count * volume; i++) {
        if (table[i] < -1 || table[i] >= scene->count)
            return WRONG_RESULT("row %" PRId64 " of the map is unwritten or out of range", i / volume);
        present += table[i] >= 0;
    }
    if (present != pairs)
        return WRONG_RESULT("the map holds %" PRId64 " pairs, and counts %" PRId64, present, pairs);

    for (int64_t sample = 0; sample < sample_count(scene->count); sample++) {
        int64_t row = sample_row(scene->count, sample_count(scene->count), sample);
        for (int64_t offset = 0; offset < volume; offset++) {
            int32_t found = table[row * volume + offset],
                    expected = scene_neighbor(scene, row, kernel, offset, 1);
            if (found != expected)
                return WRONG_RESULT("row %" PRId64 " reads %d at offset %" PRId64 ", and should read %d", row,
                                    found, offset, expected);
        }
    }
    return VXC_OK;
}

/* The output, or with `backward` the input's gradient. `weight_row` has room for a row of it. */
static void sum_features(const bench_layer *layer, bool backward, double *weight_row,
                         const conv_reference *out) {
    int64_t inner = backward ? layer->out_channels : layer->in_channels;
    for (int offset = 0; offset < layer->kernel * layer->kernel * layer->kernel; offset++) {
        int32_t sources[MAX_SAMPLES];
        for (int64_t s = 0; s < out->samples; s++)
            sources[s] = scene_neighbor(layer->scene, sample_row(out->rows, out->samples, s), layer->kernel,
                                        offset, backward ? -1 : 1);
        for (int64_t i = 0; i < inner; i++) {
            for (int64_t o = 0; o < out->channels; o++)
                weight_row[o] = value_at(layer->weights, (offset * layer->in_channels + (backward ? o : i)) *
                                                                 layer->out_channels +
                                                             (backward ? i : o));
            for (int64_t s = 0; s < out->samples; s++) {
                if (sources[s] < 0) continue;
                double feature =
                    value_at(backward ? layer->grad_out : layer->features, sources[s] * inner + i);
                for (int64_t o = 0; o < out->channels; o++)
                    out->sums[s * out->channels + o] += feature * weight_row[o];
            }
        }
    }
}

static void sum_weight_gradient(const bench_layer *layer, const conv_reference *out) {
    for (int64_t s = 0; s < out->samples; s++) {
        int64_t weight_row = sample_row(out->rows, out->samples, s);
        for (int64_t row = 0; row < layer->scene->count; row++) {
            int32_t source =
                scene_neighbor(layer->scene, row, layer->kernel, weight_row / layer->in_channels, 1);
            if (source < 0) continue;
            double feature =
                value_at(layer->features, source * layer->in_channels + weight_row % layer->in_channels);
            for (int64_t o = 0; o < out->channels; o++)
                out->sums[s * out->channels + o] +=
                    feature * value_at(layer->grad_out, row * out->channels + o);
        }
    }
}

vxc_status reference_create(const bench_layer *layer, layer_result result, conv_reference *out) {
    int64_t volume = (int64_t)layer->kernel * layer->kernel * layer->kernel;
    bool of_weights = result == LAYER_WEIGHT_GRADIENT;
    out->rows = of_weights ? volume * layer->in_channels : layer->scene->count;
    out->channels = result == LAYER_INPUT_GRADIENT ? layer->in_channels : layer->out_channels;
    out->samples = sample_count(of_weights ? volume : out->rows); /* a row of weights sums a whole offset */
    out->sums = calloc((size_t)(out->samples * out->channels), sizeof(double));
    double *weight_row = malloc((size_t)out->channels * sizeof *weight_row);
    vxc_status status = out->sums && weight_row ? VXC_OK : no_host_memory("the reference");
    if (status == VXC_OK && of_weights) sum_weight_gradient(layer, out);
    if (status == VXC_OK && !of_weights) sum_features(layer, result == LAYER_INPUT_GRADIENT, weight_row, out);
    free(weight_row);
    return status;
}

void reference_free(conv_reference *reference) {
    free(reference->sums);
    *reference = (conv_reference){0};
}

typedef struct comparison {
    const conv_reference *reference;
    int64_t next_sample;
    double squared_error, squared_norm;
} comparison;

static vxc_status compare_row(void *state, int64_t row, const double *values) {
    comparison *c = state;
    int64_t channels = c->reference->channels;
    for (int64_t o = 0; o < channels; o++)
        if (!isfinite(values[o]))
            return WRONG_RESULT("row %" PRId64 ", channel %" PRId64 " is unwritten or not finite", row, o);
    if (row != sample_row(c->reference->rows, c->reference->samples, c->next_sample)) return VXC_OK;

    const double *expected = c->reference->sums + c->next_sample++ * channels;
    for (int64_t o = 0; o < channels; o++) {
        c->squared_error += (values[o] - expected[o]) * (values[o] - expected[o]);
        c->squared_norm += expected[o] * expected[o];
    }
    return VXC_OK;
}

vxc_status check_conv(vxc_context *ctx, const conv_reference *reference, const vxc_tensor *result,
                      double tolerance, double *error) {
    comparison c = {.reference = reference};
    TRY(values_visit(ctx, result, compare_row, &c));
    *error = c.squared_error == 0 ? 0 : sqrt(c.squared_error / c.squared_norm);
    if (*error <= tolerance) return VXC_OK;
    return WRONG_RESULT("the relative error is %.3g, and may be at most %.3g", *error, tolerance);
}
