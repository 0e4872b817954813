#include "support/box_oracle.h"

#include <complex.h>
#include <string.h>

typedef long double complex point;

static double uniform(double low, double high) {
    return low + (high - low) * random_int(0, 1 << 30) / (1 << 30);
}

matrix random_boxes(vxc_box_kind kind, int64_t count, double side, vxc_dtype dtype) {
    const int64_t columns = kind == VXC_BOX_UPRIGHT   ? 4
                            : kind == VXC_BOX_ROTATED ? 5
                            : kind == VXC_BOX_CENTER  ? 2
                                                      : 7;
    const matrix boxes = zeros(count, columns), middles = random_matrix(count / 8 + 1, 2);
    for (int64_t r = 0; r < count; r++) {
        const double *middle = row_of(middles, random_int(0, (int32_t)middles.rows - 1));
        double *box = row_of(boxes, r);
        for (int64_t c = 0; c < columns; c++)
            box[c] = c < 2 ? middle[c] * side + uniform(-1, 1) : uniform(1, 4);
        if (kind == VXC_BOX_UPRIGHT) box[2] += box[0], box[3] += box[1];
        if (columns > 4) box[columns - 1] = uniform(-7, 7);
    }
    return rounded(boxes, dtype);
}

typedef struct prism {
    point corners[4]; /* anticlockwise */
    long double area, bottom, top;
} prism;

static prism prism_of(vxc_box_kind kind, const double *b) {
    const double *size = b + (kind == VXC_BOX_ROTATED ? 2 : 3);
    const bool upright = kind == VXC_BOX_UPRIGHT;
    const point middle =
        upright ? ((long double)b[0] + b[2] + I * ((long double)b[1] + b[3])) / 2 : b[0] + I * b[1];
    const point half = (upright ? b[2] - b[0] + I * (b[3] - b[1]) : size[0] + I * size[1]) / 2;
    const point turn = upright ? 1 : cexpl(I * (long double)b[kind == VXC_BOX_ROTATED ? 4 : 6]);
    prism p = {{middle + half * turn, middle - conjl(half) * turn, middle - half * turn,
                middle + conjl(half) * turn},
               4 * creall(half) * cimagl(half),
               0,
               1};
    if (kind == VXC_BOX_3D) p.bottom = b[2] - b[5] / 2.0L, p.top = b[2] + b[5] / 2.0L;
    return p;
}

/* Positive if `p` is on the inner side of the edge that starts at that corner. */
static long double side_of(const prism *box, int corner, point p) {
    return cimagl(conjl(box->corners[(corner + 1) % 4] - box->corners[corner]) * (p - box->corners[corner]));
}

/* Sutherland and Hodgman's clipping. */
static long double shared_area(const prism *a, const prism *b) {
    point polygon[64], clipped[64];
    int count = 4;
    memcpy(polygon, a->corners, sizeof a->corners);
    for (int edge = 0; edge < 4; edge++) {
        int kept = 0;
        for (int i = 0; i < count; i++) {
            const point from = polygon[i], to = polygon[(i + 1) % count];
            const long double here = side_of(b, edge, from), there = side_of(b, edge, to);
            if (here >= 0) clipped[kept++] = from;
            if ((here >= 0) != (there >= 0)) clipped[kept++] = from + (to - from) * (here / (here - there));
        }
        count = kept;
        memcpy(polygon, clipped, (size_t)count * sizeof *polygon);
    }
    long double twice = 0;
    for (int i = 2; i < count; i++)
        twice += cimagl(conjl(polygon[i - 1] - polygon[0]) * (polygon[i] - polygon[0]));
    return twice / 2;
}

