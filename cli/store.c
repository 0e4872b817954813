#include "store.h"

#include <stdlib.h>
#include <string.h>

#include "tiling.h"

vxc_status store_open(const char *output, int most_files, int64_t width, int64_t batches, int64_t tile_points,
                      store *out) {
    enum { PROBES_IN_A_TILE = 4096 };
    *out = (store){.width = width, .points_per_probe = 1 + tile_points / PROBES_IN_A_TILE};
    out->batches = calloc((size_t)batches + 1, sizeof *out->batches);
    REQUIRE_MEMORY(out->batches);
    out->batch_count = batches;
    spill_open(output, most_files, &out->file);
    return VXC_OK;
}

void store_close(store *s) {
    if (!s->batches) return;
    for (int64_t i = 0; i < s->batch_count; i++) {
        free(s->batches[i].bins);
        free(s->batches[i].probes);
    }
    free(s->batches);
    s->batches = NULL;
    spill_close(&s->file);
}

/* Irregular, so that it does not follow a scanner's lines. */
static bool is_probe(const store *s, double number) {
    return (((uint64_t)number * UINT64_C(0x9E3779B97F4A7C15)) >> 32) * (uint64_t)s->points_per_probe >> 32 ==
           0;
}

/* The bins' edges are quantiles, so stray points do not crowd the others into one. */
static void choose_bins(const point_rows *r, const int32_t *kept, int64_t count, uint8_t *bin_of) {
    double edges[2][BINS_ALONG], sorted[MOST_SORTED];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t taken = count < MOST_SORTED ? count : MOST_SORTED;
        for (int64_t i = 0; i < taken; i++) sorted[i] = r->values[kept[i * count / taken] * r->width + axis];
        sort_numbers(sorted, taken);
        for (int64_t i = 0; i < BINS_ALONG; i++) edges[axis][i] = sorted[i * taken / BINS_ALONG];
    }
    for (int64_t i = 0; i < count; i++) {
        int place[2] = {0, 0};
        for (int axis = 0; axis < 2; axis++)
            for (int step = BINS_ALONG / 2; step; step /= 2)
                place[axis] +=
                    r->values[kept[i] * r->width + axis] >= edges[axis][place[axis] + step] ? step : 0;
        bin_of[i] = (uint8_t)(place[0] * BINS_ALONG + place[1]);
    }
}

static void sort_into_bins(const store *s, const point_rows *r, const int32_t *kept, uint8_t *bin_of,
                           stored_batch *to, double *sorted) {
    int64_t next[BINS] = {0};
    choose_bins(r, kept, to->rows, bin_of);
    for (int64_t i = 0; i < to->rows; i++) to->bins[bin_of[i] + 1].start++;
    for (int k = 0; k < BINS; k++) {
        to->bins[k].bounds = NOWHERE;
        to->bins[k + 1].start += next[k] = to->bins[k].start;
    }
    for (int64_t i = 0; i < to->rows; i++) {
        const double *row = r->values + kept[i] * r->width;
        memcpy(sorted + next[bin_of[i]]++ * r->width, row, (size_t)r->width * sizeof *row);
        area_include(&to->bins[bin_of[i]].bounds, row);
        area_include(&to->bounds, row);
        if (is_probe(s, row[NUMBER_COLUMN])) memcpy(to->probes[to->probe_count++], row, sizeof *to->probes);
    }
}

static bool is_wanted(const double *row, const area *wanted, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (area_holds(&wanted[i], row)) return is_finite_point(row);
    return false;
}

