/* COLMAP's points3D.txt: each line has an id, x y z, r g b, an error, and two numbers for each image that
 * sees the point. */
#include "io/cloud/text/dialect.h"

enum { FIELDS = 8 };

static bool recognises(vxc_text_lines lines) {
    while (vxc_text_next_line(&lines) && lines.comment) {
        vxc_span names = vxc_span_trim(lines.line);
        if (vxc_text_take(&names, "point3d_id, x, y, z, r, g, b, error")) return true;
    }
    return false;
}

static vxc_status walk_colmap(vxc_walk *walk) {
    walk->columns = "point3d_id,x,y,z,red,green,blue,error";
    uint64_t stated = 0;
    while (vxc_text_next_line(&walk->lines)) {
        vxc_span line = vxc_span_trim(walk->lines.line);
        if (walk->lines.comment) {
            if (vxc_text_take(&line, "number of points: "))
                vxc_parse_count((vxc_span){line.data, vxc_text_run(line, VXC_TEXT_DIGITS)}, &stated);
            continue;
        }
        vxc_numbers row;
        VXC_TRY(vxc_walk_numbers(walk, line, &row));
        VXC_WELL_FORMED(row.count >= FIELDS && row.count % 2 == 0,
                        VXC_AT_LINE "a point of COLMAP has %d numbers and then pairs, but this has %" PRId64,
                        walk->lines.number, FIELDS, row.count);
        vxc_walk_point(walk, row.values, FIELDS);
    }
    VXC_WELL_FORMED((uint64_t)walk->points >= stated,
                    "truncated: it has %" PRId64 " of the %" PRIu64
                    " points that its comment counts; copy it again, or correct the comment",
                    walk->points, stated);
    return VXC_OK;
}

const vxc_dialect vxc_colmap = {"points3D.txt", recognises, walk_colmap};
