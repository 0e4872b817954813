/* What the start of a text cloud tells about the whole: its dialect, and the meaning of its columns. */
#ifndef VXC_IO_CLOUD_TEXT_TEXT_LAYOUT_H
#define VXC_IO_CLOUD_TEXT_TEXT_LAYOUT_H

#include "io/cloud/text/text_scan.h"

enum { VXC_TEXT_SAMPLE_LINES = 1000 };

/* What a column holds in the sampled rows. */
typedef struct vxc_text_profile {
    int numbers, words;
    int quantities;   /* words that are a whole number and a unit, such as 50% */
    int fractions;    /* numbers written with a decimal mark or not whole */
    int minus_signs;  /* numbers below zero */
    int three_digits; /* numbers with exactly three digits before their mark or end */
    int steps_of_one; /* numbers that are the one above plus 1 */
    int decimals;     /* of every number but the last line's, or -1 if they differ */
    bool padded;      /* some number ends in a needless 0 */
    double last;
} vxc_text_profile;

typedef struct vxc_text_layout {
    vxc_span text;
    char separator;
    int64_t first_line; /* of the first row of data; 0 if there is none */
    vxc_span first_row;
    vxc_text_lines header; /* its number is 0 if there is none */
    char mark;             /* the decimal mark, or 0 if no number has one */
    int64_t mark_line;     /* a line that shows the mark; 0 if it may as well be a thousands separator */
    bool grouped;          /* some number certainly has thousands separators */
    int rows;              /* in the sample */
    int cells;             /* of the commonest rows */
    int width;             /* the same, without the empty ones at the end */
    vxc_text_profile profiles[VXC_TEXT_MAX_COLUMNS];
    int targets[VXC_TEXT_MAX_COLUMNS]; /* the cloud's column for each of the file's, or -1 */
} vxc_text_layout;

static inline bool vxc_text_is_numeric(const vxc_text_profile *profile) {
    return profile->numbers > 0 && profile->numbers >= profile->words;
}

/* Whether the row is a lone whole number, as starts each block of a PTS file. */
static inline bool vxc_text_is_count(const vxc_text_row *row, uint64_t *count) {
    return row->filled == 1 && vxc_parse_count(row->cells[0], count);
}

/* Fails if the commonest rows have too many columns. The text may be the start of a file. */
vxc_status vxc_text_check_width(vxc_span text);

/* Fills a zeroed layout, except for its targets. Past its sample it looks at no more than `max_points` rows.
 */
vxc_status vxc_text_survey(vxc_span text, int64_t max_points, vxc_text_layout *layout);

/* How many of the three axes the line names, under the separator that finds most. */
int vxc_text_named_axes(vxc_span line);

/* Whether a comment is a list of `count` names, rather than a sentence or a row that is commented out. */
bool vxc_text_lists_names(vxc_span comment, int count);

/* Declares the cloud's columns by `names`, the columns option, or else by the header or by custom. Sets the
 * layout's targets, and widens it to the last column that has a name. */
vxc_status vxc_text_declare_columns(vxc_text_layout *layout, const char *names, vxc_cloud *cloud);

#endif
