#include "hazards/hazard.h"

void assert_unharmed(void) {
    note(NOTE_CASE, "after the hazard");
    OK(vxc_context_synchronize(fx.ctx));
    ck_assert_int_eq(diagnostics().pending_error, 0);
    assert_line_still_sums();
}

matrix ones_over(twin_map map, matrix in) {
    return convolve(map, in, filled(vxc_kmap_volume(map.handle) * in.cols, 1, 1), NULL);
}

vxc_coords *make_long_line(int64_t count) {
    vxc_dense_grid grid = {sizeof grid, 1, {(int32_t)count, 1, 1}, {0}, VXC_EVERY_AXIS(1)};
    vxc_coords *line = NULL;
    int64_t rows = 0;
    MAKE(line, vxc_coords_from_dense(make_manager(3), &grid, NULL, 0, &line));
    OK(vxc_coords_count(line, &rows));
    ck_assert_int_eq(rows, count);
    return line;
}
