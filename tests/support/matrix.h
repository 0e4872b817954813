/* Host matrices. Every type of the library, int32 included, is exact in a double, so one struct serves for
 * features, coordinates and maps. Their memory is scratch. */
#ifndef VOXCONV_TESTS_MATRIX_H
#define VOXCONV_TESTS_MATRIX_H

#include "support/harness.h"

typedef struct matrix {
    int64_t rows, cols;
    double *values;
} matrix;

static inline double *row_of(matrix m, int64_t row) { return m.values + row * m.cols; }

/* MATRIX(2, 1, 2, 3, 4) has the rows (1, 2) and (3, 4). It lasts as long as the enclosing block. */
#define MATRIX(cols, ...)                                                                                    \
    ((matrix){(int64_t)(sizeof((double[]){__VA_ARGS__}) / sizeof(double)) / (cols), cols,                    \
              (double[]){__VA_ARGS__}})

matrix zeros(int64_t rows, int64_t cols);
matrix filled(int64_t rows, int64_t cols, double value);
matrix columns(matrix m, int64_t first, int64_t count);
matrix side_by_side(matrix left, matrix right);
matrix stacked(matrix top, matrix bottom);
matrix every_nth_row(matrix m, int64_t step);

/* The fixture seeds the generator with 1. */
void seed_random(uint64_t seed);
int32_t random_int(int32_t low, int32_t high);    /* both included */
matrix random_matrix(int64_t rows, int64_t cols); /* uniform in [-1, 1) */

/* Conversions of one element, to nearest with ties to even. They share no code with the library's. */
void encode(double value, vxc_dtype dtype, void *to);
double decode(const void *from, vxc_dtype dtype);
const char *dtype_name(vxc_dtype dtype);

/* These two round in place, and return their argument. */
matrix rounded(matrix m, vxc_dtype dtype);
matrix rounded_to_tf32(matrix m);

/* The relative error in norm that a result of this type may have. */
double tolerance_of(vxc_dtype dtype, bool tf32);

/* A failure says how many elements are wrong, where they lie, and which is the worst. */
void assert_equal(const char *what, matrix got, matrix expected); /* NaN equals NaN */
void assert_near_largest(const char *what, matrix got, matrix expected, double fraction);

/* Bounds the relative error in norm. One wrong element could hide in a large norm, so each must also be
 * within twice the tolerance of the largest. */
void assert_close(const char *what, matrix got, matrix expected, double tolerance);

#endif
