/* Whether a sample is on the scale that its model was trained on. */
#ifndef CLI_UNITS_H
#define CLI_UNITS_H

#include "sample.h"

/* Refuses positions that are plainly in another unit, or only warns if the model states none. Also refuses a
 * feature that is far from the range that the model gives for it. An option that sets a scale is believed. */
vxc_status check_units(const options *o, const vxc_model_input *input, const sample *s, const char *file);

#endif
