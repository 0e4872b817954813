/* A step is a call and those that look at its result. It does nothing if the pool lacks what it needs. */
#ifndef VOXCONV_SEQUENCES_STEPS_H
#define VOXCONV_SEQUENCES_STEPS_H

#include "sequences/draw.h"

typedef struct step {
    void (*run)(void);
    int weight; /* 0 ends a table */
} step;

extern const step context_steps[], tensor_steps[], set_steps[], derive_steps[], map_steps[], conv_steps[],
    feature_steps[], norm_steps[], dense_steps[], ragged_steps[], box_steps[], model_steps[], plan_steps[],
    ray_steps[], field_steps[];

void make_manager_step(void);
void make_set_step(void);

/* The statuses with which these distinct rows cannot be a set. A capacity of 0 is no limit. *count, unless
 * NULL, is the number of rows that are valid. */
unsigned faults_of(oracle_set rows, int64_t capacity, int64_t *count);

/* Before, in and after a call that makes a set. The first draws a capacity and judges `rows`, which has the
 * further `faults`. The last takes the sets whose faults it inherits. */
live_set *foresee_set(const live_manager *manager, oracle_set rows, unsigned faults);
int64_t capacity_argument(const live_set *set);
void adopt_set(live_set *set, vxc_coords *handle, const live_set *const *parents, int parent_count);

void adopt_rowmap(vxc_rowmap *handle, extent items, extent rows, matrix targets, matrix weights);

/* These read an object back, by fuzzed calls. */
void read_set(const live_set *set);
void read_newest_rowmap(void);

void make_kmap(const live_set *in, const live_set *out, const vxc_kernel_shape *shape, bool transposed);

extern const live_manager no_axes;

static inline bool is_ragged(const live_set *set) { return !set->manager->dims; }

/* Gives its argument, or NULL for ragged rows. */
static inline const live_set *with_coordinates(const live_set *set) {
    return set && is_ragged(set) ? NULL : set;
}

/* Mostly a set of the same manager. */
const live_set *pick_partner(const live_set *set);

/* A set and its context, or else no set, any context and any number of rows. False if there is no context. */
bool begin_call_by_rows(extent *rows);

#endif
