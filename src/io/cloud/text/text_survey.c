/* Finds a text cloud's separator, header, first row and decimal mark, and profiles its columns. */
#include <math.h>

#include "io/cloud/text/text_layout.h"

typedef struct census {
    int numbers; /* damaged ones included */
    int words;
    int longest_run; /* of numbers with no word between them */
    bool starts_with_number;
    bool miscut; /* a cell before the third number is itself a list of numbers */
} census;

static bool is_number_list(vxc_span cell) {
    return vxc_text_run(cell, VXC_TEXT_DIGITS "+-.eE") < cell.size &&
           vxc_text_run(cell, VXC_TEXT_DIGITS "+-.eE" VXC_TEXT_SEPARATORS) == cell.size;
}

static census take_census(vxc_span line, char separator, vxc_text_row *row) {
    census found = {0};
    vxc_text_split(line, separator, row);
    for (int i = 0, run = 0; i < row->filled; i++) {
        vxc_text_number number;
        vxc_cell_kind kind = vxc_text_parse(row->cells[i], &number);
        if (kind == VXC_CELL_WORD) {
            found.words++;
            found.miscut |= found.numbers < 3 && is_number_list(row->cells[i]);
            run = 0;
        } else if (kind != VXC_CELL_EMPTY) {
            found.numbers++;
            found.starts_with_number |= found.words == 0;
            if (++run > found.longest_run) found.longest_run = run;
        }
    }
    return found;
}

static bool holds_point(census found) { return found.numbers >= 3 && !found.miscut; }

/* The commonest rows under one separator. */
typedef struct shape {
    char separator;
    int rows, cells;
    int64_t line; /* the first of them, whose words and filled cells follow */
    int words, filled;
} shape;

static shape commonest_shape(vxc_span text, char separator) {
    shape shapes[VXC_TEXT_MAX_COLUMNS + 2] = {{.separator = separator}}, *best = shapes;
    vxc_text_lines lines = {.rest = text};
    vxc_text_row row;
    for (int seen = 0; seen < VXC_TEXT_SAMPLE_LINES && vxc_text_next_line(&lines);) {
        if (lines.comment) continue;
        seen++;
        census found = take_census(lines.line, separator, &row);
        if (!holds_point(found)) continue;
        shape *same = &shapes[row.count];
        if (!same->rows) *same = (shape){separator, 0, row.count, lines.number, found.words, row.filled};
        if (++same->rows > best->rows) best = same;
    }
    return *best;
}

/* Excel's "sep=;", or 0. */
static char declared_separator(vxc_span line) {
    vxc_text_take(&line, "\"");
    return vxc_text_take(&line, "sep=") && line.size > 0 ? *line.data : 0;
}

static shape choose_shape(vxc_span text) {
    vxc_text_lines lines = {.rest = text};
    char declared = vxc_text_next_line(&lines) ? declared_separator(lines.line) : 0;
    if (declared) return commonest_shape(text, declared);
    shape best = {.separator = ','};
    for (const char *separator = VXC_TEXT_SEPARATORS; *separator; separator++) {
        shape candidate = commonest_shape(text, *separator);
        if (candidate.rows > best.rows) best = candidate;
    }
    return best;
}

typedef enum line_role { LINE_COUNT, LINE_PROSE, LINE_MAYBE_DATA, LINE_DATA } line_role;

/* Leans to data, since a title taken for a row gets a message and a row taken for a title would be lost. */
static line_role judge_line(vxc_span line, const shape *usual) {
    vxc_text_row row;
    uint64_t count;
    bool run = false;
    for (const char *separator = VXC_TEXT_SEPARATORS; *separator; separator++) {
        census other = take_census(line, *separator, &row);
        if (other.longest_run >= 2 && other.words == 0) return LINE_DATA;
        run |= other.longest_run >= 3;
    }
    census found = take_census(line, usual->separator, &row);
    if (vxc_text_is_count(&row, &count)) return LINE_COUNT;
    if (run || (found.numbers >= 2 && found.words <= usual->words + 1)) return LINE_MAYBE_DATA;
    if (found.numbers == 0) return LINE_PROSE;
    bool aligned = row.filled == usual->filled && (usual->separator != ' ' || found.starts_with_number);
    return aligned || found.words == 0 ? LINE_MAYBE_DATA : LINE_PROSE;
}

static vxc_status refuse_pointless(const vxc_text_lines *at) {
    return VXC_FAIL(VXC_ERR_FORMAT,
                    "line %" PRId64
                    " is \"%s\", and no row has three numbers; a point needs x, y and z, with "
                    "one kind of separator: spaces, tabs, commas, semicolons or bars",
                    at->number, vxc_span_excerpt(at->line).text);
}

/* A line that names all three axes is the header, and what is above it is a title unless it is plainly data.
 * Failing that, a line just above the data that has a word for each column is the header, and so is a comment
 * that has one and is no sentence. */
