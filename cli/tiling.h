/* How large tiles may be, how wide their halo is, and where a cloud is cut. */
#ifndef CLI_TILING_H
#define CLI_TILING_H

#include "runner.h"
#include "store.h"

/* The model's axis that is x (0) or y (1), or -1. */
int32_t model_axis(const runner *r, int position);

/* Sets r->why_whole, if the model cannot run in tiles. */
void find_obstacle(runner *r);

/* Sets r->tile_points, once. No cloud of up to SURELY_FITS points needs it, unless --tile-points says so. */
enum { SURELY_FITS = 100000 };
vxc_status size_tiles(const options *o, runner *r);

/* The tiles that are fetched and not yet done, over all clouds. */
int tiles_in_flight(const runner *r);

/* How far along x and y a point's label can depend on other points, in the model's unit. */
void find_halo(const runner *r, double halo[2]);

/* A cloud, and the parts of its neighbours that it needs, in the order in which their points count. */
typedef struct neighbourhood {
    const store **stores;
    int64_t count, own;
} neighbourhood;

typedef struct tile {
    area core; /* each of the cloud's points is in one tile's */
    area with_halo;
    int64_t points; /* in the latter, about */
    int64_t first_batch;
} tile;

/* The tiles are in the order in which the cloud's batches need them. The caller frees *tiles. */
vxc_status cut_tiles(const runner *r, const neighbourhood *n, tile **tiles, int64_t *count);

/* So many values stand for all, to find quantiles. */
enum { MOST_SORTED = 1024 };
void sort_numbers(double *values, int64_t count);

#endif
