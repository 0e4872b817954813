/* Each value of a sample gets a class. A width is scored by the bits that it saves when the classes are coded
 * with one adaptive histogram for each column, against one for all. A wrong width mixes unlike columns, and
 * so saves fewer. A difference of b bits is odds of 2^b to 1. */
#include "io/cloud/raw_width.h"

#include <math.h>
#include <stdlib.h>

enum {
    RUNS = 16, /* the sample is this many runs of values, spread over the file */
    RUN_VALUES = 1024,
    QUANTILES = 32,
    CLASSES = 2 * QUANTILES + 1,
    WIDEST_READ = 10, /* a longer period is as likely that of a scanner's beams or of a grid */
    MANY_ROWS = 32,
    USUAL_EVIDENCE = 5, /* in bits */
    OTHER_EVIDENCE = 12
};

/* Coarse classes tell in a small file, and fine ones where the columns are much alike. */
enum { BY_KIND, BY_QUARTILE, BY_QUANTILE, SCHEMES };

typedef struct sample {
    int count;
    size_t hop; /* values from the start of one run to the next */
    double values[RUNS * RUN_VALUES], sorted[RUNS * RUN_VALUES];
    uint8_t classes[SCHEMES][RUNS * RUN_VALUES];
    double bits[SCHEMES][VXC_WIDEST_PERIOD + 1][VXC_WIDEST_PERIOD]; /* by width and column */
    double saved[VXC_WIDEST_PERIOD + 1];
} sample;

static size_t place_of(const sample *s, int i) { return i / RUN_VALUES * s->hop + i % RUN_VALUES; }

static int column_of(const sample *s, int i, int width) { return (int)(place_of(s, i) % width); }

