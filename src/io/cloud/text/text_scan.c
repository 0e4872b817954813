/* Cuts text into lines, and lines into cells. */
#include "io/cloud/text/text_scan.h"

/* Each join scans the whole row again. */
enum { MAX_JOINED = 100 };

size_t vxc_text_run(vxc_span span, const char *set) {
    size_t size = 0;
    while (size < span.size && strchr(set, span.data[size])) size++;
    return size;
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

static bool is_visible(char c) { return c > ' ' && c <= '~'; }

static inline vxc_span trim(vxc_span span) {
    if (span.size > 0 && is_visible(*span.data) && is_visible(span.data[span.size - 1])) return span;
    for (;;) {
        span = vxc_span_trim(span);
        if (span.size >= 2 && memcmp(span.data + span.size - 2, VXC_TEXT_NO_BREAK_SPACE, 2) == 0)
            span.size -= 2;
        else if (!vxc_text_take(&span, VXC_TEXT_NO_BREAK_SPACE))
            return span;
    }
}

/* DOS ends a file with Ctrl-Z, and reports break pages with a form feed. */
static bool has_content(vxc_span line) {
    return vxc_text_run(line, " \t,;|\"\f\x1A" VXC_TEXT_NO_BREAK_SPACE) < line.size;
}

static bool take_comment_mark(vxc_span *line) {
    vxc_span rest = vxc_span_trim(*line);
    if (vxc_text_take(&rest, "#")) {
        /* A spreadsheet's error in the first cell starts a row, and not a comment. */
        static const char *const errors[] = {"n/a", "div/0!", "value!", "ref!", "num!", "name?", "null!"};
        for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
            if (vxc_text_take(&rest, errors[i])) return false;
    } else if (!vxc_text_take(&rest, "//") && !vxc_text_take(&rest, "%")) {
        return false;
    }
    *line = vxc_span_after(*line, (size_t)(rest.data - line->data));
    return true;
}

/* `c` follows an opening quote. Returns the closing one, or `end`. */
static const char *closing_quote(const char *c, const char *end) {
    for (; c < end; c++) {
        if (*c != '"') continue;
        if (c + 1 == end || c[1] != '"') break;
        c++;
    }
    return c;
}

/* The text after a quote that starts a cell and that the line does not close, or NULL. */
static const char *unclosed_cell(vxc_span line) {
    const char *end = line.data + line.size;
    for (const char *c = line.data; c < end && (c = memchr(c, '"', (size_t)(end - c))); c++) {
        if (c > line.data && !strchr(",;|\t", c[-1])) continue;
        const char *inside = c + 1;
        c = closing_quote(inside, end);
        if (c == end) return inside;
    }
    return NULL;
}

/* Extends the line over a quoted cell that has line breaks. Two stray quotes would enclose rows in the same
 * way, so a cell that seems to hold columns of numbers is left open. */
static bool join_quoted_lines(vxc_text_lines *lines) {
    const char *inside = unclosed_cell(lines->line), *end = lines->rest.data + lines->rest.size;
    if (!inside) return false;
    const char *closing = closing_quote(inside, end);
    if (end - closing > 1 && !strchr(",;|\t\r\n", closing[1])) return false;
    int numbers = 0;
    for (const char *c = lines->rest.data; c < closing && numbers < 3; c++)
        numbers += vxc_text_is_digit(*c) && strchr(VXC_TEXT_SEPARATORS "\r\n-", c[-1]);
    if (numbers >= 3) return false;
    lines->unfinished = closing == end;
    if (lines->unfinished) return false;
    for (vxc_span part; lines->rest.data <= closing && vxc_next_line(&lines->rest, &part); lines->joined++)
        lines->line.size = (size_t)(part.data + part.size - lines->line.data);
    return true;
}

bool vxc_text_next_line(vxc_text_lines *lines) {
    while (vxc_next_line(&lines->rest, &lines->line)) {
        lines->number += 1 + lines->joined;
        lines->joined = 0;
        lines->unfinished = false;
        /* Joined files have a byte-order mark at each seam. */
        while (vxc_text_take(&lines->line, "\xEF\xBB\xBF")) continue;
        if (!has_content(lines->line)) continue;
        lines->comment = take_comment_mark(&lines->line);
        while (!lines->comment && lines->joined < MAX_JOINED && join_quoted_lines(lines)) continue;
        return true;
    }
    return false;
}

vxc_span vxc_text_whole_lines(vxc_span head) {
    while (head.size > 0 && !strchr("\r\n", head.data[head.size - 1])) head.size--;
    if (!memchr(head.data, '"', head.size)) return head;
    for (vxc_text_lines lines = {.rest = head}; vxc_text_next_line(&lines);)
        if (lines.unfinished) return (vxc_span){head.data, (size_t)(lines.line.data - head.data)};
    return head;
}

static vxc_span unquote(vxc_span cell) {
    if (cell.size < 2 || (*cell.data != '"' && *cell.data != '\'')) return cell;
    return cell.data[cell.size - 1] == *cell.data ? trim((vxc_span){cell.data + 1, cell.size - 2}) : cell;
}

static bool starts_remark(const char *c, const char *end) {
    return *c == '#' && (c + 1 == end || is_blank(c[1]));
}

void vxc_text_split(vxc_span line, char separator, vxc_text_row *row) {
    const char *c = line.data, *end = c + line.size;
    const bool blanks = separator == ' ';
    const char other = blanks ? '\t' : separator;
    row->count = row->filled = 0;
    row->open_quote = false;
    for (;; c++) {
        while (c < end && is_blank(*c) && (blanks || *c != separator)) c++;
        if (blanks && (c == end || starts_remark(c, end))) return;
        const char *begin = c;
        if (c < end && *c == '"') {
            c = closing_quote(c + 1, end);
            row->open_quote = c == end;
        }
        while (c < end && *c != separator && *c != other) c++;
        vxc_span cell = unquote(trim((vxc_span){begin, (size_t)(c - begin)}));
        if (row->count <= VXC_TEXT_MAX_COLUMNS) row->count++;
        if (cell.size > 0) row->filled = row->count;
        row->cells[row->count - 1] = cell;
        if (c == end) return;
    }
}
