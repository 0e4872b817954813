#include "io/cloud/span.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }

vxc_excerpt vxc_span_excerpt(vxc_span span) {
    vxc_excerpt excerpt = {""};
    for (size_t i = 0; i < span.size && i < sizeof excerpt.text - 1; i++)
        excerpt.text[i] = span.data[i] >= ' ' && span.data[i] <= '~' ? span.data[i] : '?';
    return excerpt;
}

bool vxc_span_is(vxc_span span, const char *word) {
    return span.size == strlen(word) && (span.size == 0 || strncasecmp(span.data, word, span.size) == 0);
}

bool vxc_span_among(vxc_span span, const char *words) {
    for (vxc_span rest = vxc_span_of(words), word; vxc_next_word(&rest, &word);)
        if (word.size == span.size && strncasecmp(word.data, span.data, span.size) == 0) return true;
    return false;
}

vxc_span vxc_span_trim(vxc_span span) {
    while (span.size > 0 && is_space(span.data[0])) span = vxc_span_after(span, 1);
    while (span.size > 0 && is_space(span.data[span.size - 1])) span.size--;
    return span;
}

bool vxc_next_line(vxc_span *rest, vxc_span *line) {
    size_t end = 0;
    while (end < rest->size && rest->data[end] != '\n' && rest->data[end] != '\r') end++;
    *line = (vxc_span){rest->data, end};
    if (rest->size == 0) return false;
    if (end + 1 < rest->size && rest->data[end] == '\r' && rest->data[end + 1] == '\n') end++;
    *rest = vxc_span_after(*rest, end < rest->size ? end + 1 : end);
    return true;
}

bool vxc_next_word(vxc_span *rest, vxc_span *word) {
    size_t start = 0;
    while (start < rest->size && is_space(rest->data[start])) start++;
    size_t end = start;
    while (end < rest->size && !is_space(rest->data[end])) end++;
    *word = (vxc_span){rest->data + start, end - start};
    *rest = vxc_span_after(*rest, end);
    return end > start;
}

/* With at most 15 digits and no exponent, both sides of the division are exact, so it rounds correctly. */
static bool parse_short_decimal(vxc_span span, double *value) {
    int64_t digits = 0, divisor = 1;
    int count = 0;
    bool fraction = false;
    for (size_t i = 0; i < span.size; i++) {
        if (span.data[i] == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!is_digit(span.data[i]) || ++count > 15) return false;
        digits = digits * 10 + (span.data[i] - '0');
        if (fraction) divisor *= 10;
    }
    *value = (double)digits / (double)divisor;
    return count > 0;
}

static bool parse_magnitude(vxc_span span, double *value) {
    if (parse_short_decimal(span, value)) return true;
    char copy[512]; /* holds the "%f" of any double */
    if (span.size == 0 || span.size >= sizeof copy) return false;
    memcpy(copy, span.data, span.size);
    copy[span.size] = '\0';
    if (strncmp(copy, "1.#", 3) == 0) { /* Microsoft's 1.#INF, 1.#IND and 1.#QNAN */
        *value = strncmp(copy + 3, "INF", 3) == 0 ? INFINITY : NAN;
        return true;
    }
    if (is_space(copy[0]) || copy[0] == '-' || copy[0] == '+' || strpbrk(copy, "xX")) return false;
    char *end = NULL;
    *value = strtod(copy, &end);
    return end == copy + span.size;
}

bool vxc_parse_number(vxc_span span, double *value) {
    if (span.size == 0) return false;
    bool negative = span.data[0] == '-';
    if (!parse_magnitude(vxc_span_after(span, negative || span.data[0] == '+'), value)) return false;
    if (negative) *value = -*value;
    return true;
}

bool vxc_parse_count(vxc_span span, uint64_t *count) {
    *count = 0;
    for (size_t i = 0; i < span.size; i++) {
        uint64_t digit = (uint64_t)(span.data[i] - '0');
        if (!is_digit(span.data[i]) || *count > (INT64_MAX - digit) / 10) return false;
        *count = *count * 10 + digit;
    }
    return span.size > 0;
}
