#include "sequences/twin.h"

static void release_plain_context(void *ctx) { vxc_context_release(ctx); }

static void release_plain_set(void *set) { vxc_coords_release(set); }

vxc_context *plain_context(void) {
    const vxc_context_options options = {sizeof options, VXC_DEVICE_CPU, 1, NULL, NULL};
    vxc_context *ctx = NULL;
    QUIETLY(vxc_context_create(&options, &ctx));
    defer(release_plain_context, ctx);
    return ctx;
}

static const vxc_coords *plain_set(vxc_context *ctx, const live_set *set) {
    if (!set || !is_ragged(set)) return NULL;
    const matrix rows = set->expected.rows;
    int32_t *lengths = scratch(((size_t)set->expected.batch_size + 1) * sizeof *lengths);
    for (int64_t r = 0; r < rows.rows; r++) lengths[(int64_t)rows.values[r]]++;
    const vxc_tensor view = vxc_tensor_view(lengths, set->expected.batch_size, 1, VXC_I32);
    vxc_coords *made_set = NULL;
    QUIETLY(vxc_ragged_create(ctx, &view, rows.rows, &made_set));
    defer(release_plain_set, made_set);
    return made_set;
}

estimate relative_to_largest(matrix m, double least) {
    for (int64_t i = 0; i < m.rows * m.cols; i++) least = fmax(least, fabs(m.values[i]));
    return (estimate){m, filled(m.rows, m.cols, least)};
}

static bool is_output(const twin_slot *slot) { return slot->low == 0 && slot->high == 0; }

/* Multiples of 1/128, which every type holds. */
static matrix draw_slot(const twin_slot *slot) {
    const matrix m = zeros(slot->rows.rows, slot->columns);
    const double low = fmin(slot->low, slot->high), span = fabs(slot->high - slot->low);
    for (int64_t i = 0; i < m.rows * m.cols && !is_output(slot); i++) {
        const double anywhere = random_int(0, 1000) / 1000.0;
        const double share =
            slot->low < slot->high ? anywhere : ((double)(i % m.cols) + anywhere / 2) / (double)m.cols;
        m.values[i] = round((low + share * span) * 128) / 128;
    }
    return m;
}

void run_twins(const twin_call *call) {
    const vxc_tensor *fuzzed[MOST_SLOTS] = {NULL}, *plain[MOST_SLOTS] = {NULL};
    vxc_tensor views[MOST_SLOTS];
    matrix values[MOST_SLOTS];
    for (int i = 0; i < MOST_SLOTS; i++) {
        const twin_slot *slot = &call->slots[i];
        if (!slot->name) continue;
        values[i] = draw_slot(slot);
        views[i] = vxc_tensor_view(values[i].values, values[i].rows, values[i].cols,
                                   slot->dtype == VXC_I32 ? VXC_I32 : VXC_F64);
        plain[i] = &views[i];
        fuzzed[i] = is_output(slot)
                        ? wanted(slot->name, slot->rows, slot->columns, slot->dtype, slot->freedom)
                        : given(slot->name, slot->rows, values[i], slot->dtype, slot->freedom);
    }
    start_call(call->function);
    const vxc_coords *set = call->needs_set ? set_argument(call->set) : optional_set_argument(call->set);
    if (!finish_call(call->run(context_argument(call->set), set, fuzzed, call->detail))) return;
    vxc_context *ctx = plain_context();
    QUIETLY(call->run(ctx, plain_set(ctx, call->set), plain,
                      call->plain_detail ? call->plain_detail : call->detail));
    for (int i = 0; i < MOST_SLOTS; i++) {
        if (!plain[i] || !is_output(&call->slots[i])) continue;
        if (views[i].dtype != VXC_I32) {
            expect(fuzzed[i], relative_to_largest(values[i], 1),
                   fmax(call->tolerance, tolerance_of(call->slots[i].dtype, false)));
            continue;
        }
        const matrix whole = zeros(values[i].rows, values[i].cols);
        for (int64_t k = 0; k < whole.rows * whole.cols; k++)
            whole.values[k] = ((const int32_t *)views[i].data)[k];
        expect_exactly(fuzzed[i], whole);
    }
}
