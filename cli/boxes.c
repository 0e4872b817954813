#include "boxes.h"

#include <stdlib.h>
#include <string.h>

vxc_status count_box_classes(const vxc_model *model, const char *name, int64_t *classes) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, "", NULL);
    for (int64_t i = 0; strcmp(node.name, name) != 0; i++) TRY(vxc_model_get_node(model, i, &node));
    *classes = 0;
    for (int32_t head = 0; node.decoder && head < node.decoder->heads; head++)
        *classes += node.decoder->classes[head];
    return VXC_OK;
}

vxc_status check_box_settings(const options *o, const vxc_model *model, const vxc_model_input *input) {
    const double *x = find_setting(o, false, "x"), *y = find_setting(o, false, "y");
    REQUIRE(fabs(x ? *x : 1) == fabs(y ? *y : 1),
            "--scale gives x and y different factors, which would shear the boxes; project the cloud first");
    vxc_model_input own = VXC_MODEL_INPUT_INIT;
    TRY(vxc_model_get_input(model, &own));
    for (int32_t a = 0; a < own.dims; a++)
        REQUIRE(axis_of(own.axes[a]) == axis_of(input->axes[a]),
                "--axes replaces '%s', which the boxes are measured along; rename the fields with --columns",
                own.axes[a]);
    return VXC_OK;
}

vxc_status result_place_boxes(result *res, const sample *s, vxc_dtype precision) {
    res->boxes = calloc((size_t)res->rows + 1, (size_t)res->channels * sizeof *res->boxes);
    REQUIRE_MEMORY(res->boxes);
    for (int64_t row = 0; row < res->rows; row++) {
        double *box = res->boxes + row * res->channels;
        for (int64_t c = 0; c < res->channels; c++) box[c] = res->values[row * res->channels + c];
        for (int axis = 0; axis < 3; axis++) {
            box[BOX_CENTRE + axis] = box[BOX_CENTRE + axis] / s->place.scale[axis] + s->place.origin[axis];
            box[BOX_SIZE + axis] /= fabs(s->place.scale[axis]);
        }
        if (s->place.scale[0] < 0 || s->place.scale[1] < 0)
            box[BOX_YAW] =
                atan2(sin(box[BOX_YAW]) / s->place.scale[1], cos(box[BOX_YAW]) / s->place.scale[0]);
        for (int64_t c = 0; c < res->channels; c++)
            if (!isfinite(box[c])) return sample_fail_range(s, precision, "the boxes are not finite");
        res->row_labels[row] = (int32_t)box[VXC_BOX_CLASS];
    }
    for (int64_t i = 0; i < res->labelled; i++) res->labels[i] = sample_keeps(s, i) ? UNLABELLED : DROPPED;
    return VXC_OK;
}

json_t *boxes_json(const result *res, const vxc_model_input *input) {
    json_t *list = json_array();
    for (int64_t row = 0; row < res->rows; row++) {
        const double *box = res->boxes + row * res->channels;
        const int32_t label = res->row_labels[row];
        json_t *object = json_object();
        put_count(object, "label", label);
        put_text(object, "class", label < input->class_count ? input->classes[label] : NULL);
        put(object, "score", json_real(box[VXC_BOX_SCORE]));
        put(object, "center", numbers_json(box + BOX_CENTRE, 3));
        put(object, "size", numbers_json(box + BOX_SIZE, 3));
        put(object, "yaw", json_real(box[BOX_YAW]));
        if (res->channels > VXC_BOX_EXTRAS)
            put(object, "extras", numbers_json(box + VXC_BOX_EXTRAS, (int)res->channels - VXC_BOX_EXTRAS));
        json_array_append_new(list, object);
    }
    return list;
}
