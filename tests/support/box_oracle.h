/* Boxes by plain loops in long double, which share no code and no method with the library's. */
#ifndef VOXCONV_TESTS_BOX_ORACLE_H
#define VOXCONV_TESTS_BOX_ORACLE_H

#include "support/matrix.h"

/* In clusters within `side` of the origin, so that many overlap. Each number is exact in `dtype`. */
matrix random_boxes(vxc_box_kind kind, int64_t count, double side, vxc_dtype dtype);

double oracle_overlap(vxc_box_kind kind, vxc_overlap overlap, const double *a, const double *b);
matrix oracle_overlaps(vxc_box_kind kind, vxc_overlap overlap, matrix a, matrix b, bool paired);

/* As vxc_points_in_boxes() with a VXC_U8 result if `each_box`, and else with a VXC_I32 one. */
matrix oracle_holders(vxc_box_kind kind, matrix points, matrix boxes, bool each_box);

/* `segments` has each row's. It and `classes` may have no columns. */
typedef struct nms_case {
    matrix segments, boxes, scores, classes;
    vxc_nms_options options;
    bool is_soft;
    vxc_decay decay;
    double sigma;
} nms_case;

/* The rows that are kept, in order, and their segments. `scores` has a row for each box. */
typedef struct kept_boxes {
    matrix rows, segments, scores;
} kept_boxes;

kept_boxes oracle_nms(const nms_case *c);

/* The boxes of vxc_decode_centers(), and each one's batch item. */
matrix oracle_centers(const vxc_center_decoder *decoder, const int32_t *extent, matrix logits, matrix values,
                      matrix *items);

#endif
