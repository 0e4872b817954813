/* Reads a text cloud (XYZ, PTS, CSV): decodes it, and checks and stores each row by its layout. */
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdlib.h>

#include "io/cloud/text/dialect.h"
#include "io/cloud/text/text_layout.h"

typedef struct reader {
    vxc_text_layout layout;
    vxc_cloud *cloud;
    vxc_text_lines lines;
    vxc_text_row row;
    int64_t points;
    int needed;         /* cells, up to the last that is stored */
    int64_t count_line; /* of the current PTS block; 0 if there is none */
    uint64_t count;
    int64_t block_start;
} reader;

typedef enum line_kind { LINE_SKIPPED, LINE_COUNT, LINE_POINT } line_kind;

static bool repeats_header(const reader *r) {
    const vxc_span header = r->layout.header.line, line = r->lines.line;
    return r->layout.header.number && line.size == header.size &&
           memcmp(line.data, header.data, line.size) == 0;
}

static line_kind classify(reader *r, uint64_t *count) {
    if (r->lines.comment || repeats_header(r)) return LINE_SKIPPED;
    vxc_text_split(r->lines.line, r->layout.separator, &r->row);
    if (vxc_text_is_count(&r->row, count)) return LINE_COUNT;
    if (r->row.filled == 0) return LINE_SKIPPED;
    return r->layout.first_line && r->lines.number >= r->layout.first_line ? LINE_POINT : LINE_SKIPPED;
}

static vxc_status check_shape(const reader *r) {
    const vxc_text_layout *layout = &r->layout;
    const vxc_text_row *row = &r->row;
    VXC_WELL_FORMED(!row->open_quote,
                    VXC_AT_LINE
                    "\"%s\" opens a quote and does not close it; close it, and keep the row on one line",
                    r->lines.number, vxc_span_excerpt(r->lines.line).text);
    /* Between spaces, a description at the end of a row may have any number of words. */
    const bool open_ended = layout->separator == ' ' && layout->profiles[layout->width - 1].words > 0 &&
                            layout->targets[layout->width - 1] < 0;
    VXC_WELL_FORMED(row->count >= r->needed && (row->filled <= layout->width || open_ended),
                    VXC_AT_LINE "\"%s\" has %d columns, but other rows have %d; %s", r->lines.number,
                    vxc_span_excerpt(r->lines.line).text, row->filled, layout->width,
                    row->count < r->needed && r->lines.rest.size == 0
                        ? "the file may be cut short, so copy it again or delete the line"
                        : "correct the line, or put # before it");
    return VXC_OK;
}

static vxc_status refuse_cell(const reader *r, int column, const char *why) {
    return VXC_FAIL(VXC_ERR_FORMAT, "line %" PRId64 ", column %d: \"%s\" %s", r->lines.number, column + 1,
                    vxc_span_excerpt(r->row.cells[column]).text, why);
}

static vxc_status settle_mark(const reader *r, int column, vxc_text_number *number) {
    const vxc_text_layout *layout = &r->layout;
    if (!number->mark || (number->mark == layout->mark && (layout->mark_line || layout->mark == '.')))
        return VXC_OK;
    if (number->doubtful && layout->mark_line && layout->grouped) {
        number->value = round(number->value * 1000);
        return VXC_OK;
    }
    if (number->doubtful)
        return refuse_cell(
            r, column,
            "is ambiguous, since its mark may part thousands or decimals; save the numbers with "
            "a decimal point and no thousands separators");
    return refuse_cell(r, column, "has another decimal mark than other numbers; use the same throughout");
}

/* A last line with no ending is whole, unless it stops before the decimals that its column always has. */
static bool is_cut_short(const reader *r, int column, vxc_cell_kind kind, const vxc_text_number *number) {
    const vxc_span line = r->lines.line, cell = r->row.cells[column], text = r->layout.text;
    if (line.data + line.size != text.data + text.size || cell.data + cell.size != line.data + line.size)
        return false;
    const vxc_text_profile *profile = &r->layout.profiles[column];
    if (kind == VXC_CELL_EMPTY) return profile->numbers >= r->layout.rows - 1 && profile->numbers > 0;
    return isfinite(number->value) && profile->padded && profile->numbers > 3 &&
           number->decimals < profile->decimals;
}

