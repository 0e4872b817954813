/* Maps on both sides of each choice that a GPU makes in building a schedule. */
#include "support/shapes.h"

static void check_window(oracle_set rows, const vxc_kernel_shape *shape) {
    size_t mark = scope_mark();
    assert_map(make_map(make_set(NULL, rows), shape, TO_STRIDED, NULL));
    unwind(mark);
}

/* Up to 256 rows are not sorted, and up to 8192 take one pass. A block forms the tiles of 512 rows, and sorts
 * 1024. */
TEST(sort_passes, ON_BOTH) {
    static const int64_t rows[] = {256, 257, 511, 513, 1024, 1025, 8192, 8193};
    for (int i = 0; i < COUNT(rows); i++) {
        note(NOTE_CASE, "%" PRId64 " rows", rows[i]);
        check_window(random_set(3, rows[i], 2, STRIDE(1)), CUBE(3, 1));
    }
}

/* Masks of 8, 9, 33 and 81 bits: one exact pass, two, and groups of offsets from the general search. */
TEST(sorts_masks_of_any_length, ON_BOTH) {
    static const int windows[][2] = {{3, 2}, {2, 3}, {1, 33}, {4, 3}};
    for (int i = 0; i < (fx.gpu ? COUNT(windows) : 2); i++) {
        note(NOTE_CASE, "D = %d, size %d", windows[i][0], windows[i][1]);
        check_window(random_set(windows[i][0], 8300, 1, STRIDE(1)), CUBE(windows[i][1], 1));
    }
}

/* The capacity asks for two passes in several blocks, of which some then have no row. */
TEST(sorts_fewer_rows_than_the_capacity, ON_BOTH) {
    static const int finite[] = {0, 1, 5, 129, 600};
    enum { POINTS = 9000 };
    fx.at_capacity = true;
    for (int i = 0; i < COUNT(finite); i++) {
        note(NOTE_CASE, "%d finite points", finite[i]);
        matrix points = random_matrix(POINTS, 3);
        for (int r = finite[i]; r < POINTS; r++) row_of(points, r)[0] = NAN;
        twin_set set = make_voxels(make_manager(3), points, VXC_F32, NULL, GRID(0.2), NULL).set;
        assert_map(make_map(set, CUBE(3, 1), TO_STRIDED, NULL));
    }
}

/* A near search stages up to 512 inputs for each 32 rows. Rows in solid 4 x 4 squares have 16 each under a
 * 4 x 4 x 2 window that starts at the square's corner, and one more input tips them over. */
TEST(near_search_at_the_end_of_its_stage, ON_BOTH) {
    enum { SQUARES = 32, CELLS = 16 * SQUARES };
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(4, 1);
    shape.size[2] = 2;
    for (int inputs = CELLS - 1; inputs <= CELLS + 1; inputs++) {
        note(NOTE_CASE, "%d inputs", inputs);
        matrix in = zeros(inputs, 4), out = zeros(SQUARES, 4);
        for (int r = 0; r < inputs; r++) {
            int square = r / 16 % SQUARES, y = r / 4 % 4, z = r / CELLS;
            row_of(in, r)[1] = 9 * square + r % 4;
            row_of(in, r)[2] = y;
            row_of(in, r)[3] = z;
        }
        for (int r = 0; r < SQUARES; r++) row_of(out, r)[1] = 9 * r;
        twin_set from = make_set(NULL, set_of(in)), to = make_set(from.manager, set_of(out));
        twin_map map = make_map(from, &shape, TO_GIVEN, &to);
        assert_map(map);
        int64_t pairs = 0;
        OK(vxc_kmap_count(map.handle, &pairs));
        ck_assert_int_eq(pairs, inputs);
    }
}

/* Solid cubes overflow the stage, and random sets do under the larger windows. Size 6 is not near. */
TEST(near_windows_of_each_size, ON_BOTH) {
    for (int size = 2; size <= 6; size++) {
        note(NOTE_CASE, "size %d", size);
        check_window(solid_cube(7, -3), CUBE(size, 1));
        check_window(random_set(3, 300, 2, STRIDE(4)), CUBE(size, 1));
    }
}

TEST(near_windows_at_the_ends_of_int32, ON_BOTH) {
    for (int size = 3; size <= 5; size += 2) {
        note(NOTE_CASE, "size %d", size);
        check_window(solid_cube(5, INT32_MIN), CUBE(size, 1));
        check_window(solid_cube(5, INT32_MAX - 4), CUBE(size, 1));
    }
    /* At this stride one brick spans all of int32, and its cells wrap around. */
    oracle_set widest = solid_cube(4, -2);
    for (int64_t i = 0; i < widest.rows.rows * widest.rows.cols; i++) widest.rows.values[i] *= 1 << 30;
    for (int axis = 0; axis < 3; axis++) widest.stride[axis] = 1 << 30;
    check_window(widest, CUBE(3, 1));
}
