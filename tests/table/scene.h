/* The voxels and points that an operator of the table runs on. */
#ifndef VOXCONV_TESTS_SCENE_H
#define VOXCONV_TESTS_SCENE_H

#include "support/shapes.h"

typedef struct scene_spec {
    const char *name;
    int64_t voxels, points, channels;
    bool at_capacity; /* the set comes from the points, and its count stays on the device */
    bool cropped;     /* the grid drops every point */
    bool gap;         /* GAP_ITEM has no rows, and lies between the two items that have */
} scene_spec;

enum { GAP_ITEM = 1 };

/* Three-dimensional, at tensor stride 1, and within [0, side) on every axis. */
typedef struct scene {
    scene_spec spec;
    int32_t side;
    vxc_coords_options options;
    vxc_voxel_grid grid;
    const vxc_tensor *rows, *points, *batch;
    const vxc_tensor *lengths; /* the voxels of each batch item */
} scene;

/* Specs that differ only in `gap` give the same positions. */
const scene *make_scene(scene_spec spec);

#endif
