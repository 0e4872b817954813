/* Boxes. Survivors join the pool as ragged rows. */
#include "sequences/steps.h"
#include "support/box_oracle.h"

/* In fewer digits, overlaps would often be equal, and rounding would then decide. */
static vxc_dtype draw_box_type(void) { return one_in(2) ? VXC_F32 : VXC_F64; }

/* An empty tensor of boxes may have any width. */
static const vxc_tensor *give_boxes(const char *name, extent rows, matrix boxes, int freedom) {
    return given(name, rows, boxes, draw_box_type(),
                 freedom | ANY_FLOAT | MAY_OVERLAP | (rows.rows ? 0 : ANY_COLUMNS));
}

static estimate within_rounding(matrix m) { return (estimate){m, filled(m.rows, m.cols, 64)}; }

static void measure_overlap(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    const vxc_box_kind kind = random_int(0, VXC_BOX_GROUND);
    const vxc_overlap overlap = random_int(0, VXC_OVERLAP_INTERSECTION);
    const bool paired = one_in(2);
    const matrix a = random_boxes(kind, draw_count(40), 2, VXC_F32),
                 b = random_boxes(kind, paired ? a.rows : draw_count(40), 2, VXC_F32);
    const vxc_tensor *first = give_boxes("a", plain_rows(a.rows), a, 0),
                     *second = give_boxes("b", plain_rows(b.rows), b, 0);
    const vxc_tensor *out =
        wanted("out", plain_rows(a.rows), paired ? 1 : b.rows, draw_float_type(), ANY_FLOAT);
    if (paired ? CALL(vxc_box_overlap_paired, context_argument(false), kind,
                      enumerator("overlap", (int)overlap), first, second, out)
               : CALL(vxc_box_overlap, context_argument(false), enumerator("kind", (int)kind), overlap, first,
                      second, out))
        expect(out, within_rounding(oracle_overlaps(kind, overlap, a, b, paired)), 0);
}

static void find_holders(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    const vxc_box_kind kind = random_int(0, VXC_BOX_GROUND);
    const matrix points = random_boxes(VXC_BOX_3D, draw_count(300), 2, VXC_F32),
                 boxes = random_boxes(kind, draw_count(20), 2, VXC_F32);
    const bool each_box = one_in(2);
    const vxc_tensor *in = give_boxes("points", plain_rows(points.rows), points, ANY_COLUMNS),
                     *around = give_boxes("boxes", plain_rows(boxes.rows), boxes, each_box ? 0 : ANY_ROWS);
    const vxc_tensor *out = wanted("out", plain_rows(points.rows), each_box ? boxes.rows : 1,
                                   each_box ? VXC_U8 : VXC_I32, ANY_TYPE);
    if (CALL(vxc_points_in_boxes, context_argument(false), enumerator("kind", (int)kind), in, around, out))
        expect_exactly(out, oracle_holders(kind, points, boxes, each_box));
}

static live_set *adopt_survivors(vxc_coords *handle, matrix segments, int32_t count, const live_set *parent) {
    live_set *set = scratch(sizeof *set);
    *set = (live_set){.manager = &no_axes, .expected = {.rows = segments, .batch_size = count}};
    adopt_set(set, handle, &parent, parent != NULL);
    return set;
}