double oracle_overlap(vxc_box_kind kind, vxc_overlap overlap, const double *a, const double *b) {
    if (fabs(a[0] - b[0]) > 20 || fabs(a[1] - b[1]) > 20) return 0; /* The tests' boxes are smaller. */
    const prism p = prism_of(kind, a), q = prism_of(kind, b);
    const long double shared =
        shared_area(&p, &q) * fmaxl(fminl(p.top, q.top) - fmaxl(p.bottom, q.bottom), 0);
    const long double first = p.area * (p.top - p.bottom),
                      both = first + q.area * (q.top - q.bottom) - shared;
    return (double)(shared / (overlap == VXC_OVERLAP_IOU ? both : overlap == VXC_OVERLAP_IOF ? first : 1));
}

matrix oracle_overlaps(vxc_box_kind kind, vxc_overlap overlap, matrix a, matrix b, bool paired) {
    matrix out = zeros(a.rows, paired ? 1 : b.rows);
    for (int64_t i = 0; i < out.rows; i++)
        for (int64_t j = 0; j < out.cols; j++)
            row_of(out, i)[j] = oracle_overlap(kind, overlap, row_of(a, i), row_of(b, paired ? i : j));
    return out;
}

matrix oracle_holders(vxc_box_kind kind, matrix points, matrix boxes, bool each_box) {
    matrix out = each_box ? zeros(points.rows, boxes.rows) : filled(points.rows, 1, -1);
    for (int64_t j = boxes.rows - 1; j >= 0; j--) {
        const prism box = prism_of(kind, row_of(boxes, j));
        for (int64_t i = 0; i < points.rows; i++) {
            const double *p = row_of(points, i);
            bool inside = kind != VXC_BOX_3D || (p[2] >= box.bottom && p[2] <= box.top);
            for (int edge = 0; edge < 4; edge++) inside &= side_of(&box, edge, p[0] + I * p[1]) > 0;
            if (inside) row_of(out, i)[each_box ? j : 0] = each_box ? 1 : (double)j;
        }
    }
    return out;
}

/* What keeping row `i` multiplies the score of row `j` by, or NaN if it suppresses that. */
static double effect(const nms_case *c, int64_t i, int64_t j) {
    const double *a = row_of(c->boxes, i), *b = row_of(c->boxes, j), threshold = c->options.threshold;
    if (c->classes.cols && c->classes.values[i] != c->classes.values[j]) return 1;
    if (c->options.kind == VXC_BOX_CENTER)
        return pow(a[0] - b[0], 2) + pow(a[1] - b[1], 2) <= threshold ? NAN : 1;
    const double iou = oracle_overlap(c->options.kind, VXC_OVERLAP_IOU, a, b);
    if (!c->is_soft) return iou > threshold ? NAN : 1;
    if (c->decay == VXC_DECAY_GAUSSIAN) return exp(-iou * iou / c->sigma);
    return iou < threshold ? 1 : c->decay == VXC_DECAY_LINEAR ? 1 - iou : 0;
}

/* The first of the highest that are not NaN, or -1. */
static int64_t best_of(matrix scores) {
    int64_t best = -1;
    for (int64_t r = 0; r < scores.rows; r++)
        if (best < 0 ? !isnan(scores.values[r]) : scores.values[r] > scores.values[best]) best = r;
    return best;
}

/* The `most` highest keep their values, and the others become NaN. */
static matrix highest(matrix scores, int64_t most) {
    matrix chosen = filled(scores.rows, 1, NAN);
    for (int64_t best; most > 0 && (best = best_of(scores)) >= 0; most--) {
        chosen.values[best] = scores.values[best];
        scores.values[best] = NAN;
    }
    return chosen;
}