vxc_status store_add(store *s, int64_t index, const batch *b, const point_rows *r, const area *wanted,
                     int64_t wanted_count) {
    stored_batch *to = &s->batches[index];
    *to = (stored_batch){b->first, b->count, .bounds = NOWHERE};
    int32_t *kept = calloc((size_t)r->count + 1, sizeof *kept);
    REQUIRE_MEMORY(kept);
    size_t probes = 1;
    for (int32_t i = 0; i < r->count; i++) {
        const double *row = r->values + i * r->width;
        if (is_wanted(row, wanted, wanted_count))
            kept[to->rows++] = i, probes += is_probe(s, row[NUMBER_COLUMN]);
    }
    if (!to->rows) return free(kept), VXC_OK;
    const size_t bytes = (size_t)(to->rows * r->width) * sizeof(double);
    double *sorted = malloc(bytes);
    uint8_t *bin_of = malloc((size_t)to->rows);
    to->bins = calloc(BINS + 1, sizeof *to->bins);
    to->probes = calloc(probes, sizeof *to->probes);
    vxc_status status =
        sorted && bin_of && to->bins && to->probes ? VXC_OK : FAIL(VXC_ERR_NO_MEMORY, "out of memory");
    if (status == VXC_OK) sort_into_bins(s, r, kept, bin_of, to, sorted);
    if (status == VXC_OK) status = spill_append(&s->file, sorted, bytes, &to->at);
    free(kept);
    free(sorted);
    free(bin_of);
    return status;
}

/* Reads the bins that meet the area, with one call for each run of them. */
static vxc_status read_bins(const store *s, const stored_batch *b, const area *where, double *to,
                            int64_t *count) {
    const size_t size = (size_t)s->width * sizeof *to;
    *count = 0;
    for (int first = 0, end; first < BINS; first = end + 1) {
        for (end = first; end < BINS && areas_meet(&b->bins[end].bounds, where);) end++;
        const int64_t start = b->bins[first].start, length = b->bins[end].start - start;
        TRY(spill_read(&s->file, b->at + (uint64_t)start * size, (size_t)length * size,
                       to + *count * s->width));
        *count += length;
    }
    return VXC_OK;
}

/* A voxel's first point, and the order of its sums, must be those of the whole cloud. So each row's place is
 * its rank among the numbers that are present. */
typedef struct ranks {
    uint64_t present;
    int64_t before;
} ranks;

static vxc_status append_in_order(const stored_batch *b, const area *where, const double *read, int64_t count,
                                  ranks *words, point_rows *to, int64_t *room) {
    const int64_t width = to->width, word_count = b->points / 64 + 1;
    memset(words, 0, (size_t)word_count * sizeof *words);
    for (const double *row = read; row < read + count * width; row += width) {
        const int64_t place = (int64_t)row[NUMBER_COLUMN] - b->first;
        if (area_holds(where, row)) words[place / 64].present |= UINT64_C(1) << place % 64;
    }
    int64_t total = to->count;
    for (int64_t i = 0; i < word_count; i++)
        words[i].before = total, total += __builtin_popcountll(words[i].present);
    if (total > *room) {
        double *more = realloc(to->values, (size_t)((total + total / 2) * width) * sizeof *more);
        REQUIRE_MEMORY(more);
        to->values = more, *room = total + total / 2;
    }
    for (const double *row = read; row < read + count * width; row += width) {
        if (!area_holds(where, row)) continue;
        const int64_t place = (int64_t)row[NUMBER_COLUMN] - b->first;
        const ranks word = words[place / 64];
        const int64_t rank =
            word.before + __builtin_popcountll(word.present & ((UINT64_C(1) << place % 64) - 1));
        memcpy(to->values + rank * width, row, (size_t)width * sizeof *row);
    }
    to->count = total;
    return VXC_OK;
}

vxc_status store_fetch(const store *s, const area *where, point_rows *to, int64_t *room) {
    const size_t most = (size_t)s->batches[0].points;
    double *read = calloc(most + 1, (size_t)s->width * sizeof *read);
    ranks *words = calloc(most / 64 + 1, sizeof *words);
    vxc_status status = read && words ? VXC_OK : FAIL(VXC_ERR_NO_MEMORY, "out of memory");
    for (const stored_batch *b = s->batches; status == VXC_OK && b < s->batches + s->batch_count; b++) {
        int64_t count = 0;
        if (b->rows && areas_meet(&b->bounds, where)) status = read_bins(s, b, where, read, &count);
        if (status == VXC_OK && count) status = append_in_order(b, where, read, count, words, to, room);
    }
    free(read);
    free(words);
    return status;
}
