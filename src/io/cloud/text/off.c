/* Geomview's OFF: a keyword, the counts of vertices, faces and edges, the vertices, and the faces. Letters
 * before the keyword say what a vertex has after x y z: N a normal, then C a colour, then ST a place in a
 * texture. */
#include "io/cloud/text/dialect.h"

typedef struct header {
    bool textured, coloured, normals;
    uint64_t vertices, faces;
} header;

/* The counts may be on the keyword's line, and in ModelNet with no space before them. */
static bool parse_header(vxc_text_lines *lines, header *out) {
    if (!vxc_next_statement(lines)) return false;
    vxc_span rest = vxc_span_trim(lines->line);
    out->textured = vxc_text_take(&rest, "st");
    out->normals = vxc_text_take(&rest, "n");
    out->coloured = vxc_text_take(&rest, "c");
    out->normals |= vxc_text_take(&rest, "n");
    if (!vxc_text_take(&rest, "off")) return false;
    rest = vxc_span_trim(rest);
    if ((rest.size == 0 || *rest.data == '#') && vxc_next_statement(lines)) rest = lines->line;
    return vxc_parse_count(vxc_take_word(&rest), &out->vertices) &&
           vxc_parse_count(vxc_take_word(&rest), &out->faces);
}

static bool recognises(vxc_text_lines lines) { return parse_header(&lines, &(header){0}); }

static vxc_status read_vertex(vxc_walk *walk, const header *head) {
    vxc_numbers v;
    VXC_TRY(vxc_walk_numbers(walk, walk->lines.line, &v));
    const int kept = 3 + 3 * head->normals + 3 * head->coloured, least = kept + 2 * head->textured;
    VXC_WELL_FORMED(v.count == least || (head->coloured && v.count == least + 1), /* with an alpha */
                    VXC_AT_LINE "a vertex has %" PRId64 " numbers, but the OFF header implies %d",
                    walk->lines.number, v.count, least);
    vxc_walk_point(walk, v.values, kept);
    return VXC_OK;
}

static vxc_status walk_off(vxc_walk *walk) {
    static const char *const columns[2][2] = {{"x,y,z", "x,y,z,red,green,blue"},
                                              {"x,y,z,nx,ny,nz", "x,y,z,nx,ny,nz,red,green,blue"}};
    header head = {0};
    VXC_WELL_FORMED(parse_header(&walk->lines, &head),
                    "not an OFF file of 3 dimensions: it does not start with OFF and its counts");
    walk->columns = columns[head.normals][head.coloured];
    uint64_t rows = 0;
    for (; vxc_next_statement(&walk->lines); rows++) {
        if (rows < head.vertices) VXC_TRY(read_vertex(walk, &head));
        VXC_WELL_FORMED(head.faces > 0 || rows < head.vertices ||
                            vxc_leading_numbers(walk->lines.line).count != 3,
                        "it has more than the header's %" PRIu64 " vertices", head.vertices);
    }
    VXC_WELL_FORMED(rows >= head.vertices + head.faces,
                    "truncated: the header counts %" PRIu64 " vertices and %" PRIu64 " faces, but %" PRIu64
                    " lines follow",
                    head.vertices, head.faces, rows);
    return VXC_OK;
}

const vxc_dialect vxc_off = {".off", recognises, walk_off};