static vxc_status store_cell(const reader *r, int column) {
    const int target = r->layout.targets[column];
    const int *axes = r->cloud->fields;
    vxc_text_number number;
    const vxc_cell_kind kind = vxc_text_parse(r->row.cells[column], &number);
    if (kind == VXC_CELL_WORD || kind == VXC_CELL_DAMAGED)
        return refuse_cell(r, column, "is not a number; correct it, or put # before the line");
    if (r->lines.rest.size == 0 && is_cut_short(r, column, kind, &number))
        return refuse_cell(
            r, column,
            "is shorter than the values above it, so the file looks cut short; copy it again, or "
            "end the line if it is whole");
    if (kind == VXC_CELL_EMPTY && (target == axes[0] || target == axes[1] || target == axes[2]))
        return refuse_cell(r, column,
                           "is an empty coordinate; fill it in, write nan, or put # before the line");
    VXC_TRY(settle_mark(r, column, &number));
    vxc_cloud_store(r->cloud, r->points, target, number.value);
    return VXC_OK;
}

/* Where the rows start with a name, a spreadsheet's row of totals has the shape of a point. */
static bool is_total(const reader *r) {
    vxc_span label = r->row.cells[0];
    vxc_text_take(&label, "grand ");
    if (label.size > 0 && label.data[label.size - 1] == ':') label.size--;
    return r->points == r->cloud->points - 1 && r->layout.targets[0] < 0 &&
           vxc_span_among(label, "total totals sum average mean summe gesamt");
}

static vxc_status store_row(reader *r) {
    VXC_TRY(check_shape(r));
    if (is_total(r))
        return refuse_cell(r, 0, "looks like a row of totals; delete the line, or rename the point");
    for (int i = 0; i < r->needed; i++)
        if (r->layout.targets[i] >= 0) VXC_TRY(store_cell(r, i));
    r->points++;
    return VXC_OK;
}

static vxc_status end_block(const reader *r) {
    const uint64_t rows = (uint64_t)(r->points - r->block_start);
    VXC_WELL_FORMED(!r->count_line || rows == r->count,
                    VXC_AT_LINE "the count is %" PRIu64 ", but %" PRIu64
                                " rows follow; %scorrect or delete the line",
                    r->count_line, r->count, rows,
                    rows < r->count ? "the file may be cut short, so copy it again, or " : "");
    return VXC_OK;
}

/* Where the rows start with a name, "#7,1,2,3" may be the point called #7. */
static vxc_status check_comment(reader *r) {
    const vxc_text_layout *layout = &r->layout;
    if (!layout->rows || layout->targets[0] >= 0 || layout->profiles[0].words == 0) return VXC_OK;
    if (r->lines.line.data[-1] != '#' || vxc_text_run(r->lines.line, " \t") > 0) return VXC_OK;
    vxc_text_split(r->lines.line, layout->separator, &r->row);
    if (r->row.count < r->needed) return VXC_OK;
    vxc_text_number number;
    for (int i = 0; i < r->needed; i++)
        if (layout->targets[i] >= 0 && vxc_text_parse(r->row.cells[i], &number) == VXC_CELL_WORD)
            return VXC_OK;
    return refuse_cell(r, 0,
                       "follows a #, which may start a name or a comment; quote the name, or put a space "
                       "after the # of a comment");
}

static vxc_status read_rows(reader *r) {
    for (r->lines = (vxc_text_lines){.rest = r->layout.text}; vxc_text_next_line(&r->lines);) {
        uint64_t count = 0;
        const line_kind kind = classify(r, &count);
        if (r->lines.comment) VXC_TRY(check_comment(r));
        if (kind == LINE_POINT) VXC_TRY(store_row(r));
        if (kind != LINE_COUNT) continue;
        /* In a file that starts with no count, a lone number is a short row. */
        if (!r->count_line && r->points > 0) VXC_TRY(check_shape(r));
        VXC_TRY(end_block(r));
        r->count_line = r->lines.number;
        r->count = count;
        r->block_start = r->points;
    }
    return end_block(r);
}

/* Checks the shapes too, so that the memory asked for is in proportion to the file. */
static vxc_status count_points(reader *r, uint64_t *points) {
    uint64_t count = 0;
    for (r->lines = (vxc_text_lines){.rest = r->layout.text}; vxc_text_next_line(&r->lines);) {
        if (classify(r, &count) != LINE_POINT) continue;
        VXC_TRY(check_shape(r));
        VXC_ENSURE(++*points <= (uint64_t)r->cloud->max_points, VXC_ERR_RANGE,
                   VXC_AT_LINE "it has %" PRIu64 " points so far, but max_points is %" PRId64,
                   r->lines.number, *points, r->cloud->max_points);
    }
    return VXC_OK;
}

