#include "results.h"

#include <stdlib.h>

vxc_status result_reserve(result *res, int64_t rows, int64_t labelled) {
    res->rows = rows;
    res->labelled = labelled;
    res->values = calloc((size_t)rows + 1, (size_t)res->channels * sizeof(float));
    res->row_labels = calloc((size_t)rows + 1, sizeof(int32_t));
    res->labels = calloc((size_t)labelled + 1, sizeof(int32_t));
    REQUIRE_MEMORY(res->values && res->row_labels && res->labels);
    return VXC_OK;
}

vxc_status result_place_voxels(result *res, const vxc_model_input *input, const vxc_model_output *output,
                               const sample *s, const int32_t *voxels) {
    res->centres = calloc((size_t)res->rows + 1, 3 * sizeof(double));
    REQUIRE_MEMORY(res->centres);
    for (int32_t a = 0; a < input->dims; a++) {
        const int axis = axis_of(input->axes[a]);
        for (int64_t row = 0; axis >= 0 && row < res->rows; row++) {
            const double middle = voxels[row * (1 + input->dims) + 1 + a] + output->tensor_stride[a] / 2.0;
            res->centres[3 * row + axis] =
                (middle * input->grid->size[a] + input->grid->origin[a]) / s->place.scale[axis] +
                s->place.origin[axis];
        }
    }
    return VXC_OK;
}

static bool is_kept(const result *res, const sample *s, int64_t row) {
    if (res->per_cloud) return s->non_finite + s->cropped < s->count;
    return res->centres || sample_keeps(s, row);
}

/* A model may rule a class out by giving it minus infinity in every row. Any other such value has overflowed.
 */
static bool is_sound(const result *res, const sample *s, int64_t channel) {
    int64_t rows = 0, ruled_out = 0, finite = 0;
    for (int64_t row = 0; row < res->rows; row++) {
        if (!is_kept(res, s, row) || res->row_labels[row] < 0) continue;
        const float value = res->values[row * res->channels + channel];
        rows++;
        finite += isfinite(value) != 0;
        ruled_out += value == -INFINITY;
    }
    return finite == rows || (ruled_out == rows && rows > 1 && res->channels > 1);
}

vxc_status result_label(result *res, const sample *s, vxc_dtype precision) {
    bool all_finite = true;
    for (int64_t i = 0; i < res->rows * res->channels; i++) all_finite &= isfinite(res->values[i]) != 0;
    for (int64_t c = 0; !all_finite && c < res->channels; c++)
        if (!is_sound(res, s, c)) return sample_fail_range(s, precision, "the results are not finite");
    for (int64_t row = 0; row < res->rows; row++) {
        float *values = res->values + row * res->channels;
        const bool kept = is_kept(res, s, row), uncovered = kept && res->row_labels[row] < 0;
        int32_t best = 0;
        for (int32_t c = 0; c < res->channels; c++)
            if (values[c] > values[best]) best = c;
        if (kept && !isfinite(values[best]))
            return sample_fail_range(s, precision, "the results are not finite");
        res->uncovered += uncovered;
        res->row_labels[row] = kept && !uncovered ? best : DROPPED;
        for (int64_t c = 0; res->row_labels[row] == DROPPED && c < res->channels; c++) values[c] = NAN;
    }
    for (int64_t i = 0; i < res->labelled; i++)
        res->labels[i] = !res->per_cloud      ? res->row_labels[i]
                         : sample_keeps(s, i) ? res->row_labels[0]
                                              : DROPPED;
    return VXC_OK;
}

vxc_status result_weigh(result *res, bool probabilities) {
    res->confidence = calloc((size_t)res->labelled + 1, sizeof *res->confidence);
    REQUIRE_MEMORY(res->confidence);
    for (int64_t i = 0; i < res->labelled; i++) {
        if (res->labels[i] == DROPPED) continue;
        const float *values = res->values + (res->per_cloud ? 0 : i) * res->channels,
                    best = values[res->labels[i]];
        float sum = 0;
        for (int64_t c = 0; !probabilities && c < res->channels; c++) sum += expf(values[c] - best);
        res->confidence[i] = probabilities ? best : 1 / sum;
    }
    return VXC_OK;
}

void result_free(result *res) {
    free(res->confidence);
    free(res->values);
    free(res->row_labels);
    free(res->centres);
    free(res->boxes);
    free(res->labels);
}
