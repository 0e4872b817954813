/* A cloud made into what a model takes. */
#ifndef CLI_SAMPLE_H
#define CLI_SAMPLE_H

#include "options.h"

typedef struct sample {
    int64_t count;
    double *positions;       /* [count, 3], after --origin, --unit and --scale; NaN for a dropped point */
    double *coordinates;     /* [count, D]: the fields that are the model's axes; likewise */
    vxc_dtype position_type; /* in which the plan gets them */
    float *features;         /* [count, the model's features] */
    int64_t non_finite, cropped;
    double origin[3], scale[3];
    double largest; /* in magnitude, of the kept points' features */
    const char *largest_name;
} sample;

/* 0 to 2 for x, y and z, and -1 for any other field. */
int axis_of(const char *name);

/* Refuses a --scale of a field that the model does not use, which is most likely misspelt, and a --unit that
 * cannot be converted. */
vxc_status check_settings(const options *o, const vxc_model_input *input);

/* Leaves something for sample_free() even if it fails. */
vxc_status sample_make(const options *o, const vxc_model_input *input, const vxc_cloud *cloud, sample *out);
void sample_free(sample *s);

/* Refuses features that the precision cannot hold, and warns of survey coordinates that it can. */
vxc_status sample_check_range(const sample *s, vxc_dtype precision, const char *file);

/* Fails with `problem`, the sample's largest feature, and what to do about it. */
vxc_status sample_fail_range(const sample *s, vxc_dtype precision, const char *problem);

static inline bool sample_keeps(const sample *s, int64_t point) { return !isnan(s->positions[3 * point]); }

#endif
