/* The row maps that entries of the table run along. */
#ifndef VOXCONV_TESTS_ITEM_MAPS_H
#define VOXCONV_TESTS_ITEM_MAPS_H

#include "table/trial.h"

enum { BATCH, VOXELIZE, UNIQUE, LOCATE, INDEX, FIND, MATCH, PRUNE, PRUNE_ALL, INTERPOLATE, SPLAT };

typedef struct item_map {
    vxc_rowmap *handle;
    row_space items, rows;
} item_map;

item_map item_map_for(trial *t, int geometry);

/* The scene's voxels, one step further along x: each set has rows that the other lacks. */
vxc_coords *shifted_set(trial *t);

#endif
