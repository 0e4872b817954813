/* A detector's boxes, in the file's own coordinates. */
#ifndef CLI_BOXES_H
#define CLI_BOXES_H

#include "results.h"

enum { BOX_CENTRE = 0, BOX_SIZE = 3, BOX_YAW = 6 };

/* The classes that the model's node of that name has boxes of. */
vxc_status count_box_classes(const vxc_model *model, const char *name, int64_t *classes);

/* Refuses options under which a box of the model is no box in the file. */
vxc_status check_box_settings(const options *o, const vxc_model *model, const vxc_model_input *input);

/* Sets the result's boxes from its values, and its labels. */
vxc_status result_place_boxes(result *res, const sample *s, vxc_dtype precision);

json_t *boxes_json(const result *res, const vxc_model_input *input);

#endif
