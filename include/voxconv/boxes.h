/* Boxes: their overlap, the points in them, non-maximum suppression, and the boxes of a centre head.
 *
 * Boxes, points and scores may each have any floating type. All is computed in double, and the CPU and a GPU
 * give the same bits. No call waits, and no boxes is valid. See docs/boxes.md. */
#ifndef VOXCONV_BOXES_H
#define VOXCONV_BOXES_H

#include "ragged.h"
#include "rowmap.h"

/* What the columns of a box are. Its length runs along (cos angle, sin angle), in radians.
 *
 * A box overlaps nothing and holds no point if one of its numbers is not finite, if a size is 0, or if it is
 * upright and x2 < x1 or y2 < y1. The sign of another size is ignored. */
typedef enum vxc_box_kind {
    VXC_BOX_UPRIGHT = 0, /* x1, y1, x2, y2 */
    VXC_BOX_ROTATED = 1, /* the centre's x and y; length, width, angle */
    VXC_BOX_3D = 2,      /* the centre's x, y and z; length, width, height, angle */
    VXC_BOX_GROUND = 3,  /* the same seven, seen from above: z and the height are ignored */
    VXC_BOX_CENTER = 4   /* x, y; only for suppression by distance, which is called circle NMS */
} vxc_box_kind;

/* Of areas, or for VXC_BOX_3D of volumes. The two ratios are always in [0, 1]. */
typedef enum vxc_overlap {
    VXC_OVERLAP_IOU = 0, /* the intersection over the union */
    VXC_OVERLAP_IOF = 1, /* the intersection over the first box */
    VXC_OVERLAP_INTERSECTION = 2
} vxc_overlap;

/* out[i][j] is the overlap of a[i] and b[j]. */
VXC_API vxc_status vxc_box_overlap(vxc_context *ctx, vxc_box_kind kind, vxc_overlap overlap,
                                   const vxc_tensor *a, const vxc_tensor *b, const vxc_tensor *out);

/* out[i][0] is the overlap of a[i] and b[i]. */
VXC_API vxc_status vxc_box_overlap_paired(vxc_context *ctx, vxc_box_kind kind, vxc_overlap overlap,
                                          const vxc_tensor *a, const vxc_tensor *b, const vxc_tensor *out);

/* `points` starts with x and y, and for VXC_BOX_3D with z too. A box holds its top and bottom faces, and not
 * its sides. `out` is one of these:
 *   VXC_I32 [points, 1]     the first box that holds each point, or -1, as vxc_rowmap_create() takes it
 *   VXC_U8 [points, boxes]  1 where the box holds the point, and else 0 */
VXC_API vxc_status vxc_points_in_boxes(vxc_context *ctx, vxc_box_kind kind, const vxc_tensor *points,
                                       const vxc_tensor *boxes, const vxc_tensor *out);

typedef struct vxc_nms_options {
    size_t struct_size;
    vxc_box_kind kind;
    /* A box suppresses those whose IoU with it is above this. For VXC_BOX_CENTER, those whose squared
     * distance is at most this. */
    double threshold;
    double min_score;       /* boxes with a lower score are dropped */
    int64_t max_candidates; /* of each segment only so many of the best boxes take part; 0 for all */
    int64_t max_kept;       /* and only so many of the best survivors are kept; 0 for all */
} vxc_nms_options;

#define VXC_NMS_OPTIONS_INIT(kind, threshold)                                                                \
    { sizeof(vxc_nms_options), kind, (double)(threshold), -HUGE_VAL, 0, 0 }

/* Greedy non-maximum suppression. Boxes are taken by falling score, and each is kept unless a kept one
 * suppresses it. Of equal scores the lower row comes first. NaN comes before any number.
 *
 *   set      NULL, or ragged rows whose segments, such as the frames of a batch, do not affect each other
 *   scores   [N, 1]
 *   classes  NULL, or VXC_I32 [N, 1]; a box then suppresses only those of its own class
 *   out      receives the survivors in that order, as ragged rows with the segments of `set`, or with one.
 *            Their capacity is the rows of `boxes`, or the segments times max_kept if that is less.
 *   map      receives each survivor's row in `boxes`, for vxc_gather() and vxc_rowmap_read() */
