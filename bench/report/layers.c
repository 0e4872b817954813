/* The table of --layers. */
#include <inttypes.h>
#include <stdlib.h>

#include "bench/measure/check.h"
#include "bench/measure/floors.h"
#include "bench/report/report.h"

piece_label piece_name(const piece *p) {
    char levels[24];
    if (p->from == p->to)
        snprintf(levels, sizeof levels, "L%d", p->to);
    else
        snprintf(levels, sizeof levels, "L%d>%d", p->from, p->to);
    piece_label name;
    if (p->kind == PIECE_SET)
        snprintf(name.text, sizeof name.text, "set %s", levels);
    else
        snprintf(name.text, sizeof name.text, "%s %s k%d%s%s%s", p->kind == PIECE_MAP ? "map" : "conv",
                 levels, p->kernel, p->epilogue & WITH_SCALE ? " bn" : "",
                 p->epilogue & WITH_RESIDUAL ? " add" : "", p->epilogue & WITH_RELU ? " relu" : "");
    return name;
}

typedef struct table_row {
    piece_label name;
    tsv_line line;
} table_row;

static int by_falling_gap(const void *a, const void *b) {
    double x = ((const table_row *)a)->line.gap, y = ((const table_row *)b)->line.gap;
    return (x < y) - (x > y);
}

/* The floors are a GPU's. On the CPU they count as 0, so that a gap is the whole time. */
static tsv_line line_of(const bench_report *report, tsv_line line, const piece_result *result) {
    const piece *p = result->piece;
    line.measure = "piece";
    line.kernel = p->kernel;
    line.pairs = result->pairs;
    line.time = result->time;
    line.channels = (channel_pair){p->in_channels, p->out_channels};
    line.path = p->kind == PIECE_LAYER ? path_name(result->path) : NULL;
    line.error = result->error;
    line.rows = result->window.out->count;
    line.count = p->count;
    if (report->device->is_gpu)
        line.floor = p->kind == PIECE_LAYER ? layer_floor(report->options, line.format, result->path,
                                                          result->window, line.pairs, line.channels)
                                            : geometry_floor(report->options, result->window, line.pairs);
    line.gap = p->count * (line.time.microseconds - line.floor);
    return line;
}

static void print_count(int width, int64_t count) {
    if (count)
        printf(" %*" PRId64, width, count);
    else
        printf(" %*s", width, "-");
}

static void print_line(bench_report *report, const char *name, tsv_line line) {
    printf("%-24s", name);
    print_count(4, line.channels.in);
    print_count(4, line.channels.out);
    print_count(8, line.rows);
    print_count(9, line.pairs);
    print_count(5, line.count);
    printf("  %-8s %10.1f", line.path ? line.path : "-", line.time.microseconds);
    report_floor(line.floor, line.time);
    printf(" %10.1f\n", line.gap);
    line.piece = name;
    report_line(report, &line);
}

static void add_to_total(tsv_line *total, const tsv_line *line) {
    total->measure = "total";
    total->time.timer = line->time.timer;
    total->time.microseconds += (double)line->count * line->time.microseconds;
    total->floor += (double)line->count * line->floor;
    total->count += line->count;
    total->gap += line->gap;
}

void report_layers(bench_report *report, const bench_scene *scene, const number_format *format,
                   const piece_result *results, int count) {
    enum { ALL = PIECE_LAYER + 1 };
    static const char *const total_names[] = {
        [PIECE_SET] = "all sets", [PIECE_MAP] = "all maps", [PIECE_LAYER] = "all layers", [ALL] = "all"};
    const tsv_line shared = {.spec = scene->spec, .voxels = scene->count, .format = format};
    tsv_line totals[] = {shared, shared, shared, shared};
    table_row rows[MAX_PIECES];
    for (int i = 0; i < count; i++) {
        rows[i] = (table_row){piece_name(results[i].piece), line_of(report, shared, &results[i])};
        add_to_total(&totals[results[i].piece->kind], &rows[i].line);
        add_to_total(&totals[ALL], &rows[i].line);
    }
    qsort(rows, (size_t)count, sizeof *rows, by_falling_gap);

    report_scene(scene->spec, scene->count);
    printf("; MinkUNet34C in %s, largest gap first\n", format->name);
    printf("%-24s %4s %4s %8s %9s %5s  %-8s %10s %9s %6s %10s\n", "piece", "in", "out", "rows", "pairs",
           "count", "path", "us", "floor us", "ratio", "gap us");
    for (int i = 0; i < count; i++) print_line(report, rows[i].name.text, rows[i].line);
    for (int i = 0; i <= ALL; i++) print_line(report, total_names[i], totals[i]);
}
