/* Every gradient against central differences, in fp64. The loss is sum(output * incoming gradient). */
#include "table/operators.h"

#define STEP 1e-6

/* Rounding in the loss, over the step, comes to about 1e-9 of the gradient's norm. */
#define TOLERANCE 1e-7

static double dot(matrix a, matrix b) {
    long double sum = 0;
    for (int64_t i = 0; i < a.rows * a.cols; i++) sum += (long double)a.values[i] * b.values[i];
    return (double)sum;
}

static double loss_at(const trial *base, given operand_values, matrix direction, double step) {
    size_t mark = scope_mark();
    matrix moved = columns(operand_values.values, 0, direction.cols);
    for (int64_t i = 0; i < moved.rows * moved.cols; i++) moved.values[i] += step * direction.values[i];
    store(operand_values.tensor, moved);
    const trial *t = run_trial(base->entry, base->scene, base);
    double loss = 0;
    for (int i = 0; i < t->written_count; i++)
        if (t->written[i].kind == FEATURES)
            loss += dot(fetch_written(&t->written[i]), t->written[i].partner.values);
    store(operand_values.tensor, operand_values.values);
    unwind(mark);
    return loss;
}

/* A direction moves every element, so one wrong element of the gradient changes the slope. */
static void check_gradient(const trial *t, const written *w) {
    matrix gradient = fetch_written(w);
    for (uint64_t seed = 10; seed < 13; seed++) {
        seed_random(seed);
        matrix direction = random_matrix(gradient.rows, gradient.cols);
        double slope =
            (loss_at(t, w->partner, direction, STEP) - loss_at(t, w->partner, direction, -STEP)) / (2 * STEP);
        double claimed = dot(gradient, direction);
        note(NOTE_LAYER, "%s", w->name);
        if (!(fabs(claimed - slope) <= TOLERANCE * sqrt(dot(gradient, gradient))))
            ck_abort_msg("the gradient gives the slope %.12g, and finite differences %.12g", claimed, slope);
    }
}

/* For an operator that has no gradient, what remains is that its results are whole and finite. */
TEST_OPERATORS(match_finite_differences, ON_BOTH) {
    fx.variant.dtype = VXC_F64;
    const scene *s = make_scene((scene_spec){.name = "a small scene",
                                             .voxels = 40,
                                             .points = 70,
                                             .channels = 3,
                                             .at_capacity = true,
                                             .gap = true});
    const trial *t = run_trial(&operators[item], s, NULL);
    for (int i = 0; i < t->written_count; i++) {
        if (t->written[i].kind == GRADIENT)
            check_gradient(t, &t->written[i]);
        else
            fetch_written(&t->written[i]);
    }
}
