/* Whether a sample is on the scale that its model was trained on. */
#ifndef CLI_UNITS_H
#define CLI_UNITS_H

#include "sample.h"

/* An option that sets a scale is believed, in all of these. */

/* Refuses positions that are plainly in another unit, or only warns if the model states none or the file its
 * own. */
vxc_status check_positions(const options *o, const vxc_model_input *input, const sample *s, const char *file);

/* The same from what is wrong with them. */
vxc_status report_misfit(const options *o, const vxc_model_input *input, bool has_unit, const char *problem,
                         const char *file);

#define TOO_SPARSE "hardly any voxel has another near it"
#define TOO_SMALL "all of it fits in a few voxels"
enum { LEAST_POINTS = 1000 /* to judge by */, NEAR = 8 /* voxels */ };

/* Refuses a feature that is far from the range that the model gives for it. */
vxc_status check_features(const options *o, const vxc_model_input *input, const sample *s);

/* Rows from all over a large cloud or a survey, for that check. Start from {0}
 * but for `points`, those of all its sources. The last call frees it, and checks it unless `status` is a
 * failure. */
typedef struct spot_check {
    int64_t points, passed;
    point_rows rows;
    placement place;
} spot_check;

vxc_status spot_check_add(const options *o, const vxc_model_input *input, const source *s,
                          const placement *place, spot_check *c);
vxc_status spot_check_end(const options *o, const vxc_model_input *input, spot_check *c, vxc_status status);

#endif
