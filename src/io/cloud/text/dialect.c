#include "io/cloud/text/dialect.h"

#include <math.h>

const vxc_dialect *vxc_find_dialect(const char *path, vxc_span text) {
    static const vxc_dialect *const dialects[] = {&vxc_obj, &vxc_off, &vxc_ptx, &vxc_colmap, NULL};
    for (const vxc_dialect *const *next = dialects; *next; next++)
        if ((*next)->recognises((vxc_text_lines){.rest = text})) return *next;
    for (const vxc_dialect *const *next = dialects; *next; next++)
        if (vxc_path_ends_with(path, (*next)->suffix)) return *next;
    return NULL;
}

vxc_status vxc_read_dialect(const vxc_dialect *dialect, vxc_span text, vxc_cloud *cloud) {
    vxc_walk counting = {.lines.rest = text, .cloud = cloud, .columns = "x,y,z"}, storing = counting;
    VXC_TRY(dialect->walk(&counting));
    VXC_TRY(vxc_cloud_add_columns(cloud, counting.columns, vxc_count_names(counting.columns)));
    VXC_TRY(vxc_cloud_allocate(cloud, (uint64_t)counting.points));
    return dialect->walk(&storing);
}

bool vxc_next_statement(vxc_text_lines *lines) {
    while (vxc_text_next_line(lines))
        if (!lines->comment) return true;
    return false;
}

vxc_numbers vxc_leading_numbers(vxc_span words) {
    vxc_numbers found = {0};
    double value;
    for (vxc_span word; vxc_next_word(&words, &word) && *word.data != '#'; found.count++) {
        if (!vxc_parse_number(word, &value)) {
            found.word = word;
            break;
        }
        if (found.count < VXC_MAX_NUMBERS) found.values[found.count] = value;
    }
    return found;
}

vxc_status vxc_walk_numbers(const vxc_walk *walk, vxc_span words, vxc_numbers *out) {
    *out = vxc_leading_numbers(words);
    VXC_WELL_FORMED(out->word.size == 0, VXC_AT_LINE "\"%s\" is not a number", walk->lines.number,
                    vxc_span_excerpt(out->word).text);
    return VXC_OK;
}

void vxc_walk_point(vxc_walk *walk, const double *values, int count) {
    for (int i = 0; i < walk->cloud->column_count; i++)
        vxc_cloud_store(walk->cloud, walk->points, i, i < count ? values[i] : NAN);
    walk->points++;
}
