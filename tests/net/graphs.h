/* Small models with random weights, and plans of them. All last until their scope unwinds. */
#ifndef VOXCONV_TESTS_GRAPHS_H
#define VOXCONV_TESTS_GRAPHS_H

#include <voxconv/runtime.h>

#include "support/layers.h"
#include "support/stepwise.h"

/* Three axes, voxels of size 1, and four features. */
vxc_model *new_graph(void);

/* Adds `node` under a name of its own, which it returns, with random parameters. `channels` is the output's
 * for a convolution or linear layer, and if not 0 gives an element-wise node a constant that wide. */
const char *add_random(vxc_model *model, vxc_node node, int64_t channels);

const char *add_conv(vxc_model *model, const char *input, const vxc_kernel_shape *shape, int64_t channels);
const char *add_up(vxc_model *model, const char *input, const char *target,
                   int64_t channels); /* NULL generates */
const char *add_unary(vxc_model *model, vxc_op op, const char *input);
const char *add_binary(vxc_model *model, vxc_combination combination, const char *a, const char *b);
const char *add_function(vxc_model *model, vxc_function function, const char *a,
                         const char *b); /* b may be NULL */
const char *add_channel(vxc_model *model, const char *input, int64_t channel);
const char *add_with_other(vxc_model *model, vxc_op op, const char *input, const char *other, int64_t k);
void add_output(vxc_model *model, const char *node, vxc_output_rows rows);

/* Has each op that works on points, both ways to prune, and row-wise functions. */
vxc_model *small_decoder(void);

/* For points in a cube of side 6. Its outputs are boxes, and the map of 8 channels that is their logits and
 * values. */
vxc_model *small_detector(void);

/* One level down and up, with a residual block and a skip connection: 7 steps, 3 stages and 5 outputs. */
vxc_model *small_unet(void);

/* Rows of x, y, z and one more feature, in a cube of that side. */
matrix random_points(int64_t count, double side);

/* With its own workspace. */
vxc_plan *make_plan(const vxc_model *model, const vxc_plan_options *options);
void release_plan(void *plan);
vxc_plan_info plan_info(const vxc_plan *plan);
vxc_output_info output_info(const vxc_plan *plan, int64_t index);
vxc_stage_info stage_info(const vxc_plan *plan, int64_t stage);

/* The points are their own features. */
vxc_frame frame_of(const vxc_tensor *points, const vxc_tensor *out);

/* The frame with room in fp64 for each of the plan's outputs. The second compares those, after a wait. */
vxc_frame with_every_output(const vxc_plan *plan, vxc_frame frame, int64_t points);
void assert_every_output(const vxc_plan *plan, const vxc_frame *frame, const stepwise *run);

#endif
