/* Every operator with next to nothing to do. A tensor without elements has a NULL pointer, and the trial
 * asserts that a call with nothing to write launches nothing. */
#include <string.h>

#include "table/operators.h"

static const scene_spec edges[] = {{.name = "no rows", .channels = 4},
                                   {.name = "no rows and no channels"},
                                   {.name = "no channels", .voxels = 20, .points = 30},
                                   {.name = "one row", .voxels = 1, .points = 1, .channels = 3},
                                   {.name = "a set that is empty on the device",
                                    .points = 200,
                                    .channels = 4,
                                    .at_capacity = true,
                                    .cropped = true}};

static bool is_first_of_its_type(const conv_variant *variant) {
    const conv_variant *first = conv_variants;
    while (first->gpu != variant->gpu || first->dtype != variant->dtype) first++;
    return first == variant;
}

/* Runs `check` in every type, and on every path if the operator has several. */
static void in_each_variant(const operator_entry *entry, void (*check)(const operator_entry *)) {
    for (const conv_variant *variant = conv_variants; variant->name; variant++) {
        if (variant->gpu != fx.gpu) continue;
        if (has_paths(entry) ? !has_path(variant->path) : !is_first_of_its_type(variant)) continue;
        size_t mark = scope_mark();
        fx.variant = *variant;
        check(entry);
        unwind(mark);
    }
}

static void assert_zeros(const char *what, matrix m) { assert_equal(what, m, zeros(m.rows, m.cols)); }

static void check_edge(const operator_entry *entry, const scene *s) {
    const trial *t = run_trial(entry, s, NULL);
    bool no_voxels = s->spec.voxels == 0, no_output = true;
    for (int i = 0; i < t->written_count; i++)
        if (t->written[i].kind == FEATURES && t->written[i].rows.live > 0) no_output = false;
    for (int i = 0; i < t->written_count; i++) {
        const written *w = &t->written[i];
        matrix got = fetch_written(w);
        if (w->kind == COORDINATES && no_voxels) ck_assert_int_eq(got.rows, 0);
        if (w->kind == FEATURES && no_voxels) assert_zeros(w->name, got);
        if (w->kind == GRADIENT && (no_voxels || no_output)) assert_zeros(w->name, got);
    }
}

static void check_edges(const operator_entry *entry) {
    for (int i = 0; i < COUNT(edges); i++) check_edge(entry, make_scene(edges[i]));
}

TEST_OPERATORS(next_to_nothing, ON_BOTH) { in_each_variant(&operators[item], check_edges); }

/* What `w` would hold if the empty batch item were left out. That item's own features must be zeros. */
static matrix without_gap(const written *w) {
    matrix m = fetch_written(w);
    for (int64_t r = 0; w->kind == COORDINATES && r < m.rows; r++) {
        if (row_of(m, r)[0] == GAP_ITEM) ck_abort_msg("row %" PRId64 " is in the empty batch item", r);
        row_of(m, r)[0] -= row_of(m, r)[0] > GAP_ITEM;
    }
    if (!w->rows.per_item) return m;
    matrix gap = {w->rows.per_item, m.cols, row_of(m, GAP_ITEM * w->rows.per_item)};
    if (w->kind != OTHER) assert_zeros("the empty batch item", gap);
    m.rows -= gap.rows;
    memmove(gap.values, row_of(gap, gap.rows), (size_t)(row_of(m, m.rows) - gap.values) * sizeof(double));
    return m;
}

static void check_gap(const operator_entry *entry) {
    scene_spec spec = {.name = "two batch items", .voxels = 30, .points = 50, .channels = 3};
    const trial *plain = run_trial(entry, make_scene(spec), NULL);
    spec.gap = true;
    for (int at_capacity = 0; at_capacity < 2; at_capacity++) {
        spec.name = at_capacity ? "an empty batch item, at capacity" : "an empty batch item";
        spec.at_capacity = at_capacity;
        const trial *t = run_trial(entry, make_scene(spec), NULL);
        for (int i = 0; i < t->written_count; i++) {
            const written *w = &t->written[i];
            double tolerance =
                w->tensor->dtype == VXC_I32 ? 0 : tolerance_of(fx.variant.dtype, fx.variant.tf32);
            assert_close(w->name, without_gap(w), fetch_written(&plain->written[i]), tolerance);
        }
    }
}

TEST_OPERATORS(empty_batch_item, ON_BOTH) { in_each_variant(&operators[item], check_gap); }

/* The fault that this library was written to rule out: a launch with no blocks that fails someone else's
 * call. */
TEST_EACH(leaves_no_error_for_unrelated_work, ON_GPU, ALLOCATOR_KINDS + 1,
          item < ALLOCATOR_KINDS ? allocator_names[item] : "default") {
    use_allocator(item < ALLOCATOR_KINDS ? make_allocator(item) : NULL);
    const scene *nothing = make_scene(edges[0]);
    for (int i = 0; i < operator_count; i++) {
        int sum = -1;
        run_trial(&operators[i], nothing, NULL);
        CUDA(sum_below(100, &sum));
        ck_assert_int_eq(sum, 4950);
    }
}
