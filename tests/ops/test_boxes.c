/* The overlap of boxes, the points in them, suppression and decoding. Python's tests compare with Shapely. */
#include "support/box_oracle.h"
#include "support/shapes.h"

static const struct {
    const char *name;
    vxc_box_kind kind;
} kinds[] = {{"upright", VXC_BOX_UPRIGHT},
             {"rotated", VXC_BOX_ROTATED},
             {"3d", VXC_BOX_3D},
             {"ground", VXC_BOX_GROUND},
             {"center", VXC_BOX_CENTER}};

#define TEST_AREAS(test) TEST_EACH(test, ON_BOTH, COUNT(kinds) - 1, kinds[item].name)

static const vxc_tensor *padded(matrix m, vxc_dtype dtype) {
    return input_with(m, dtype, m.rows, (layout){3, 1});
}

static matrix overlaps(vxc_box_kind kind, vxc_overlap overlap, matrix a, matrix b, bool paired) {
    const vxc_tensor *out = output_with(a.rows, paired ? 1 : b.rows, VXC_F64, (layout){1, 1});
    OK((paired ? vxc_box_overlap_paired : vxc_box_overlap)(fx.ctx, kind, overlap, padded(a, VXC_F64),
                                                           padded(b, VXC_F64), out));
    return fetch(out);
}

TEST_AREAS(overlap_matches_the_oracle) {
    const vxc_box_kind kind = kinds[item].kind;
    const matrix a = random_boxes(kind, 70, 2, VXC_F64), b = random_boxes(kind, 70, 2, VXC_F64);
    for (vxc_overlap overlap = VXC_OVERLAP_IOU; overlap <= VXC_OVERLAP_INTERSECTION; overlap++)
        for (int paired = 0; paired < 2; paired++)
            assert_near_largest("the overlap", overlaps(kind, overlap, a, b, paired),
                                oracle_overlaps(kind, overlap, a, b, paired), 1e-12);
    assert_near_largest("with itself", overlaps(kind, VXC_OVERLAP_IOU, a, a, true), filled(a.rows, 1, 1),
                        1e-14);
}

TEST(a_box_that_is_none_overlaps_nothing, ON_BOTH) {
    const matrix odd =
        MATRIX(5, 0, 0, 0, 2, 0, NAN, 0, 2, 2, 0, 0, 0, INFINITY, 2, 0, 0, 0, 2, 2, INFINITY, 0, 0, -2, 1, 0);
    const matrix square = MATRIX(5, 0, 0, 2, 2, 0);
    assert_equal("rotated", overlaps(VXC_BOX_ROTATED, VXC_OVERLAP_IOU, square, odd, false),
                 MATRIX(5, 0, 0, 0, 0, 0.5));
    assert_equal("with itself", overlaps(VXC_BOX_ROTATED, VXC_OVERLAP_IOU, odd, odd, true),
                 MATRIX(1, 0, 0, 0, 0, 1));
    assert_equal(
        "inverted",
        overlaps(VXC_BOX_UPRIGHT, VXC_OVERLAP_IOU, MATRIX(4, 0, 0, 2, 2), MATRIX(4, 2, 2, 0, 0), true),
        MATRIX(1, 0));
}

static matrix holders(vxc_box_kind kind, matrix points, matrix boxes, bool each_box) {
    const vxc_tensor *out = output(points.rows, each_box ? boxes.rows : 1, each_box ? VXC_U8 : VXC_I32);
    OK(vxc_points_in_boxes(fx.ctx, kind, padded(points, VXC_F32), padded(boxes, VXC_F32), out));
    return fetch(out);
}

TEST_AREAS(points_in_boxes_match_the_oracle) {
    const vxc_box_kind kind = kinds[item].kind;
    const matrix points = random_boxes(VXC_BOX_3D, 500, 3, VXC_F32),
                 boxes = random_boxes(kind, 12, 3, VXC_F32);
    for (int each_box = 0; each_box < 2; each_box++)
        assert_equal("the holders", holders(kind, points, boxes, each_box),
                     oracle_holders(kind, points, boxes, each_box));
    assert_equal("of no boxes", holders(kind, points, zeros(0, boxes.cols), false),
                 filled(points.rows, 1, -1));
}

TEST(a_box_holds_its_top_and_not_its_sides, ON_BOTH) {
    const matrix points = MATRIX(3, 0, 0, 1, 0, 0, -1, 2, 0, 0, 0, -1.5, 0, NAN, 0, 0);
    assert_equal("the holders", holders(VXC_BOX_3D, points, MATRIX(7, 0, 0, 0, 4, 3, 2, 0), false),
                 MATRIX(1, 0, 0, -1, -1, -1));
}

