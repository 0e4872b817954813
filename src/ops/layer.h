/* What the forward and backward calls of convolutions and linear layers share. */
#ifndef VXC_OPS_LAYER_H
#define VXC_OPS_LAYER_H

#include "coords/kmap/kmap.h"
#include "kernels/conv/conv.h"

/* Which input rows each output row reads: a kernel map's, or with no map its own. */
typedef struct vxc_route {
    vxc_kmap *map;
    vxc_coords *set; /* with no map, the rows that count; NULL for all `rows` */
    int64_t rows;
    int32_t host_starts[2]; /* with no map, for the explicit path */
} vxc_route;

vxc_status vxc_route_by_map(vxc_context *ctx, vxc_kmap *map, vxc_route *route);
vxc_status vxc_route_by_row(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in, vxc_route *route);

typedef enum vxc_side { VXC_INPUT_SIDE, VXC_OUTPUT_SIDE } vxc_side;

vxc_rows vxc_route_rows(const vxc_route *route, vxc_side side);

static inline int64_t vxc_route_volume(const vxc_route *route) {
    return route->map ? vxc_kmap_volume(route->map) : 1;
}

/* Checks `weights` and the options, and fills all of *out but the packed data. */
vxc_status vxc_describe_weights(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                                const vxc_conv_options *options, vxc_packed_weights *out);

/* Checks features on one side of a layer. */
vxc_status vxc_check_features(vxc_context *ctx, const char *name, const vxc_tensor *features,
                              const vxc_route *route, vxc_side side, const vxc_packed_weights *weights);

/* If the path needs pair counts on the host, waits for them, which may show the route to be empty. */
vxc_status vxc_fetch_pair_counts(vxc_context *ctx, vxc_route *route, const vxc_packed_weights *weights,
                                 const int32_t **host_starts);

/* The route's pairs. Neither side is known to be empty. */
vxc_status vxc_route_pairs(vxc_context *ctx, const vxc_route *route, vxc_pairs *pairs);

/* Runs `problem`, which comes with its checked input, epilogue and weights, or what is left of it if empty.
 */
vxc_status vxc_run_layer(vxc_context *ctx, vxc_route *route, vxc_conv_problem *problem);

#endif
