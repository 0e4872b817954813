/* An encoding: a tree of Composites, whose leaves are grids and fixed functions. */
#ifndef VXC_FIELDS_ENCODING_ENCODING_H
#define VXC_FIELDS_ENCODING_ENCODING_H

#include "fields/common/config.h"
#include "fields/encoding/cell.h"

typedef struct vxc_grid {
    vxc_grid_shape shape;
    int32_t level_count;
    vxc_level *levels;
} vxc_grid;

typedef struct vxc_encoding {
    vxc_encoding_kind kind;
    int32_t first_input, inputs; /* among those of its parent */
    int32_t width;               /* with the padding */
    int32_t padding;             /* of a leaf */
    int32_t alignment;           /* of its first channel */
    int64_t parameters;

    int32_t terms; /* frequencies, bins, or the degree of harmonics */
    double scale, offset;
    vxc_grid grid;
    struct vxc_encoding *parts;
    int32_t part_count;
} vxc_encoding;

/* `encoding` is zeroed, and must be cleared even after a failure. */
vxc_status vxc_encoding_read(const json_t *config, int32_t inputs, vxc_encoding *encoding);
void vxc_encoding_clear(vxc_encoding *encoding);

/* `width` is at least the present one. */
void vxc_encoding_pad(vxc_encoding *encoding, int32_t width);

/* `kind` is the grid's type unless the config names one. */
typedef enum vxc_grid_type { VXC_GRID_HASH, VXC_GRID_DENSE, VXC_GRID_TILED } vxc_grid_type;
vxc_status vxc_grid_read(const json_t *config, vxc_grid_type kind, vxc_encoding *encoding);

/* These take a pass with rows. The second adds to `grad_in`, and overwrites `grad_table`. */
vxc_status vxc_encode(vxc_context *ctx, const vxc_encoding *encoding, const vxc_encoding_pass *pass);
vxc_status vxc_encode_backward(vxc_context *ctx, const vxc_encoding *encoding, const vxc_encoding_pass *pass);

vxc_status vxc_encoding_initialize(vxc_context *ctx, const vxc_encoding *encoding, uint64_t *generator,
                                   const vxc_tensor *table);

/* The same for a grid, less its padding. */
vxc_status vxc_grid_encode(vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass);
vxc_status vxc_grid_backward(vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass);
vxc_status vxc_grid_total_variation(vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass);

/* Whether the fused MLP should look up its own input, and if so from what. It takes all levels at once, so
 * the whole table must stay in the cache. */
bool vxc_grid_suits_mlp(const vxc_context *ctx, const vxc_grid *grid, const vxc_encoding_pass *pass,
                        vxc_grid_args *args);

#endif