static void suppress(void) {
    extent rows;
    if (!begin_call_by_rows(&rows) || rows.rows > 700) return;
    const live_set *from = rows.set;
    if (from && !is_ragged(from)) refuse(STATUS(INVALID));
    const bool is_soft = one_in(3);
    const vxc_box_kind kind = random_int(0, is_soft ? VXC_BOX_GROUND : VXC_BOX_CENTER);
    nms_case c = {from ? columns(from->expected.rows, 0, 1) : zeros(0, 0),
                  random_boxes(kind, rows.rows, 9, VXC_F32),
                  draw_values(rows.rows, 1, VXC_F32),
                  zeros(rows.rows, one_in(2)),
                  {sizeof c.options, kind, 0.3, is_soft || one_in(2) ? 0.125 : -HUGE_VAL,
                   ONE_OF(int, 0, 0, 1, 20), ONE_OF(int, 0, 0, 1, 5)},
                  is_soft,
                  random_int(0, VXC_DECAY_GAUSSIAN),
                  0.5};
    for (int64_t r = 0; r < c.classes.rows * c.classes.cols; r++) c.classes.values[r] = random_int(-1, 1);
    const vxc_tensor *boxes = give_boxes("boxes", rows, c.boxes, 0),
                     *scores = given("scores", rows, c.scores, VXC_F64, ANY_FLOAT | MAY_OVERLAP),
                     *classes = c.classes.cols
                                    ? given("classes", rows, c.classes, VXC_I32, OPTIONAL | MAY_OVERLAP)
                                    : NULL,
                     *lowered = is_soft ? wanted("new_scores", rows, 1, VXC_F64, 0) : NULL;
    vxc_nms_options options = c.options;
    vxc_coords *handle = NULL;
    vxc_rowmap *map = NULL;
    if (!(is_soft ? CALL(vxc_soft_nms, context_argument(from), optional_set_argument(from), boxes, scores,
                         classes, required_sized(&options), enumerator("decay", (int)c.decay), c.sigma,
                         lowered, made(&handle), made(&map))
                  : CALL(vxc_nms, context_argument(from), optional_set_argument(from), boxes, scores, classes,
                         required_sized(&options), made(&handle), made(&map))))
        return;
    const kept_boxes kept = oracle_nms(&c);
    expect(lowered, within_rounding(kept.scores), 0);
    const live_set *set = adopt_survivors(handle, kept.segments, from ? from->expected.batch_size : 1, from);
    adopt_rowmap(map, rows_of(set), rows, kept.rows, (matrix){0});
    read_set(set);
    read_newest_rowmap();
}

static void decode_centers(void) {
    live_context *context = pick_context();
    if (!context) return;
    begin_call(context);
    int32_t sizes[] = {random_int(1, 9), random_int(1, 9)};
    vxc_center_decoder decoder = VXC_CENTER_DECODER_INIT;
    decoder.heads = random_int(1, 3);
    decoder.max_candidates = ONE_OF(int, 1, 10, 500), decoder.max_kept = ONE_OF(int, 1, 7, 83);
    decoder.min_score = ONE_OF(double, 0.1, 0.6, 1);
    int64_t classes = 0;
    for (int h = 0; h < decoder.heads; h++)
        decoder.threshold[h] = 0.1, classes += decoder.classes[h] = random_int(1, 3);
    const int32_t items = random_int(0, 3);
    const extent cells = plain_rows(items * sizes[0] * sizes[1]);
    const matrix logits = draw_values(cells.rows, classes, VXC_F32),
                 values = rounded(random_matrix(cells.rows, decoder.heads * random_int(8, 10)), VXC_F32);
    matrix segments;
    const matrix expected = oracle_centers(&decoder, sizes, logits, values, &segments);
    const vxc_tensor *heat = given("logits", cells, logits, draw_box_type(), ANY_FLOAT | MAY_OVERLAP),
                     *rest = given("values", cells, values, draw_box_type(), ANY_FLOAT | MAY_OVERLAP),
                     *boxes = wanted("boxes", plain_rows(items * decoder.heads * decoder.max_kept),
                                     expected.cols, draw_box_type(), ANY_FLOAT);
    vxc_coords *handle = NULL;
    if (!CALL(vxc_decode_centers, context_argument(false), required_sized(&decoder), required(sizes), heat,
              rest, NULL, boxes, made(&handle)))
        return;
    expect(boxes, within_rounding(expected), 0);
    read_set(adopt_survivors(handle, segments, items, NULL));
}

const step box_steps[] = {
    {measure_overlap, 6}, {find_holders, 3}, {suppress, 12}, {decode_centers, 4}, {NULL, 0}};
