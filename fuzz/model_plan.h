/* Whatever the loader accepts, a plan must take. */
#ifndef VOXCONV_FUZZ_MODEL_PLAN_H
#define VOXCONV_FUZZ_MODEL_PLAN_H

#include <voxconv/runtime/plan.h>

/* Plans the model on the CPU and, if it is small, runs it on a few points. `choice` picks the options. */
void plan_and_run(const vxc_model *model, uint64_t choice);

#endif
