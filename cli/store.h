/* A cloud's rows on the disk, from which those of any area can be fetched. Each batch is sorted into bins of
 * nearby points, and only the bins' bounds stay in memory. */
#ifndef CLI_STORE_H
#define CLI_STORE_H

#include "area.h"
#include "rows.h"
#include "spill.h"

enum { BINS_ALONG = 16, BINS = BINS_ALONG * BINS_ALONG };

typedef struct bin {
    area bounds;
    int64_t start; /* among the batch's rows */
} bin;

typedef struct stored_batch {
    int64_t first, points; /* in the source */
    int64_t rows;          /* that are stored */
    area bounds;
    uint64_t at;
    bin *bins; /* BINS + 1, or NULL with no rows */
    double (*probes)[2];
    int64_t probe_count;
} stored_batch;

typedef struct store {
    spill file;
    int64_t width, batch_count;
    int64_t
        points_per_probe; /* about one in so many positions stays in memory, to estimate what an area holds */
    stored_batch *batches;
} store;

/* Close it after a failure too. */
vxc_status store_open(const char *output, int most_files, int64_t width, int64_t batches, int64_t tile_points,
                      store *out);
void store_close(store *s);

/* Stores the finite rows that lie in any of the areas. Threads may add different batches at once. */
vxc_status store_add(store *s, int64_t index, const batch *b, const point_rows *r, const area *wanted,
                     int64_t wanted_count);

/* Appends the rows in an area to *to, in the source's order. `room` is the rows that *to has memory for. */
vxc_status store_fetch(const store *s, const area *where, point_rows *to, int64_t *room);

#endif