static vxc_status measure(vxc_span text, const vxc_cloud_file *file, reader *r, uint64_t *points) {
    VXC_TRY(vxc_text_survey(text, r->cloud->max_points, &r->layout));
    VXC_TRY(vxc_text_declare_columns(&r->layout, file->options.columns, r->cloud));
    for (int i = 0; i < r->layout.width; i++)
        if (r->layout.targets[i] >= 0) r->needed = i + 1;
    return count_points(r, points);
}

/* Whether the whole file has the fault that measure() found in its head. Later rows can change the layout
 * until the sample is full, and clear the columns of suspicion until a decimal mark is seen. The head's last
 * line would be taken for the file's. */
static bool is_certain(const reader *r) {
    if (r->layout.rows < VXC_TEXT_SAMPLE_LINES) return false;
    return r->lines.number ? r->lines.rest.size > 0 : r->layout.mark != 0;
}

/* Text does not state its count, so the head's rows are counted, and foretell where the limit falls, with a
 * quarter to spare. Comments or long rows at the start would put that too far, so rows to come are taken to
 * be short. */
static vxc_status screen(vxc_span head, const vxc_cloud_file *file, reader *r) {
    enum { SHORT_ROW_BYTES = 64 };
    VXC_TRY(vxc_text_check_width(head));
    const int64_t limit = r->cloud->max_points;
    if (file->bytes.size + file->unread <= (size_t)limit) return VXC_OK;
    uint64_t points = 0;
    const vxc_status status = measure(vxc_text_whole_lines(head), file, r, &points);
    if (status != VXC_OK && is_certain(r)) return status;
    const uint64_t short_rows = file->bytes.size / SHORT_ROW_BYTES;
    const int64_t rows = vxc_max(1, (int64_t)(points > short_rows ? points : short_rows));
    r->cloud->head_growth = (size_t)vxc_max(2, 1 + (limit + limit / 4) / rows);
    return VXC_OK;
}

static vxc_status read_text(vxc_span text, const vxc_cloud_file *file, reader *r) {
    const char *nul = memchr(text.data, '\0', text.size);
    VXC_WELL_FORMED(!nul,
                    "byte %td is NUL, so it is binary, or UTF-16 with no byte-order mark; save it as UTF-8",
                    nul - text.data);
    const vxc_dialect *dialect = vxc_find_dialect(file->path, text);
    if (dialect) return file->unread ? VXC_OK : vxc_read_dialect(dialect, text, r->cloud);
    if (file->unread) return screen(text, file, r);
    uint64_t points = 0;
    VXC_TRY(measure(text, file, r, &points));
    VXC_TRY(vxc_cloud_allocate(r->cloud, points));
    VXC_TRY(read_rows(r));
    if (r->cloud->custom && r->count_line && vxc_path_ends_with(file->path, ".pts"))
        r->cloud->custom = VXC_CUSTOM_PTS;
    return VXC_OK;
}

/* Replaces UTF-16 `text` by its UTF-8, which is in `*buffer`. A file's head may end inside a character. */
static vxc_status decode(vxc_span *text, bool whole, char **buffer) {
    size_t in_left = text->size, capacity = text->size / 2 * 3, out_left = capacity;
    char *in = (char *)text->data, *out = *buffer = malloc(capacity);
    VXC_REQUIRE_HOST_MEMORY(out);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    VXC_ENSURE((intptr_t)converter != -1, VXC_ERR_UNSUPPORTED,
               "this system cannot decode UTF-16; save it as UTF-8");
    const int error = iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1 ? errno : 0;
    (void)iconv_close(converter);
    VXC_WELL_FORMED(!error || (error == EINVAL && !whole),
                    "its UTF-16 is %s at byte %zu; copy it again, or save it as UTF-8",
                    error == EINVAL ? "cut short" : "invalid", text->size - in_left);
    *text = (vxc_span){*buffer, capacity - out_left};
    return VXC_OK;
}

vxc_status vxc_read_text(const vxc_cloud_file *file, vxc_cloud *cloud) {
    reader *r = calloc(1, sizeof *r);
    VXC_REQUIRE_HOST_MEMORY(r);
    r->cloud = cloud;
    vxc_span text = file->bytes, start = text;
    char *decoded = NULL;
    vxc_status status = VXC_OK;
    if (vxc_text_take(&start, "\xFF\xFE") || vxc_text_take(&start, "\xFE\xFF"))
        status = decode(&text, !file->unread, &decoded);
    if (status == VXC_OK) status = read_text(text, file, r);
    free(decoded);
    free(r);
    return status;
}
