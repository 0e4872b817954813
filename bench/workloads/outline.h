/* What a U-Net computes: its sets, its maps and its distinct layers, each in the order of first use. */
#ifndef VXC_BENCH_WORKLOADS_OUTLINE_H
#define VXC_BENCH_WORKLOADS_OUTLINE_H

#include <voxconv/runtime/model.h>

#include "bench/harness/common.h"

enum { MAX_LEVELS = 8, MAX_PIECES = 96, LEVEL_FACTOR = 2 };

typedef enum piece_kind { PIECE_SET, PIECE_MAP, PIECE_LAYER } piece_kind;

/* Level n has a tensor stride of LEVEL_FACTOR^n. */
typedef struct piece {
    piece_kind kind;
    int from, to; /* levels */
    int kernel;   /* 0 for a set; a layer with 1 has no map */
    int64_t in_channels, out_channels;
    int epilogue; /* a sum of epilogue_part */
    int map;      /* the piece that is a layer's map, or -1 */
    int count;    /* how often a frame computes it */
} piece;

typedef struct network_outline {
    int levels, count;
    piece pieces[MAX_PIECES];
} network_outline;

/* The model's convolutions are cubes that stay on their level or move by one. */
vxc_status outline_create(const vxc_model *model, network_outline *out);

#endif
