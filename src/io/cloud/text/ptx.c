/* Leica's PTX: one scan or more. Each has its columns and rows, four lines of the scanner's pose, the same as
 * a 4x4 matrix for row vectors, and a line for every cell of its grid. */
#include <math.h>

#include "io/cloud/text/dialect.h"

typedef struct scan {
    uint64_t points;
    double matrix[4][4];
} scan;

/* Starts on the scan's first line, and stops on its header's last or on the one at fault. */
static bool parse_header(vxc_text_lines *lines, scan *out) {
    uint64_t columns = 0, rows = 0;
    if (!vxc_parse_count(vxc_span_trim(lines->line), &columns) || !vxc_next_statement(lines) ||
        !vxc_parse_count(vxc_span_trim(lines->line), &rows) ||
        __builtin_mul_overflow(columns, rows, &out->points))
        return false;
    for (int i = 0; i < 8; i++) {
        if (!vxc_next_statement(lines)) return false;
        const vxc_numbers row = vxc_leading_numbers(lines->line);
        if (row.word.size > 0 || row.count != (i < 4 ? 3 : 4)) return false;
        if (i >= 4) memcpy(out->matrix[i - 4], row.values, sizeof *out->matrix);
    }
    return true;
}

static bool recognises(vxc_text_lines lines) {
    return vxc_next_statement(&lines) && parse_header(&lines, &(scan){0});
}

/* A cell with no return is at the scanner's own place. It keeps its row, as in an organised PCD. */
static vxc_status read_point(vxc_walk *walk, const scan *s) {
    vxc_numbers row;
    VXC_TRY(vxc_walk_numbers(walk, walk->lines.line, &row));
    VXC_WELL_FORMED(row.count == 4 || row.count == 7,
                    VXC_AT_LINE "a point has %" PRId64 " numbers, not x y z intensity with perhaps a colour",
                    walk->lines.number, row.count);
    if (row.count == 7) walk->columns = "x,y,z,intensity,red,green,blue";
    const double x = row.values[0], y = row.values[1], z = row.values[2], (*m)[4] = s->matrix;
    for (int i = 0; i < 3; i++)
        row.values[i] = x == 0 && y == 0 && z == 0 ? NAN : x * m[0][i] + y * m[1][i] + z * m[2][i] + m[3][i];
    vxc_walk_point(walk, row.values, (int)row.count);
    return VXC_OK;
}

static vxc_status walk_ptx(vxc_walk *walk) {
    walk->columns = "x,y,z,intensity";
    while (vxc_next_statement(&walk->lines)) {
        scan s;
        VXC_WELL_FORMED(parse_header(&walk->lines, &s),
                        VXC_AT_LINE
                        "a PTX scan starts with two counts, four lines of 3 numbers and four of 4",
                        walk->lines.number);
        VXC_WELL_FORMED(s.matrix[0][3] == 0 && s.matrix[1][3] == 0 && s.matrix[2][3] == 0,
                        VXC_AT_LINE "the matrix has its translation in the last column, not the last row",
                        walk->lines.number);
        for (uint64_t i = 0; i < s.points; i++) {
            VXC_WELL_FORMED(vxc_next_statement(&walk->lines),
                            "truncated: a scan has %" PRIu64 " of its %" PRIu64 " points", i, s.points);
            VXC_TRY(read_point(walk, &s));
        }
    }
    return VXC_OK;
}

const vxc_dialect vxc_ptx = {".ptx", recognises, walk_ptx};