kept_boxes oracle_nms(const nms_case *c) {
    const int64_t rows = c->boxes.rows;
    kept_boxes kept = {zeros(rows, 1), zeros(rows, 1), zeros(rows, 1)};
    int64_t count = 0;
    for (int64_t first = 0, end; first < rows; first = end) {
        matrix left = filled(rows, 1, NAN);
        const double segment = c->segments.cols ? c->segments.values[first] : 0;
        for (end = first; end < rows && (!c->segments.cols || c->segments.values[end] == segment); end++)
            if (c->scores.values[end] >= c->options.min_score) left.values[end] = c->scores.values[end];
        if (c->options.max_candidates) left = highest(left, c->options.max_candidates);
        const int64_t most = count + (c->options.max_kept ? c->options.max_kept : rows);
        for (int64_t best; count < most && (best = best_of(left)) >= 0; count++) {
            kept.rows.values[count] = (double)best;
            kept.segments.values[count] = segment;
            kept.scores.values[best] = left.values[best];
            left.values[best] = NAN;
            for (int64_t r = first; r < end; r++)
                if (!isnan(left.values[r]) && (left.values[r] *= effect(c, best, r)) < c->options.min_score)
                    left.values[r] = NAN;
        }
    }
    kept.rows.rows = kept.segments.rows = count;
    return kept;
}

/* One batch item's maps for one head. */
static matrix decode_head(const vxc_center_decoder *d, int head, int64_t first_class, int32_t width,
                          matrix logits, matrix values) {
    const matrix chosen = highest((matrix){logits.rows * logits.cols, 1, logits.values}, d->max_candidates);
    const matrix all = zeros(chosen.rows, values.cols + 1);
    for (int64_t i = 0; i < all.rows; i++) {
        const int64_t cell = i / logits.cols, place[2] = {cell % width, cell / width};
        const double *v = row_of(values, cell);
        double *box = row_of(all, i);
        for (int a = 0; a < 3; a++) {
            box[a] = a < 2 ? d->origin[a] + ((double)place[d->x_first ? 1 - a : a] + v[a]) * d->cell_size[a]
                           : v[a];
            box[3 + a] = exp(v[3 + a]);
            if (box[a] < d->lower[a] || box[a] > d->upper[a]) chosen.values[i] = NAN;
        }
        box[6] = d->sine_first ? atan2(v[6], v[7]) : atan2(v[7], v[6]);
        box[VXC_BOX_SCORE] = 1 / (1 + exp(-chosen.values[i]));
        box[VXC_BOX_CLASS] = (double)(first_class + i % logits.cols);
        memcpy(box + VXC_BOX_EXTRAS, v + 8, (size_t)(values.cols - 8) * sizeof *v);
    }
    const nms_case c = {
        .boxes = all,
        .scores = columns(all, VXC_BOX_SCORE, 1),
        .classes = columns(all, VXC_BOX_CLASS, d->by_class != 0),
        .options = {0, d->kind, d->threshold[head], nextafter(d->min_score, 2), 0, d->max_kept}};
    const matrix kept = oracle_nms(&c).rows, boxes = zeros(kept.rows, all.cols);
    for (int64_t r = 0; r < kept.rows; r++)
        memcpy(row_of(boxes, r), row_of(all, (int64_t)kept.values[r]), (size_t)all.cols * sizeof(double));
    return boxes;
}

matrix oracle_centers(const vxc_center_decoder *decoder, const int32_t *extent, matrix logits, matrix values,
                      matrix *items) {
    const int64_t cells = (int64_t)extent[0] * extent[1], width = values.cols / decoder->heads;
    matrix boxes = zeros(0, width + 1);
    *items = zeros(0, 1);
    for (int64_t item = 0; item < logits.rows / cells; item++) {
        const matrix own_logits = {cells, logits.cols, row_of(logits, item * cells)},
                     own_values = {cells, values.cols, row_of(values, item * cells)};
        for (int head = 0, first = 0; head < decoder->heads; first += decoder->classes[head++]) {
            const matrix more = decode_head(decoder, head, first, extent[1],
                                            columns(own_logits, first, decoder->classes[head]),
                                            columns(own_values, head * width, width));
            boxes = stacked(boxes, more);
            *items = stacked(*items, filled(more.rows, 1, (double)item));
        }
    }
    return boxes;
}
