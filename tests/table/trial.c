#include "table/trial.h"

#include <string.h>

#include "failures/sweep.h"

static int64_t elements_of(const written *w) { return w->tensor->rows * w->tensor->channels; }

static bool has_work(const trial *t, call_purpose purpose) {
    if (purpose == FOR_THE_SCENE) return t->scene->spec.points > 0;
    if (purpose == FOR_THE_LAST_RESULT) return elements_of(&t->written[t->written_count - 1]) > 0;
    for (int i = 0; i < t->written_count; i++)
        if (t->written[i].kind == GRADIENT && elements_of(&t->written[i]) > 0) return true;
    return purpose == FOR_ANYTHING;
}

void begin_call(trial *t, const char *function) {
    if (t->called_count == MOST_CALLS) ck_abort_msg("too many calls in one trial");
    t->called[t->called_count++] = function;
    t->launches = diagnostics().launches;
    begin_attempt();
}

bool end_call(trial *t, call_purpose purpose, vxc_status status) {
    const char *function = t->called[t->called_count - 1];
    bool succeeded = end_attempt(function, status);
    if (!has_work(t, purpose) && diagnostics().launches != t->launches)
        ck_abort_msg("%s launched work with nothing to write", function);
    return succeeded;
}

/* The empty batch item draws no numbers, so the others get those that they would get without it. */
static matrix draw(const trial *t, row_space rows, int64_t channels) {
    if (!t->scene->spec.gap || !rows.per_item) return random_matrix(rows.live, channels);
    matrix m = filled(rows.live, channels, 0.5);
    for (int64_t r = 0; r < m.rows; r++)
        if (r / rows.per_item != GAP_ITEM)
            memcpy(row_of(m, r), random_matrix(1, channels).values, (size_t)channels * sizeof(double));
    return m;
}

static given give(trial *t, row_space rows, int64_t channels) {
    if (t->given_count == MOST_TENSORS) ck_abort_msg("too many inputs in one trial");
    int i = t->given_count++;
    if (t->earlier) return t->given[i] = t->earlier->given[i];
    matrix values = draw(t, rows, channels);
    return t->given[i] = (given){input_with(values, fx.variant.dtype, rows.room, PACKED), values};
}

static const vxc_tensor *expect(trial *t, written w, int64_t columns, vxc_dtype dtype) {
    if (t->written_count == MOST_TENSORS) ck_abort_msg("too many outputs in one trial");
    w.tensor = output(w.rows.room, columns, dtype);
    t->written[t->written_count++] = w;
    return w.tensor;
}

variable operand(trial *t, const char *name, row_space rows, int64_t channels) {
    written w = {text("the gradient of %s", name), GRADIENT, NULL, rows, give(t, rows, channels)};
    return (variable){w.partner.tensor, expect(t, w, channels, fx.variant.dtype)};
}

variable result(trial *t, row_space rows, int64_t channels) {
    written w = {"the output", FEATURES, NULL, rows, give(t, rows, channels)};
    return (variable){expect(t, w, channels, fx.variant.dtype), w.partner.tensor};
}

const vxc_tensor *constant(trial *t, row_space rows, int64_t channels) {
    return give(t, rows, channels).tensor;
}

const vxc_tensor *side_result(trial *t, const char *name, row_space rows, int64_t columns, vxc_dtype dtype) {
    return expect(t, (written){.name = name, .kind = OTHER, .rows = rows}, columns, dtype);
}

/* Poison is a negative batch index. */
static int64_t count_written_rows(const vxc_tensor *coordinates) {
    size_t size = (size_t)(coordinates->rows * coordinates->channels) * sizeof(int32_t);
    int32_t *host = scratch(size);
    device_copy(host, coordinates->data, size);
    int64_t count = 0;
    while (count < coordinates->rows && host[coordinates->channels * count] >= 0) count++;
    return count;
}

row_space rows_of(trial *t, vxc_coords *set) {
    int64_t room = info_of(set).capacity;
    if (!fx.at_capacity) CALL(vxc_coords_count, set, &room);
    const vxc_tensor *coordinates =
        expect(t, (written){.name = "coordinates", .kind = COORDINATES, .rows = all_of(room)},
               1 + info_of(set).dims, VXC_I32);
    FORWARD(vxc_coords_read, set, coordinates);
    row_space *rows = &t->written[t->written_count - 1].rows;
    if (fx.at_capacity) rows->live = count_written_rows(coordinates);
    return *rows;
}

const trial *run_trial(const operator_entry *entry, const scene *s, const trial *earlier) {
    note(NOTE_GEOMETRY, "%s in %s, path %d%s, on %s", entry->name, dtype_name(fx.variant.dtype),
         fx.variant.path, fx.variant.tf32 ? " with tf32" : "", s->spec.name);
    seed_random(2);
    fx.at_capacity = s->spec.at_capacity;
    trial *t = scratch(sizeof *t);
    *t = (trial){.entry = entry,
                 .scene = s,
                 .earlier = earlier,
                 .mode = entry->mode,
                 .geometry = entry->geometry & ~RAGGED,
                 .channels = s->spec.channels,
                 .points = all_of(s->spec.points),
                 .items = {s->options.batch_size, s->options.batch_size, 1}};
    BUILD(t->manager, vxc_manager_create, fx.ctx, 3, &t->manager);
    if (entry->geometry & RAGGED)
        BUILD_FOR(FOR_ANYTHING, t->set, vxc_ragged_create, fx.ctx, s->lengths, s->spec.points, &t->set);
    else if (fx.at_capacity)
        BUILD(t->set, vxc_voxelize, t->manager, s->points, s->batch, &s->grid, &s->options, &t->set, NULL);
    else
        BUILD(t->set, vxc_coords_create, t->manager, s->rows, &s->options, &t->set);
    t->voxels = rows_of(t, t->set);
    if (t->voxels.live != s->spec.voxels) ck_abort_msg("the scene has %" PRId64 " voxels", t->voxels.live);
    entry->run(t);
    return t;
}

matrix fetch_written(const written *w) {
    note(NOTE_LAYER, "%s", w->name);
    matrix m = fetch_rows(w->tensor, w->rows.live, 1);
    for (int64_t i = 0; i < m.rows * m.cols; i++)
        if (!isfinite(m.values[i]) || (w->tensor->dtype == VXC_I32 && m.values[i] < -1))
            ck_abort_msg("(%" PRId64 ", %" PRId64 ") is %g: not written, or not finite", i / m.cols,
                         i % m.cols, m.values[i]);
    return m;
}

const trial *run_first_trial(const operator_entry *entry, const scene *s) {
    const trial *first = run_trial(entry, s, NULL);
    for (int i = 0; i < first->written_count; i++) fetch_written(&first->written[i]);
    return first;
}

void assert_repeats(const trial *first) {
    size_t mark = scope_mark(), live = usage_of(&fx.counting).live_bytes;
    const trial *again = run_trial(first->entry, first->scene, first);
    for (int i = 0; i < first->written_count; i++)
        assert_same_bits(first->written[i].name, again->written[i].tensor, first->written[i].tensor);
    unwind(mark);
    ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, live);
}