static int compare_values(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void take_sample(vxc_span bytes, vxc_scalar type, sample *s) {
    const size_t values = bytes.size / type.size;
    s->hop = values / RUNS > RUN_VALUES ? values / RUNS : RUN_VALUES;
    int finite = 0;
    for (; s->count < RUNS * RUN_VALUES && place_of(s, s->count) < values; s->count++) {
        const double value = vxc_decode(type, bytes.data + place_of(s, s->count) * type.size);
        s->values[s->count] = value;
        if (isfinite(value)) s->sorted[finite++] = value;
    }
    qsort(s->sorted, (size_t)finite, sizeof *s->sorted, compare_values);
    for (int i = 0; i < s->count; i++) {
        const double value = s->values[i];
        const bool whole = value == floor(value);
        int rank = 0;
        for (int step = QUANTILES / 2; step > 0; step /= 2)
            if (value > s->sorted[(rank + step) * finite / QUANTILES]) rank += step;
        const int classes[SCHEMES] = {value < 0 ? 0
                                      : whole   ? 1
                                                : 2 + (value > 1),
                                      rank * 4 / QUANTILES, 2 * rank + whole};
        for (int scheme = 0; scheme < SCHEMES; scheme++)
            s->classes[scheme][i] = (uint8_t)(isfinite(value) ? classes[scheme] : CLASSES - 1);
    }
}

/* log2 of start * (start + 1) * ..., with `count` factors. */
static double log_rising(double start, int count) {
    int sign;
    return count ? (lgamma_r(start + count, &sign) - lgamma_r(start, &sign)) / M_LN2 : 0;
}

/* A column's histogram starts from the whole sample's, at the weight of a few values. The one column of a
 * width of 1 has that histogram exactly. */
static void code_columns(sample *s, int scheme, int width) {
    int histograms[VXC_WIDEST_PERIOD][CLASSES] = {{0}}, totals[CLASSES] = {0};
    for (int i = 0, column = 0; i < s->count; i++, column++) {
        if (column == width || i % RUN_VALUES == 0) column = column_of(s, i, width);
        histograms[column][s->classes[scheme][i]]++;
        totals[s->classes[scheme][i]]++;
    }
    double weight = 0;
    for (int i = 0; i < CLASSES; i++) weight += totals[i] ? 0.25 : 0;
    for (int column = 0; column < width; column++) {
        double bits = 0;
        int rows = 0;
        for (int i = 0; i < CLASSES; i++) {
            const int count = histograms[column][i];
            const double share = (double)totals[i] / s->count;
            if (count) bits -= width == 1 ? count * log2(share) : log_rising(weight * share, count);
            rows += count;
        }
        s->bits[scheme][width][column] = width == 1 ? bits : bits + log_rising(weight, rows);
    }
}

/* The bits saved by parting one column of rows of `narrow` into its columns in rows of `wide`, a multiple. */
static double saving(const sample *s, int narrow, int column, int wide) {
    double most = -INFINITY;
    for (int scheme = 0; scheme < SCHEMES; scheme++) {
        double saved = s->bits[scheme][narrow][column];
        for (int part = column; part < wide; part += narrow) saved -= s->bits[scheme][wide][part];
        most = fmax(most, saved);
    }
    return most;
}

static bool leaves(const sample *s, int width, int column, double low, double high) {
    for (int i = 0; i < s->count; i++)
        if (column_of(s, i, width) == column && (s->values[i] < low || s->values[i] > high)) return true;
    return false;
}

static bool has_unit_vectors(const sample *s, int width, int first) {
    vxc_unit_tally tally = {0};
    for (int i = 0; i + 2 < s->count; i++)
        if (column_of(s, i, width) == first && i % RUN_VALUES + 2 < RUN_VALUES)
            vxc_tally_vector(&tally, s->values[i], s->values[i + 1], s->values[i + 2]);
    return vxc_are_unit_vectors(tally);
}

static bool has_normals(const sample *s, int width) {
    for (int first = 3; first + 3 <= width; first++)
        if (has_unit_vectors(s, width, first)) return !has_unit_vectors(s, width, 0);
    return false;
}

/* Whether most points lie in the direction of the one before, seen from above the origin. The beams of one
 * firing of a scanner do, however their ranges and heights differ. */
static bool share_bearings(const sample *s, int width) {
    int pairs = 0, shared = 0;
    for (int i = 0; i + width + 1 < s->count; i++) {
        if (column_of(s, i, width) != 0 || i % RUN_VALUES + width + 1 >= RUN_VALUES) continue;
        const double *a = s->values + i, *b = a + width;
        pairs++;
        shared += 30 * fabs(a[0] * b[1] - a[1] * b[0]) < a[0] * b[0] + a[1] * b[1];
    }
    return 2 * shared > pairs;
}

/* Greys lie in one direction too, but have no sign. */
static bool is_signed(const sample *s, int width) {
    return leaves(s, width, 0, 0, INFINITY) || leaves(s, width, 1, 0, INFINITY);
}

typedef enum wide_row { SEVERAL_POINTS, ONE_POINT, EITHER } wide_row;

/* Interleaved beams and regular grids repeat every few points, so a multiple of the width can score better.
 * They leave two axes alike from one point to the next, which attributes in their place would not. */
static wide_row judge_multiple(const sample *s, int narrow, int wide) {
    if (has_normals(s, wide) && !has_normals(s, narrow)) return ONE_POINT;
    int alike = 0, unlike = 0;
    double most = 0;
    bool shared_attribute = false;
    for (int column = 0; column < narrow; column++) {
        const double bits_per_value = saving(s, narrow, column, wide) * narrow / s->count;
        most = fmax(most, bits_per_value);
        alike += column < 3 && bits_per_value < 0.1;
        shared_attribute |= column >= 3 && bits_per_value < 0.02;
        unlike += column < 3 && bits_per_value > 0.2;
    }
    /* Positions in the unit cube are like colours, and those of both signs like no attribute. */
    if (most < 0.02 || (alike >= 2 && (wide > WIDEST_READ || leaves(s, narrow, 0, 0, 1))))
        return SEVERAL_POINTS;
    if (share_bearings(s, narrow))
        return wide > WIDEST_READ || is_signed(s, narrow) ? SEVERAL_POINTS : EITHER;
    const bool two_positions =
        leaves(s, wide, narrow, 0, INFINITY) && leaves(s, wide, narrow + 1, 0, INFINITY);
    return unlike >= 2 && !two_positions && !shared_attribute ? ONE_POINT : EITHER;
}

static int narrowest_row(const sample *s, int period) {
    for (int width = 3; width < period; width++)
        if (period % width == 0 && judge_multiple(s, width, period) == SEVERAL_POINTS)
            return narrowest_row(s, width);
    return period;
}

static int find_period(const sample *s, int usual) {
    int best = usual;
    for (int width = 3; width <= VXC_WIDEST_PERIOD; width++)
        if (s->saved[width] > s->saved[best]) best = width;
    best = narrowest_row(s, best);
    /* A firing of 32 beams also repeats every 32 values, though those are not whole points. */
    for (int width = 3; width <= WIDEST_READ && !share_bearings(s, best); width++)
        if (width % best != 0 && best % width != 0 && s->saved[width] >= OTHER_EVIDENCE &&
            is_signed(s, width) && share_bearings(s, width))
            return width;
    /* A shape's normals can be distributed just as its points are. */
    return best % 6 != 0 && s->count >= 8 * 6 && has_normals(s, 6) ? 6 : best;
}

/* It takes a large sample to tell a colour from a position in the unit cube. */
static bool may_hide_colour(const sample *s, int width) {
    return width == 6 && s->count < RUNS * RUN_VALUES && !leaves(s, 1, 0, 0, 1);
}

/* As in an array of [columns, points]. */
static bool neighbours_are_close(const sample *s) {
    const uint8_t *classes = s->classes[BY_QUANTILE];
    int near = 0, far = 0;
    for (int i = 0; i + 1 < s->count; i++) {
        near += abs(classes[i] - classes[i + 1]);
        far += abs(classes[i] - classes[(i + s->count / 2) % s->count]);
    }
    return s->count >= 3 * MANY_ROWS && 2 * near < far;
}

static void weigh_widths(const sample *s, size_t values, int usual, vxc_raw_widths *out) {
    const int period = find_period(s, usual), needed = period == usual ? USUAL_EVIDENCE : OTHER_EVIDENCE;
    const bool evident =
        s->saved[period] >= needed || (values / period >= MANY_ROWS && has_normals(s, period));
    out->period = evident ? period : usual;
    out->planar = !evident && neighbours_are_close(s);
    int count = 0, last = 0;
    for (int width = 3; width <= VXC_WIDEST_PERIOD; width++) {
        bool fits;
        if (!evident)
            fits = width == usual || (width < WIDEST_READ && width % usual != 0);
        else if (period % width == 0)
            fits = width == period || values / period < MANY_ROWS ||
                   judge_multiple(s, width, period) != ONE_POINT;
        else if (width % period == 0)
            fits = width <= WIDEST_READ && period != usual &&
                   (values / period < MANY_ROWS || may_hide_colour(s, width));
        else
            fits = width <= WIDEST_READ && s->saved[width] > s->saved[period] - needed && s->saved[width] > 0;
        out->fits[width] = fits && values % width == 0;
        if (out->fits[width]) count++, last = width;
    }
    if (count != 1 || last > WIDEST_READ) return;
    /* With no evidence, a size that only an unusual width divides may be that of a truncated file. */
    const bool trusted = evident ? last == period
                                 : (last == usual || values / last >= MANY_ROWS) &&
                                       s->saved[period] - fmax(s->saved[last], 0) < USUAL_EVIDENCE;
    if (trusted) out->only = last;
}

vxc_status vxc_find_raw_widths(vxc_span bytes, vxc_scalar type, int usual, vxc_raw_widths *out) {
    *out = (vxc_raw_widths){0};
    sample *s = calloc(1, sizeof *s);
    VXC_REQUIRE_HOST_MEMORY(s);
    take_sample(bytes, type, s);
    for (int width = 1; width <= VXC_WIDEST_PERIOD; width++) {
        for (int scheme = 0; scheme < SCHEMES; scheme++) code_columns(s, scheme, width);
        s->saved[width] = 2 * width <= s->count ? saving(s, 1, 0, width) : 0;
    }
    weigh_widths(s, bytes.size / type.size, usual, out);
    free(s);
    return VXC_OK;
}