static matrix segments_of(vxc_coords *set) {
    int64_t count = 0;
    OK(vxc_coords_count(set, &count));
    const vxc_tensor *segments = output(count, 1, VXC_I32);
    OK(vxc_coords_read(set, segments));
    return fetch(segments);
}

/* With `lengths` the boxes are ragged rows, in tensors with room to spare. */
static kept_boxes suppress(const nms_case *c, matrix lengths) {
    const int64_t room = c->boxes.rows + (lengths.rows ? 9 : 0);
    vxc_coords *set = NULL, *out = NULL;
    vxc_rowmap *map = NULL;
    if (lengths.rows) MAKE(set, vxc_ragged_create(fx.ctx, input(lengths, VXC_I32), room, &set));
    const vxc_tensor *boxes = input_with(c->boxes, VXC_F32, room, (layout){1, 1}),
                     *scores = input_with(c->scores, VXC_F64, room, (layout){2, 0}),
                     *classes = c->classes.cols ? input_with(c->classes, VXC_I32, room, PACKED) : NULL,
                     *lowered = output(room, 1, VXC_F64);
    MAKE(out, c->is_soft ? vxc_soft_nms(fx.ctx, set, boxes, scores, classes, &c->options, c->decay, c->sigma,
                                        lowered, &out, &map)
                         : vxc_nms(fx.ctx, set, boxes, scores, classes, &c->options, &out, &map));
    OWN(map);
    const matrix segments = segments_of(out);
    const vxc_tensor *rows = output(segments.rows, 1, VXC_I32);
    OK(vxc_rowmap_read(map, rows));
    return (kept_boxes){fetch(rows), segments, fetch_rows(lowered, c->is_soft ? c->boxes.rows : 0, 1)};
}

static void assert_suppresses(nms_case c, matrix lengths) {
    c.segments = zeros(0, lengths.rows > 0);
    for (int64_t s = 0; s < lengths.rows; s++)
        c.segments = stacked(c.segments, filled((int64_t)lengths.values[s], 1, (double)s));
    const kept_boxes got = suppress(&c, lengths), expected = oracle_nms(&c);
    ck_assert(expected.rows.rows > 0 && expected.rows.rows < c.boxes.rows);
    assert_equal("the survivors", got.rows, expected.rows);
    assert_equal("their segments", got.segments, expected.segments);
    if (c.is_soft) assert_near_largest("their scores", got.scores, expected.scores, 1e-12);
}

/* Many scores are equal. */
static nms_case random_case(vxc_box_kind kind, int64_t count) {
    return (nms_case){.boxes = random_boxes(kind, count, 3 * sqrt((double)count), VXC_F32),
                      .scores = rounded(random_matrix(count, 1), VXC_BF16),
                      .options = VXC_NMS_OPTIONS_INIT(kind, 0.2)};
}

static matrix random_classes(int64_t count) {
    matrix classes = zeros(count, 1);
    for (int64_t r = 0; r < count; r++) classes.values[r] = random_int(-1, 1) * INT32_MAX;
    return classes;
}

/* A GPU takes 1,024 boxes at a time, in words of 32 or 64. */
TEST_TABLE(nms_keeps_what_a_greedy_loop_keeps, ON_BOTH, kinds) {
    static const int64_t counts[] = {31, 65, 1024, 1025, 3100};
    for (int i = 0; i < COUNT(counts); i++) {
        nms_case c = random_case(kinds[item].kind, counts[i]);
        note(NOTE_CASE, "%" PRId64 " boxes", counts[i]);
        assert_suppresses(c, zeros(0, 1));
        c.classes = random_classes(counts[i]);
        assert_suppresses(c, zeros(0, 1));
    }
}

TEST_EACH(nms_treats_each_segment_alone, ON_BOTH, 16, text("limits=%d", item)) {
    const matrix lengths = MATRIX(1, 0, 700, 1, 0, 1300, 40, 0);
    nms_case c = random_case(VXC_BOX_GROUND, 2041);
    if (item & 1) c.options.max_candidates = 100;
    if (item & 2) c.options.max_kept = 33;
    if (item & 4) c.options.min_score = 0.25;
    if (item & 8) c.classes = random_classes(c.boxes.rows);
    assert_suppresses(c, lengths);
    assert_suppresses(c, zeros(0, 1));
}

/* Each overlaps only its neighbours, so whether the last survives depends on all the others. */
TEST(nms_follows_a_long_chain, ON_BOTH) {
    nms_case c = random_case(VXC_BOX_CENTER, 2500);
    for (int64_t r = 0; r < c.boxes.rows; r++)
        row_of(c.boxes, r)[0] = (double)r, row_of(c.boxes, r)[1] = c.scores.values[r] = 0;
    c.options.threshold = 1;
    assert_suppresses(c, zeros(0, 1));
    ck_assert_int_eq(suppress(&c, zeros(0, 1)).rows.rows, 1250);
}

