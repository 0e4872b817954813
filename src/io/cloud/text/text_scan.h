/* The pieces of a text cloud: lines, cells and numbers. */
#ifndef VXC_IO_CLOUD_TEXT_TEXT_SCAN_H
#define VXC_IO_CLOUD_TEXT_TEXT_SCAN_H

#include <ctype.h>

#include "io/cloud/cloud.h"

#define VXC_TEXT_SEPARATORS ";|\t ," /* if two fit a file equally, the earlier wins */
#define VXC_TEXT_DIGITS "0123456789"
#define VXC_TEXT_NO_BREAK_SPACE "\xC2\xA0"

enum { VXC_TEXT_MAX_COLUMNS = 256 };

static inline bool vxc_text_is_digit(char c) { return c >= '0' && c <= '9'; }

/* How many bytes at the span's start are in `set`. */
size_t vxc_text_run(vxc_span span, const char *set);

/* Drops `prefix` from the span's start if it is there, in any case. */
static inline bool vxc_text_take(vxc_span *span, const char *prefix) {
    size_t size = 0;
    for (; prefix[size]; size++)
        if (size == span->size || tolower((unsigned char)span->data[size]) != (unsigned char)prefix[size])
            return false;
    *span = vxc_span_after(*span, size);
    return true;
}

typedef struct vxc_text_lines {
    vxc_span rest;
    int64_t number; /* of the current line, from 1 */
    int64_t joined; /* the further lines that its quoted cells take up */
    vxc_span line;  /* without its ending, and without its mark if it is a comment */
    bool comment;
    bool unfinished; /* more text could close a quoted cell of the line, and so extend it */
} vxc_text_lines;

/* Moves to the next line that has more than blanks, separators and quotes. */
bool vxc_text_next_line(vxc_text_lines *lines);

/* Cuts the head of a file after the last line that the rest of the file cannot change. */
vxc_span vxc_text_whole_lines(vxc_span head);

typedef struct vxc_text_row {
    int count;  /* VXC_TEXT_MAX_COLUMNS + 1 for any more than the limit */
    int filled; /* the count without the empty cells at the end */
    bool open_quote;
    vxc_span cells[VXC_TEXT_MAX_COLUMNS + 1]; /* without padding and quotes */
} vxc_text_row;

/* A space as the `separator` stands for any run of blanks. */
void vxc_text_split(vxc_span line, char separator, vxc_text_row *row);

typedef enum vxc_cell_kind {
    VXC_CELL_EMPTY,
    VXC_CELL_NUMBER,
    VXC_CELL_DAMAGED, /* a number with a unit or in brackets, or one that no double holds */
    VXC_CELL_WORD
} vxc_cell_kind;

typedef struct vxc_text_number {
    double value;
    char mark;     /* the decimal mark that the spelling implies: '.', ',' or 0 */
    bool grouped;  /* it has thousands separators */
    bool doubtful; /* as in 1,234 the mark may be a thousands separator; `value` takes it for decimal */
    int decimals;
} vxc_text_number;

/* NaN, infinity and the spellings of a missing value, such as NA, are numbers. */
vxc_cell_kind vxc_text_parse(vxc_span cell, vxc_text_number *number);

#endif
