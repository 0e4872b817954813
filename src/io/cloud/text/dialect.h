/* Text formats with a grammar of their own, in which not every line of numbers is a point. */
#ifndef VXC_IO_CLOUD_TEXT_DIALECT_H
#define VXC_IO_CLOUD_TEXT_DIALECT_H

#include "io/cloud/text/text_scan.h"

#define VXC_AT_LINE "line %" PRId64 ": "

/* A walk goes over the file twice: to check and count the points, and then to store them. */
typedef struct vxc_walk {
    vxc_text_lines lines;
    vxc_cloud *cloud;
    int64_t points;
    const char *columns; /* their names, with commas between; the first pass leaves the last word */
} vxc_walk;

typedef struct vxc_dialect {
    const char *suffix;                       /* of the files that are read so, whatever they start with */
    bool (*recognises)(vxc_text_lines lines); /* by the first lines */
    vxc_status (*walk)(vxc_walk *walk);
} vxc_dialect;

extern const vxc_dialect vxc_obj, vxc_off, vxc_ptx, vxc_colmap;

/* NULL for plain rows. */
const vxc_dialect *vxc_find_dialect(const char *path, vxc_span text);
vxc_status vxc_read_dialect(const vxc_dialect *dialect, vxc_span text, vxc_cloud *cloud);

/* Moves to the next line that is not a comment. */
bool vxc_next_statement(vxc_text_lines *lines);

enum { VXC_MAX_NUMBERS = 12 };

typedef struct vxc_numbers {
    int64_t count; /* may be more than are kept */
    double values[VXC_MAX_NUMBERS];
    vxc_span word; /* the first that is not a number and ended them, or empty */
} vxc_numbers;

/* Those at the start of `words`, up to a # or the end. */
vxc_numbers vxc_leading_numbers(vxc_span words);

/* Fails unless `words`, a part of the current line, are all numbers. */
vxc_status vxc_walk_numbers(const vxc_walk *walk, vxc_span words, vxc_numbers *out);

/* Adds a point. Columns past `count` are NaN. */
void vxc_walk_point(vxc_walk *walk, const double *values, int count);

#endif
