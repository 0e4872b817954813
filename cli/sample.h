/* A cloud made into what a model takes. */
#ifndef CLI_SAMPLE_H
#define CLI_SAMPLE_H

#include "rows.h"

typedef enum fate { KEPT, NOT_FINITE, CROPPED } fate;

typedef struct sample {
    int64_t count;
    uint8_t *fates;
    double *coordinates; /* [count, D]: the fields that are the model's axes; the first is NaN for a dropped
                            point */
    vxc_dtype position_type; /* in which the plan gets them */
    float *features;         /* [count, the model's features] */
    int64_t non_finite, cropped;
    placement place;
    double largest; /* in magnitude, of the kept points' features */
    const char *largest_name;
} sample;

/* Leaves something for sample_free() even if it fails. */
vxc_status sample_make(const options *o, const vxc_model_input *input, const placement *place,
                       const point_rows *r, sample *out);
void sample_free(sample *s);

/* Refuses positions that the model's arithmetic is too coarse for. */
vxc_status sample_check_resolution(const vxc_model_input *input, const sample *s);

/* Refuses features that the precision cannot hold. Given a file's name, it also warns of survey coordinates.
 */
vxc_status sample_check_range(const sample *s, vxc_dtype precision, const char *file);

/* Fails with `problem`, the sample's largest feature, and what to do about it. */
vxc_status sample_fail_range(const sample *s, vxc_dtype precision, const char *problem);

static inline bool sample_keeps(const sample *s, int64_t point) { return s->fates[point] == KEPT; }

#endif