static vxc_status read_preamble(vxc_text_layout *layout, const shape *usual) {
    vxc_text_lines lines = {.rest = layout->text}, prose = {0}, listing = {0}, first = {0},
                   *header = &layout->header;
    while (vxc_text_next_line(&lines)) {
        line_role role = lines.comment ? LINE_PROSE : judge_line(lines.line, usual);
        if (role == LINE_DATA || lines.number == usual->line) {
            if (!first.number) first = lines;
            break;
        }
        const bool outranked = lines.comment && header->number && !header->comment;
        if (!outranked && vxc_text_named_axes(lines.line) == 3) {
            *header = lines;
            if (!lines.comment) first.number = 0;
        } else if (role == LINE_MAYBE_DATA && !first.number) {
            first = lines;
        } else if (role == LINE_PROSE && !lines.comment && !declared_separator(lines.line)) {
            prose = lines;
        } else if (lines.comment && usual->rows && vxc_text_lists_names(lines.line, usual->filled)) {
            listing = lines;
        }
    }
    layout->first_line = first.number;
    layout->first_row = first.line;
    if (!usual->rows && first.number) return refuse_pointless(&first);
    if (!header->number && listing.number > prose.number) *header = listing;
    if (header->number || !prose.number) return VXC_OK;
    if (!usual->rows) return refuse_pointless(&prose);
    vxc_text_row row;
    const census found = take_census(prose.line, usual->separator, &row);
    if (vxc_text_named_axes(prose.line) == 2 || (row.filled == usual->filled && found.numbers == 0))
        *header = prose;
    return VXC_OK;
}

static void profile_number(vxc_text_profile *profile, vxc_span cell, const vxc_text_number *number,
                           bool last_line) {
    const double value = number->value;
    if (profile->numbers++ == 0) {
        profile->decimals = number->decimals;
        profile->last = NAN;
    }
    profile->fractions += number->decimals > 0 || value != floor(value);
    profile->minus_signs += *cell.data == '-';
    profile->three_digits += vxc_text_run(cell, VXC_TEXT_DIGITS) == 3;
    profile->steps_of_one += value == profile->last + 1;
    if (number->decimals != profile->decimals && !last_line) profile->decimals = -1;
    profile->padded |= number->decimals > 1 && cell.data[cell.size - 1] == '0';
    profile->last = value;
}

static void note_mark(vxc_text_layout *layout, const vxc_text_number *number, int64_t line) {
    layout->grouped |= number->grouped;
    if (!number->mark || layout->mark_line) return;
    if (!number->doubtful) layout->mark_line = line;
    if (!number->doubtful || layout->mark != ',') layout->mark = number->mark;
}

/* "4," is a damaged number. Taken for a word, it would make its column text, which is dropped. */
static bool has_stray_separator(vxc_span cell) {
    vxc_text_number number;
    cell = vxc_span_after(cell, vxc_text_run(cell, VXC_TEXT_SEPARATORS));
    while (cell.size > 0 && strchr(VXC_TEXT_SEPARATORS, cell.data[cell.size - 1])) cell.size--;
    return vxc_text_parse(cell, &number) == VXC_CELL_NUMBER;
}

static bool is_quantity(vxc_span cell) {
    cell = vxc_span_after(cell, vxc_text_run(cell, "+-"));
    const size_t digits = vxc_text_run(cell, VXC_TEXT_DIGITS);
    for (size_t i = digits; i < cell.size; i++)
        if (vxc_text_is_digit(cell.data[i])) return false;
    return digits > 0;
}

static void survey_row(vxc_text_layout *layout, const vxc_text_row *row, const vxc_text_lines *at) {
    const bool sampled = layout->rows < VXC_TEXT_SAMPLE_LINES;
    for (int i = 0; i < row->filled && i < VXC_TEXT_MAX_COLUMNS; i++) {
        vxc_text_number number;
        vxc_cell_kind kind = vxc_text_parse(row->cells[i], &number);
        if (kind == VXC_CELL_NUMBER) note_mark(layout, &number, at->number);
        if (!sampled) continue;
        layout->profiles[i].quantities += kind == VXC_CELL_WORD && is_quantity(row->cells[i]);
        if (kind == VXC_CELL_WORD && !has_stray_separator(row->cells[i]))
            layout->profiles[i].words++;
        else if (kind != VXC_CELL_EMPTY)
            profile_number(&layout->profiles[i], row->cells[i], &number, at->rest.size == 0);
    }
    layout->rows += sampled;
}

/* Goes past the sample only while a comma such as that of 1,234 is unexplained. */
static void survey_rows(vxc_text_layout *layout, const shape *usual, int64_t rows_left) {
    vxc_text_lines lines = {.rest = layout->text};
    vxc_text_row row;
    while (vxc_text_next_line(&lines)) {
        if (lines.comment || lines.number < layout->first_line) continue;
        const bool sampled = layout->rows < VXC_TEXT_SAMPLE_LINES;
        if (!sampled && (layout->mark_line || layout->mark == '.' || rows_left <= 0)) return;
        if (!holds_point(take_census(lines.line, layout->separator, &row))) continue;
        if (sampled && row.count == usual->cells && row.filled > layout->width) layout->width = row.filled;
        survey_row(layout, &row, &lines);
        rows_left -= !sampled;
    }
}

static vxc_status check_width(shape usual) {
    VXC_ENSURE(usual.cells <= VXC_TEXT_MAX_COLUMNS, VXC_ERR_UNSUPPORTED,
               "line %" PRId64 " has more than %d columns; write one point on each line", usual.line,
               VXC_TEXT_MAX_COLUMNS);
    return VXC_OK;
}

vxc_status vxc_text_check_width(vxc_span text) { return check_width(choose_shape(text)); }

vxc_status vxc_text_survey(vxc_span text, int64_t max_points, vxc_text_layout *layout) {
    const shape usual = choose_shape(text);
    VXC_TRY(check_width(usual));
    layout->text = text;
    layout->cells = usual.cells;
    layout->separator = usual.separator;
    VXC_TRY(read_preamble(layout, &usual));
    if (layout->first_line) survey_rows(layout, &usual, max_points);
    return VXC_OK;
}
