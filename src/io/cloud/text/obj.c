/* Wavefront OBJ: a keyword starts each line. The points are the "v" lines, which may add a weight or a
 * colour. */
#include "io/cloud/text/dialect.h"

#define GROUPING "o g s mtllib usemtl"
#define OTHER_STATEMENTS                                                                                     \
    GROUPING " vt vn vp f l p mg maplib usemap cstype deg bmat step curv curv2 surf parm trim hole scrv sp " \
             "end con bevel c_interp d_interp lod shadow_obj trace_obj ctech stech"

/* Rows that start with a letter, as a point's name or class, have three numbers after each. */
static bool recognises(vxc_text_lines lines) {
    while (vxc_next_statement(&lines)) {
        const vxc_span keyword = vxc_take_word(&lines.line);
        const bool numbers = vxc_leading_numbers(lines.line).count >= 3;
        if (numbers || !vxc_span_among(keyword, GROUPING))
            return numbers && vxc_span_among(keyword, "v vn vt") && *keyword.data == 'v';
    }
    return false;
}

static vxc_status read_vertex(vxc_walk *walk, vxc_span words) {
    vxc_numbers v;
    VXC_TRY(vxc_walk_numbers(walk, words, &v));
    VXC_WELL_FORMED(v.count == 3 || v.count == 4 || v.count == 6 || v.count == 7,
                    VXC_AT_LINE "a vertex has %" PRId64
                                " numbers, not x y z with perhaps a weight or a colour",
                    walk->lines.number, v.count);
    if (v.count >= 6) walk->columns = "x,y,z,red,green,blue";
    vxc_walk_point(walk, v.values, v.count >= 6 ? 6 : 3);
    return VXC_OK;
}

static vxc_status walk_obj(vxc_walk *walk) {
    for (bool continued = false; vxc_next_statement(&walk->lines);) {
        vxc_span words = vxc_span_trim(walk->lines.line);
        const bool skipped = continued;
        continued = words.size > 0 && words.data[words.size - 1] == '\\';
        if (skipped) continue;
        const vxc_span keyword = vxc_take_word(&words);
        if (vxc_span_is(keyword, "v"))
            VXC_TRY(read_vertex(walk, words));
        else
            VXC_WELL_FORMED(vxc_span_among(keyword, OTHER_STATEMENTS),
                            VXC_AT_LINE "\"%s\" is no keyword of OBJ", walk->lines.number,
                            vxc_span_excerpt(keyword).text);
    }
    return VXC_OK;
}

const vxc_dialect vxc_obj = {".obj", recognises, walk_obj};
