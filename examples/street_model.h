/* What the examples that run a whole model share: the model, and simulated frames in the form that it takes.
 */
#ifndef EXAMPLES_STREET_MODEL_H
#define EXAMPLES_STREET_MODEL_H

#include <voxconv/runtime.h>

/* Exits with the message after a failure. */
void must(vxc_status status);

/* Exits, saying `what`, unless it holds. */
void confirm(bool holds, const char *what);

/* A small MinkUNet with seeded weights, whose labels mean nothing. It needs only the positions of a cloud. */
vxc_model *seeded_model(double voxel_size);

/* The file that the one argument names, or with no argument the seeded model. */
vxc_model *model_from_arguments(int argc, char **argv);

/* A row for each point of a simulated scan: x, y and z, then the model's features. The caller frees `data`.
 */
vxc_tensor simulate_frame(const vxc_model *model, uint64_t seed);

#endif
