#include "bench/report/tsv.h"

#include <inttypes.h>

void tsv_write_header(FILE *file) {
    fputs("device\tscene\tvoxel_size\tbatch\tkernel\tvoxels\tpairs\tmeasure\ttimer\tus\t"
          "dtype\tc_in\tc_out\tpath\terror\tfloor_us\tratio\tworkspace_bytes\tpiece\trows\tcount\tgap_us\t"
          "axes\n",
          file);
}

static void put_text(FILE *file, const char *text) { fprintf(file, "\t%s", text ? text : ""); }

static void put_count(FILE *file, int64_t count) {
    fputc('\t', file);
    if (count) fprintf(file, "%" PRId64, count);
}

static void put_number(FILE *file, double number) {
    fputc('\t', file);
    if (number != 0) fprintf(file, "%.6g", number);
}

void tsv_write(FILE *file, const char *device, const tsv_line *line) {
    static const char *const timers[] = {
        [TIMER_GRAPH] = "graph", [TIMER_EVENTS] = "events", [TIMER_WALL] = "wall"};
    fputs(device, file);
    put_text(file, spec_name(line->spec));
    put_number(file, line->spec->voxel_size);
    put_count(file, line->spec->batch);
    put_count(file, line->kernel);
    put_count(file, line->voxels);
    put_count(file, line->pairs);
    put_text(file, line->measure);
    put_text(file, timers[line->time.timer]);
    put_number(file, line->time.microseconds);
    put_text(file, line->format ? line->format->name : NULL);
    put_count(file, line->channels.in);
    put_count(file, line->channels.out);
    put_text(file, line->path);
    put_number(file, line->error);
    put_number(file, line->floor);
    put_number(file, line->floor > 0 ? line->time.microseconds / line->floor : 0);
    put_count(file, line->workspace_bytes);
    put_text(file, line->piece);
    put_count(file, line->rows);
    put_count(file, line->count);
    put_number(file, line->gap);
    put_count(file, line->axes);
    fputc('\n', file);
    fflush(file);
}
