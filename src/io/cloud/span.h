/* Pieces of a file's bytes: lines, words and the numbers that they spell. */
#ifndef VXC_IO_CLOUD_SPAN_H
#define VXC_IO_CLOUD_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct vxc_span {
    const char *data;
    size_t size;
} vxc_span;

static inline vxc_span vxc_span_of(const char *text) { return (vxc_span){text, strlen(text)}; }

/* What follows the first `count` bytes, which must be there. */
static inline vxc_span vxc_span_after(vxc_span span, size_t count) {
    return (vxc_span){span.data + count, span.size - count};
}

/* The start of a span, made printable for a message. */
typedef struct vxc_excerpt {
    char text[48];
} vxc_excerpt;
vxc_excerpt vxc_span_excerpt(vxc_span span);

/* Ignores case. */
bool vxc_span_is(vxc_span span, const char *word);

/* Whether the span is, in any case, one of the `words`, which have spaces between them. */
bool vxc_span_among(vxc_span span, const char *words);

static inline bool vxc_span_starts(vxc_span span, vxc_span start) {
    return span.size >= start.size && memcmp(span.data, start.data, start.size) == 0;
}

/* Drops white space from both ends. */
vxc_span vxc_span_trim(vxc_span span);

/* Each takes its result from the front of `rest`, and returns false if there is none. A line ends at LF, CRLF
 * or CR, which it does not include. White space, line ends included, separates words. */
bool vxc_next_line(vxc_span *rest, vxc_span *line);
bool vxc_next_word(vxc_span *rest, vxc_span *word);

/* Empty if there is none. */
static inline vxc_span vxc_take_word(vxc_span *rest) {
    vxc_span word;
    vxc_next_word(rest, &word);
    return word;
}

/* Whether the whole span is a decimal number, with a point, or a spelling of NaN or infinity. Rounds
 * correctly. The thread must be in the "C" locale, as it is inside vxc_cloud_read(). */
bool vxc_parse_number(vxc_span span, double *value);

/* Whether the whole span is the digits of a number up to INT64_MAX. */
bool vxc_parse_count(vxc_span span, uint64_t *count);

#endif
