#include "support/matrix.h"

matrix zeros(int64_t rows, int64_t cols) {
    return (matrix){rows, cols, scratch((size_t)(rows * cols) * sizeof(double))};
}

matrix filled(int64_t rows, int64_t cols, double value) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = value;
    return m;
}

static void copy_values(double *to, const double *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i];
}

matrix columns(matrix m, int64_t first, int64_t count) {
    matrix part = zeros(m.rows, count);
    for (int64_t r = 0; r < m.rows; r++) copy_values(row_of(part, r), row_of(m, r) + first, count);
    return part;
}

matrix side_by_side(matrix left, matrix right) {
    if (left.rows != right.rows) ck_abort_msg("%" PRId64 " rows beside %" PRId64, left.rows, right.rows);
    matrix both = zeros(left.rows, left.cols + right.cols);
    for (int64_t r = 0; r < both.rows; r++) {
        copy_values(row_of(both, r), row_of(left, r), left.cols);
        copy_values(row_of(both, r) + left.cols, row_of(right, r), right.cols);
    }
    return both;
}

matrix stacked(matrix top, matrix bottom) {
    matrix both = zeros(top.rows + bottom.rows, top.cols);
    int64_t split = top.rows * top.cols;
    for (int64_t i = 0; i < both.rows * both.cols; i++)
        both.values[i] = i < split ? top.values[i] : bottom.values[i - split];
    return both;
}

matrix every_nth_row(matrix m, int64_t step) {
    matrix part = zeros((m.rows + step - 1) / step, m.cols);
    for (int64_t r = 0; r < part.rows; r++) copy_values(row_of(part, r), row_of(m, r * step), m.cols);
    return part;
}

static _Thread_local uint64_t random_state;

void seed_random(uint64_t seed) { random_state = seed; }

/* SplitMix64, which gives unrelated sequences for neighbouring seeds. */
static uint64_t random_bits(void) {
    uint64_t z = random_state += 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return z ^ z >> 31;
}

int32_t random_int(int32_t low, int32_t high) {
    return (int32_t)(low + (int64_t)(random_bits() % (uint64_t)((int64_t)high - low + 1)));
}

matrix random_matrix(int64_t rows, int64_t cols) {
    matrix m = zeros(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) m.values[i] = (double)(random_bits() >> 11) * 0x1p-52 - 1;
    return m;
}

typedef struct comparison {
    int64_t wrong, worst, first_row, last_row, first_col, last_col;
    double worst_error, error_norm;
} comparison;

/* 0 for equal values, two NaNs included; infinite if only one is NaN. */
static double distance(double a, double b) {
    if (a == b || (isnan(a) && isnan(b))) return 0;
    return isnan(a - b) ? INFINITY : fabs(a - b);
}

static comparison compare(matrix got, matrix expected, double allowed) {
    comparison result = {.first_row = -1, .last_row = -1, .first_col = got.cols, .last_col = -1};
    for (int64_t i = 0; i < got.rows * got.cols; i++) {
        double error = distance(got.values[i], expected.values[i]);
        result.error_norm += error * error;
        if (error > result.worst_error) {
            result.worst_error = error;
            result.worst = i;
        }
        if (error <= allowed) continue;
        int64_t col = i % got.cols;
        result.last_row = i / got.cols;
        if (result.wrong++ == 0) result.first_row = result.last_row;
        if (col < result.first_col) result.first_col = col;
        if (col > result.last_col) result.last_col = col;
    }
    result.error_norm = sqrt(result.error_norm);
    return result;
}

static void assert_within(const char *what, matrix got, matrix expected, double of_largest, double of_norm) {
    if (got.rows != expected.rows || got.cols != expected.cols)
        ck_abort_msg("%s: %" PRId64 " x %" PRId64 ", not %" PRId64 " x %" PRId64, what, got.rows, got.cols,
                     expected.rows, expected.cols);
    double largest = 0, squares = 0;
    for (int64_t i = 0; i < got.rows * got.cols; i++) {
        double size = isfinite(expected.values[i]) ? fabs(expected.values[i]) : 0;
        if (size > largest) largest = size;
        squares += size * size;
    }
    comparison found = compare(got, expected, of_largest * largest);
    if (found.wrong == 0 && (of_norm == 0 || found.error_norm <= of_norm * sqrt(squares))) return;
    ck_abort_msg("%s, %" PRId64 " x %" PRId64 ": error in norm %.3g (limit %.3g); %" PRId64
                 " elements off by over %.3g, in rows %" PRId64 "..%" PRId64 ", columns %" PRId64 "..%" PRId64
                 "; worst (%" PRId64 ", %" PRId64 ") is %.12g, not %.12g",
                 what, got.rows, got.cols, found.error_norm / sqrt(squares), of_norm, found.wrong,
                 of_largest * largest, found.first_row, found.last_row, found.first_col, found.last_col,
                 found.worst / got.cols, found.worst % got.cols, got.values[found.worst],
                 expected.values[found.worst]);
}

void assert_equal(const char *what, matrix got, matrix expected) { assert_within(what, got, expected, 0, 0); }

void assert_near_largest(const char *what, matrix got, matrix expected, double fraction) {
    assert_within(what, got, expected, fraction, 0);
}

void assert_close(const char *what, matrix got, matrix expected, double tolerance) {
    assert_within(what, got, expected, 2 * tolerance, tolerance);
}
