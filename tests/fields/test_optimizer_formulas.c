/* Shampoo and Novograd against their formulas in float64. tiny-cuda-nn 2.0 cannot be the reference: its
 * Shampoo fails with CUDA 13, and its Novograd never clears its sum of squares. */
#include <math.h>

#include "support/fixture.h"
#include "support/optimizers.h"

static const double RATE = 0.01, BETA = 0.9, BETA2 = 0.99, L2 = 1e-5, EPSILON = 1e-8;

static matrix transpose(matrix m) {
    const matrix out = zeros(m.cols, m.rows);
    for (int64_t i = 0; i < m.rows * m.cols; i++) row_of(out, i % m.cols)[i / m.cols] = m.values[i];
    return out;
}

static matrix times(matrix a, matrix b) {
    const matrix out = zeros(a.rows, b.cols);
    for (int64_t i = 0; i < a.rows * b.cols; i++)
        for (int64_t k = 0; k < a.cols; k++)
            out.values[i] += row_of(a, i / b.cols)[k] * row_of(b, k)[i % b.cols];
    return out;
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static double norm(matrix m) { return sqrt(dot(m.values, m.values, m.rows * m.cols)); }

static void make_orthogonal(double *p, double *q, int64_t n) {
    const double angle = atan(2 * dot(p, q, n) / (dot(p, p, n) - dot(q, q, n) + 1e-300)) / 2, c = cos(angle),
                 s = sin(angle);
    for (int64_t k = 0; k < n; k++) {
        const double first = p[k];
        p[k] = c * first + s * q[k];
        q[k] = c * q[k] - s * first;
    }
}

/* One-sided Jacobi rotations turn the rows into the eigenvectors, each as long as its eigenvalue. */
static matrix inverse_fourth_root(matrix statistics, double identity) {
    const int64_t n = statistics.rows;
    const matrix a = zeros(n, n);
    for (int64_t i = 0; i < n * n; i++)
        a.values[i] = (1 - identity) * statistics.values[i] + (i % (n + 1) ? 0 : identity);
    for (int sweep = 0; sweep < 12; sweep++)
        for (int64_t p = 0; p < n; p++)
            for (int64_t q = 0; q < p; q++) make_orthogonal(row_of(a, p), row_of(a, q), n);
    for (int64_t p = 0; p < n; p++) {
        const double scale = pow(sqrt(dot(row_of(a, p), row_of(a, p), n)), -9.0 / 8);
        for (int64_t k = 0; k < n; k++) row_of(a, p)[k] *= scale;
    }
    return times(transpose(a), a);
}

/* A running mean without the bias of its start at 0. */
static void blend(matrix mean, matrix news, double beta, int step) {
    const double share = (1 - beta) / (1 - pow(beta, step));
    for (int64_t i = 0; i < mean.rows * mean.cols; i++)
        mean.values[i] += share * (news.values[i] - mean.values[i]);
}

typedef struct variant {
    const char *name, *options;
    bool on_momentum, as_long_as_adam;
    double identity;
} variant;

static const variant variants[] = {
    {"defaults", "", true, true, 0.01},
    {"plain", ", \"cg_on_momentum\": false, \"frobenius_normalization\": false, \"identity\": 0.1", false,
     false, 0.1}};

static matrix adam_step(matrix weights, matrix grad, matrix first, matrix second, int step) {
    const matrix full = zeros(grad.rows, grad.cols), squares = zeros(grad.rows, grad.cols),
                 momentum = zeros(grad.rows, grad.cols);
    const int64_t count = grad.rows * grad.cols;
    for (int64_t i = 0; i < count; i++) {
        full.values[i] = grad.values[i] + L2 * weights.values[i];
        squares.values[i] = full.values[i] * full.values[i];
    }
    blend(first, full, BETA, step);
    blend(second, squares, BETA2, step);
    for (int64_t i = 0; i < count; i++)
        momentum.values[i] = first.values[i] / (sqrt(second.values[i]) + EPSILON);
    return momentum;
}

static void descend(matrix weights, matrix direction, double rate) {
    for (int64_t i = 0; i < weights.rows * weights.cols; i++) weights.values[i] -= rate * direction.values[i];
}

/* The two matrices get new roots in turn, one every five steps. The first step only makes roots. */
static void train_part(const variant *v, matrix all, int part) {
    const int64_t offset = 512 * part, m = part == 1 ? 16 : 32, n = part == 2 ? 1 : 512 / m;
    matrix weights = zeros(m, n), grad = zeros(m, n), first = zeros(m, n), second = zeros(m, n),
           direction = zeros(m, n);
    matrix left = zeros(m, m), right = zeros(n, n), left_root = left, right_root = right;
    weights.values = all.values + offset;
    for (int step = 1; step <= OPTIMIZER_STEPS; step++) {
        grad.values = gradient_at(step - 1).values + offset;
        const matrix momentum = adam_step(weights, grad, first, second, step),
                     g = v->on_momentum ? momentum : grad;
        if (part == 2) {
            descend(weights, momentum, RATE);
            continue;
        }
        blend(left, times(g, transpose(g)), BETA, step);
        blend(right, times(transpose(g), g), BETA, step);
        if (step > 1) {
            blend(direction, times(times(left_root, momentum), right_root), BETA, step);
            descend(weights, direction, RATE * (v->as_long_as_adam ? norm(momentum) / norm(direction) : 1));
        }
        if (step > 1 && step % 10 != 5 * part) continue;
        left_root = inverse_fourth_root(left, v->identity);
        right_root = inverse_fourth_root(right, v->identity);
    }
}

TEST_EACH(shampoo_moves_as_its_formulas_say, ON_BOTH, COUNT(variants), variants[item].name) {
    const matrix weights = starting_weights();
    for (int part = 0; part < 3; part++) train_part(&variants[item], weights, part);
    const matrix got =
        moves_of(text("{\"otype\": \"Shampoo\", \"learning_rate\": %g%s}", RATE, variants[item].options));
    assert_near_largest("the moves", got, moved_by(stacked(weights, weights)), 1e-3);
}

TEST(novograd_moves_as_its_formulas_say, ON_BOTH) {
    const matrix weights = starting_weights(), first = zeros(1, TRAINER_PARAMETERS);
    double second[3] = {0};
    for (int step = 0; step < OPTIMIZER_STEPS; step++) {
        const matrix grad = gradient_at(step);
        for (int64_t part = 0; part < 3; part++) {
            const double *g = grad.values + 512 * part;
            second[part] += (step ? 0.001 : 1) * (dot(g, g, part < 2 ? 512 : 32) - second[part]);
        }
        for (int i = 0; i < TRAINER_PARAMETERS; i++) {
            first.values[i] += (step ? 1 - BETA : 1) *
                               (grad.values[i] / (sqrt(second[i / 512]) + EPSILON) - first.values[i]);
            weights.values[i] -= 0.1 * (0.01 * weights.values[i] + first.values[i]);
        }
    }
    const matrix got =
        moves_of("{\"otype\": \"Novograd\", \"learning_rate\": 0.1, \"relative_decay\": 0.01}");
    assert_near_largest("the moves", got, moved_by(stacked(weights, weights)), 1e-3);
}
