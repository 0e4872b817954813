/* Small models with random weights, and plans of them. All last until their scope unwinds. */
#ifndef VOXCONV_TESTS_GRAPHS_H
#define VOXCONV_TESTS_GRAPHS_H

#include <voxconv/runtime.h>

#include "support/layers.h"
#include "support/stepwise.h"

/* Three axes, voxels of size 1, and four features. */
vxc_model *new_graph(void);

/* Adds `node` under a name of its own, which it returns, with random parameters. `channels` is the output's
 * for a convolution or linear layer. */
const char *add_random(vxc_model *model, vxc_node node, int64_t channels);

const char *add_conv(vxc_model *model, const char *input, const vxc_kernel_shape *shape, int64_t channels);
const char *add_up(vxc_model *model, const char *input, const char *target,
                   int64_t channels); /* NULL generates */
const char *add_unary(vxc_model *model, vxc_op op, const char *input);
const char *add_binary(vxc_model *model, vxc_combination combination, const char *a, const char *b);

/* One level down and up, with a residual block and a skip connection: 7 steps, 3 stages and 5 outputs. */
vxc_model *small_unet(void);

/* Rows of x, y, z and one more feature, in a cube of that side. */
matrix random_points(int64_t count, double side);

/* With its own workspace. */
vxc_plan *make_plan(const vxc_model *model, const vxc_plan_options *options);
void release_plan(void *plan);
vxc_plan_info plan_info(const vxc_plan *plan);
vxc_stage_info stage_info(const vxc_plan *plan, int64_t stage);

/* The points are their own features. */
vxc_frame frame_of(const vxc_tensor *points, const vxc_tensor *out);

#endif
