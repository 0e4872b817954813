/* Ragged rows. They join the pool as sets, so every step that needs no coordinates takes them too. */
#include "sequences/steps.h"

const live_manager no_axes = {.dims = 0};

static matrix draw_lengths(void) {
    matrix lengths = zeros(draw_count(200), 1);
    int32_t longest = ONE_OF(int32_t, 0, 1, 3, 3, (int32_t)(700 / (lengths.rows + 1)));
    for (int64_t s = 0; s < lengths.rows; s++) lengths.values[s] = one_in(4) ? 0 : random_int(0, longest);
    return lengths;
}

/* Each row's segment. */
static matrix rows_for(matrix lengths) {
    int64_t count = 0;
    for (int64_t s = 0; s < lengths.rows; s++) count += (int64_t)lengths.values[s];
    matrix rows = zeros(count, 1);
    for (int64_t s = 0, r = 0; s < lengths.rows; s++)
        for (int64_t n = 0; n < (int64_t)lengths.values[s]; n++) rows.values[r++] = (double)s;
    return rows;
}

static void read_starts(const live_set *set) {
    begin_call(set->base.context);
    if (!is_ragged(set)) refuse(STATUS(INVALID));
    matrix starts = zeros(set->expected.batch_size + 1, 1), rows = set->expected.rows;
    const vxc_tensor *out = wanted("starts", plain_rows(starts.rows), 1, VXC_I32, 0);
    if (!CALL(vxc_ragged_starts, set_argument(set), out)) return;
    for (int64_t s = 0; s < starts.rows; s++)
        for (int64_t r = 0; r < rows.rows; r++) starts.values[s] += rows.values[r] < (double)s;
    expect_exactly(out, starts);
}

static void make_ragged_rows(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    matrix lengths = draw_lengths(), rows = rows_for(lengths);
    live_set *set = scratch(sizeof *set);
    *set = (live_set){.manager = &no_axes,
                      .expected = {.rows = rows, .batch_size = (int32_t)lengths.rows},
                      .needed = rows.rows,
                      .capacity = rows.rows + ONE_OF(int, 0, 0, 1, 7, 130)};
    if (rows.rows && one_in(15)) {
        set->capacity = ONE_OF(int64_t, 0, rows.rows / 2, rows.rows - 1);
        set->faults = STATUS(OVERFLOW);
    }
    if (lengths.rows && one_in(15)) {
        for (int n = random_int(1, 4); n > 0; n--)
            lengths.values[random_int(0, (int32_t)lengths.rows - 1)] =
                ONE_OF(double, -1, INT32_MIN, INT32_MAX, VXC_MAX_ROWS + 1);
        set->faults = STATUS(RANGE);
    }
    if (!settings.gpu) refuse(set->faults);
    say("capacity=%" PRId64 " (%" PRId64 " rows%s)", set->capacity, rows.rows,
        set->faults ? ", at fault" : "");
    const vxc_tensor *in = given("lengths", plain_rows(lengths.rows), lengths, VXC_I32, ANY_ROWS);
    vxc_coords *handle = NULL;
    if (!CALL(vxc_ragged_create, context_argument(false), in, capacity_argument(set), made(&handle))) return;
    adopt_set(set, handle, NULL, 0);
    read_starts(set);
    read_set(set);
}

static void look_at_starts(void) {
    const live_set *set = pick_live(SET);
    if (set && (is_ragged(set) || one_in(10))) read_starts(set);
}

static void ask_for_coordinates(void) {
    const live_set *set = pick_live(SET);
    if (!set || !is_ragged(set)) return;
    begin_call(set->base.context);
    refuse(STATUS(INVALID));
    blame("ragged rows");
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(3, 2);
    vxc_coords *rows = set_argument(set), *derived = NULL;
    vxc_kmap *map = NULL;
    switch (random_int(0, 3)) {
    case 0: CALL(vxc_coords_stride, rows, shape.stride, 0, made(&derived)); break;
    case 1: CALL(vxc_coords_expand, rows, &shape, 0, made(&derived)); break;
    case 2: CALL(vxc_coords_union, &rows, 1, 0, made(&derived)); break;
    default: CALL(vxc_kmap_create, rows, rows, &shape, made(&map));
    }
}

const step ragged_steps[] = {
    {make_ragged_rows, 14}, {look_at_starts, 8}, {ask_for_coordinates, 4}, {NULL, 0}};
