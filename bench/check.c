#include "check.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_SAMPLES = 400 };

static int64_t sample_count(const bench_scene *scene) {
    return scene->count < MAX_SAMPLES ? scene->count : MAX_SAMPLES;
}

/* Rising and evenly spread, from the first row to the last. */
static int64_t sample_row(const bench_scene *scene, int64_t sample) {
    return scene->count == 1 ? 0 : sample * (scene->count - 1) / (sample_count(scene) - 1);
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

    for (int64_t sample = 0; sample < sample_count(scene); sample++) {
        int64_t row = sample_row(scene, sample);
        for (int64_t offset = 0; offset < volume; offset++) {
            int32_t found = table[row * volume + offset],
                    expected = scene_neighbor(scene, row, kernel, offset);
            if (found != expected)
                return WRONG_RESULT("row %" PRId64 " reads %d at offset %" PRId64 ", and should read %d", row,
                                    found, offset, expected);
        }
    }
    return VXC_OK;
}

vxc_status reference_create(const bench_scene *scene, int kernel, value_source features, value_source weights,
                            int64_t in_channels, int64_t out_channels, conv_reference *out) {
    *out =
        (conv_reference){scene, out_channels, calloc((size_t)(MAX_SAMPLES * out_channels), sizeof(double))};
    double *weight_row = malloc((size_t)out_channels * sizeof *weight_row);
    if (!out->sums || !weight_row) {
        free(weight_row);
        return no_host_memory("the reference");
    }

    int64_t samples = sample_count(scene);
    for (int offset = 0; offset < kernel * kernel * kernel; offset++) {
        int32_t sources[MAX_SAMPLES];
        for (int64_t s = 0; s < samples; s++)
            sources[s] = scene_neighbor(scene, sample_row(scene, s), kernel, offset);
        for (int64_t i = 0; i < in_channels; i++) {
            for (int64_t o = 0; o < out_channels; o++)
                weight_row[o] = value_at(weights, (offset * in_channels + i) * out_channels + o);
            for (int64_t s = 0; s < samples; s++) {
                if (sources[s] < 0) continue;
                double feature = value_at(features, sources[s] * in_channels + i);
                for (int64_t o = 0; o < out_channels; o++)
                    out->sums[s * out_channels + o] += feature * weight_row[o];
            }
        }
    }
    free(weight_row);
    return VXC_OK;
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
    if (row != sample_row(c->reference->scene, c->next_sample)) return VXC_OK;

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