VXC_API vxc_status vxc_nms(vxc_context *ctx, vxc_coords *set, const vxc_tensor *boxes,
                           const vxc_tensor *scores, const vxc_tensor *classes,
                           const vxc_nms_options *options, vxc_coords **out, vxc_rowmap **map);

/* What a kept box multiplies the scores of the others by. */
typedef enum vxc_decay {
    VXC_DECAY_ZERO = 0,    /* 0, where the IoU is at least the threshold */
    VXC_DECAY_LINEAR = 1,  /* 1 - IoU, likewise */
    VXC_DECAY_GAUSSIAN = 2 /* exp(-IoU^2 / sigma), whatever the threshold */
} vxc_decay;

/* Soft NMS: keeps the box whose score is now the best, lowers the others' scores, drops those that fall below
 * min_score, and repeats. `new_scores`, which is like `scores`, receives the score that each survivor was
 * kept with, in its own row, and 0 for the others. The rest is as above, but not for VXC_BOX_CENTER. */
VXC_API vxc_status vxc_soft_nms(vxc_context *ctx, vxc_coords *set, const vxc_tensor *boxes,
                                const vxc_tensor *scores, const vxc_tensor *classes,
                                const vxc_nms_options *options, vxc_decay decay, double sigma,
                                const vxc_tensor *new_scores, vxc_coords **out, vxc_rowmap **map);

#define VXC_MAX_HEADS 16

/* The columns of a decoded box, after the seven of VXC_BOX_3D. */
enum { VXC_BOX_SCORE = 7, VXC_BOX_CLASS = 8, VXC_BOX_EXTRAS = 9 };

/* How the maps of a detector like CenterPoint become boxes. Classes are numbered through the heads. */
typedef struct vxc_center_decoder {
    size_t struct_size;
    int32_t heads;
    int32_t classes[VXC_MAX_HEADS];   /* how many each head has */
    double threshold[VXC_MAX_HEADS];  /* this and the next are as in vxc_nms_options */
    vxc_box_kind kind;                /* VXC_BOX_GROUND, VXC_BOX_3D or VXC_BOX_CENTER */
    int32_t by_class;                 /* nonzero if a head's classes do not suppress each other */
    int32_t sine_first;               /* nonzero if an angle's sine comes before its cosine */
    int32_t x_first;                  /* nonzero if the maps' first axis is x; usually it is y */
    double cell_size[2], origin[2];   /* x and y; a centre is origin + (cell + offset) * cell_size */
    double lower[3], upper[3];        /* a box is dropped if its centre is outside these */
    double min_score;                 /* or if its score is at most this */
    int64_t max_candidates, max_kept; /* for each head and batch item; both positive */
} vxc_center_decoder;

#define VXC_CENTER_DECODER_INIT                                                                              \
    {                                                                                                        \
        sizeof(vxc_center_decoder), 1, {1}, {0.2}, VXC_BOX_GROUND, 0, 0, 0, {1, 1}, {0, 0},                  \
            {-HUGE_VAL, -HUGE_VAL, -HUGE_VAL}, {HUGE_VAL, HUGE_VAL, HUGE_VAL}, 0.1, 500, 83                  \
    }

/* For each head and batch item: takes the max_candidates highest logits, decodes their boxes, drops some as
 * the decoder says, and runs NMS. A score is the sigmoid of its logit. A box with a NaN is not dropped.
 *
 *   extent  the two sizes of a map; it has a row for each cell, the last axis fastest, item after item
 *   logits  [batch size * cells, the classes of all heads]
 *   values  [batch size * cells, heads * (8 + E)]: for each head the x and y offsets, z, the logarithms of
 *           the three sizes, the angle's cosine and sine, and E extras such as a velocity
 *   voxels  NULL, or a set of that batch size; an item with no row in it gets no boxes
 *   boxes   VXC_F32 or VXC_F64 [batch size * heads * max_kept, VXC_BOX_EXTRAS + E]
 *   out     receives the rows of `boxes` as ragged rows, with a segment for each batch item. They come head
 *           by head, each by falling score. */
VXC_API vxc_status vxc_decode_centers(vxc_context *ctx, const vxc_center_decoder *decoder,
                                      const int32_t *extent, const vxc_tensor *logits,
                                      const vxc_tensor *values, const vxc_coords *voxels,
                                      const vxc_tensor *boxes, vxc_coords **out);

#endif