TEST(nms_puts_nan_first_and_keeps_boxes_that_are_none, ON_BOTH) {
    const nms_case c = {.boxes = MATRIX(4, 0, 0, 2, 2, 0, 0, 2, 2, 1, 1, 1, 1, NAN, 0, 2, 2, 0, 0, 2, 1),
                        .scores = MATRIX(1, INFINITY, NAN, -0.0, 0, -INFINITY),
                        .options = VXC_NMS_OPTIONS_INIT(VXC_BOX_UPRIGHT, 0.5)};
    assert_equal("the survivors", suppress(&c, zeros(0, 1)).rows, MATRIX(1, 1, 2, 3, 4));
}

TEST_EACH(soft_nms_matches_the_oracle, ON_BOTH, 3, text("decay=%d", item)) {
    nms_case c = random_case(item ? VXC_BOX_UPRIGHT : VXC_BOX_3D, 1500);
    c.is_soft = true, c.decay = (vxc_decay)item, c.sigma = 0.5, c.options.min_score = 0.05;
    assert_suppresses(c, zeros(0, 1));
    c.classes = random_classes(c.boxes.rows);
    c.options.max_candidates = 400, c.options.max_kept = 200;
    assert_suppresses(c, MATRIX(1, 300, 0, 1200));
}

TEST(bad_options_are_refused, ON_BOTH) {
    const vxc_tensor *boxes = input(zeros(3, 4), VXC_F32), *scores = input(zeros(3, 1), VXC_F32);
    const vxc_nms_options good = VXC_NMS_OPTIONS_INIT(VXC_BOX_UPRIGHT, 0.5);
    const struct {
        const char *words;
        vxc_nms_options options;
    } cases[] = {{"options->kind", VXC_NMS_OPTIONS_INIT((vxc_box_kind)5, 0.5)},
                 {"boxes", VXC_NMS_OPTIONS_INIT(VXC_BOX_3D, 0.5)},
                 {"options->threshold", VXC_NMS_OPTIONS_INIT(VXC_BOX_UPRIGHT, NAN)},
                 {"options->max_kept", {sizeof good, .max_kept = -1}}};
    vxc_coords *out = NULL;
    vxc_rowmap *map = NULL;
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(VXC_ERR_INVALID, cases[i].words,
                vxc_nms(fx.ctx, NULL, boxes, scores, NULL, &cases[i].options, &out, &map));
    REFUSED(VXC_ERR_INVALID, "not ragged rows",
            vxc_nms(fx.ctx, make_set(NULL, LINE).handle, boxes, scores, NULL, &good, &out, &map));
    REFUSED(VXC_ERR_INVALID, "sigma",
            vxc_soft_nms(fx.ctx, NULL, boxes, scores, NULL, &good, VXC_DECAY_GAUSSIAN, 0,
                         output(3, 1, VXC_F32), &out, &map));
    REFUSED(VXC_ERR_INVALID, "no area",
            vxc_box_overlap(fx.ctx, VXC_BOX_CENTER, VXC_OVERLAP_IOU, boxes, boxes, output(3, 3, VXC_F32)));
}

TEST_EACH(centers_match_the_oracle, ON_BOTH, 8, text("options=%d", item)) {
    const int32_t extent[] = {23, 31};
    const int64_t items = item == 7 ? 1 : 3, rows = items * extent[0] * extent[1];
    const vxc_center_decoder decoder = {sizeof decoder,
                                        item == 7 ? 1 : 3,
                                        {2, 1, 3},
                                        {0.1, 0.01, 0.3},
                                        (vxc_box_kind)(VXC_BOX_3D + item % 3),
                                        item & 1,
                                        item & 2,
                                        item & 4,
                                        {0.5, 0.25},
                                        {-4, 1},
                                        {-3, -HUGE_VAL, -0.9},
                                        {HUGE_VAL, 6, 0.9},
                                        0.55,
                                        item & 1 ? 1500 : 90,
                                        70};
    const matrix logits = rounded(random_matrix(rows, item == 7 ? 2 : 6), VXC_F16),
                 values = rounded(random_matrix(rows, decoder.heads * (8 + item % 3)), VXC_F16);
    matrix segments;
    const matrix expected = oracle_centers(&decoder, extent, logits, values, &segments);
    const vxc_tensor *boxes = output(items * decoder.heads * decoder.max_kept, expected.cols, VXC_F64);
    vxc_coords *out = NULL;
    MAKE(out, vxc_decode_centers(fx.ctx, &decoder, extent, padded(logits, VXC_F16), padded(values, VXC_F16),
                                 NULL, boxes, &out));
    ck_assert_int_gt(expected.rows, 30);
    assert_equal("the batch items", segments_of(out), segments);
    assert_near_largest("the boxes", fetch_rows(boxes, expected.rows, 1), expected, 1e-14);
}
