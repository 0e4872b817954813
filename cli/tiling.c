#include "tiling.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int32_t model_axis(const runner *r, int position) {
    int32_t a = r->input.dims - 1;
    while (a >= 0 && axis_of(r->input.axes[a]) != position) a--;
    return a;
}

static const char *op_of(const runner *r, const char *name) {
    vxc_node node = VXC_NODE_INIT(VXC_OP_CONV, NULL, NULL);
    for (int64_t i = 0; vxc_model_get_node(r->model, i, &node) == VXC_OK; i++)
        if (strcmp(node.name, name) == 0) return vxc_op_name(node.op);
    return NULL;
}

void find_obstacle(runner *r) {
    const char *global = r->output.global, *op = global ? op_of(r, global) : NULL;
    if (op)
        snprintf(r->why_whole, sizeof r->why_whole, "the node '%s' (%s) depends on the whole cloud", global,
                 op);
    else if (global)
        snprintf(r->why_whole, sizeof r->why_whole, "the model keeps only a cloud's first %" PRId64 " voxels",
                 r->input.max_voxels);
    else if (r->output.rows != VXC_PER_POINT)
        snprintf(r->why_whole, sizeof r->why_whole, "the output '%s' has no row for each point",
                 r->output.name);
    else if (model_axis(r, 0) < 0 || model_axis(r, 1) < 0)
        snprintf(r->why_whole, sizeof r->why_whole, "x and y are not among the model's axes");
}

static bool on_gpu(const runner *r) { return vxc_context_device(r->ctx) != VXC_DEVICE_CPU; }

/* A GPU waits for the host unless several tiles are made ready at once. */
int tiles_in_flight(const runner *r) { return on_gpu(r) ? 6 : 2; }

/* The size depends on no momentary state, so that every run of a survey cuts the same tiles. */
vxc_status size_tiles(const options *o, runner *r) {
    const double host_budget = 2e9, most_points = 4e6;
    if (r->tile_points) return VXC_OK;
    if ((r->tile_points = o->tile_points)) return VXC_OK;
    vxc_device_info gpu = VXC_DEVICE_INFO_INIT;
    if (on_gpu(r)) TRY(vxc_device_get_info(vxc_context_device(r->ctx), &gpu));
    TRY(runner_measure(r, &r->voxel_bytes));
    r->memory = on_gpu(r) ? (double)gpu.memory_bytes
                          : (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    /* A point's row with room to grow, its sample and its result. The device has one more copy of the last
     * two. */
    const double copy =
        8.0 * r->input.dims + 4.0 * (double)(r->input.feature_count + r->output.channels) + 16;
    const double on_host = tiles_in_flight(r) * (12.0 * (double)row_width(&r->input) + copy),
                 on_device = r->voxel_bytes + copy;
    const double points = on_gpu(r) ? fmin(host_budget / on_host, r->memory / 3 / on_device)
                                    : host_budget / (on_host + on_device);
    r->tile_points = (int64_t)fmax(SURELY_FITS, fmin(points, most_points));
    return VXC_OK;
}

/* Two more voxels allow for where a point lies in its own, and for rounding. */
void find_halo(const runner *r, double halo[2]) {
    for (int position = 0; position < 2; position++) {
        const int32_t a = model_axis(r, position);
        const vxc_voxel_grid *grid = r->input.grid;
        halo[position] = (r->output.reach[a] + 2) * grid->size[a] + fabs(grid->origin[a]) * 0x1p-21 +
                         1.5 * r->input.ground_cell;
    }
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_numbers(double *values, int64_t count) { qsort(values, (size_t)count, sizeof *values, ascending); }

typedef struct probe {
    double at[2];
    bool own;
} probe;

typedef struct cutter {
    const runner *runner;
    const store *own;
    double halo[2];
    area bounds; /* of the cloud's own points */
    tile *tiles;
    int64_t count;
} cutter;

static area halo_around(const cutter *c, area core) {
    for (int axis = 0; axis < 2; axis++) {
        core.low[axis] = fmax(core.low[axis], c->bounds.low[axis]);
        core.high[axis] = fmin(core.high[axis], c->bounds.high[axis]);
    }
    return area_grown(core, c->halo);
}

/* Moves those that pass to the front, and counts them. */
static int64_t keep_probes(probe *probes, int64_t count, const area *where, bool only_own) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        const probe p = probes[i];
        if (area_holds(where, p.at) && (p.own || !only_own)) probes[i] = probes[kept], probes[kept++] = p;
    }
    return kept;
}

/* Cuts across the longer side, on a border of voxels, with `share` of the probes before the cut. A tile that
 * is under two halos wide is left whole, since its halves would be little smaller. */
static bool choose_cut(const cutter *c, const probe *probes, int64_t count, double share, int *axis,
                       double *cut) {
    const int64_t taken = count < MOST_SORTED ? count : MOST_SORTED;
    double sorted[MOST_SORTED], widest = 0;
    for (int position = 0; taken > 1 && position < 2; position++) {
        for (int64_t i = 0; i < taken; i++) sorted[i] = probes[i * count / taken].at[position];
        sort_numbers(sorted, taken);
        const int32_t a = model_axis(c->runner, position);
        const double voxel = c->runner->input.grid->size[a] * c->runner->input.tensor_stride[a],
                     origin = c->runner->input.grid->origin[a];
        const double at = origin + voxel * round((sorted[(int64_t)(share * (double)taken)] - origin) / voxel);
        const double halos = (sorted[taken - 1 - taken / 20] - sorted[taken / 20]) / 0.9 / c->halo[position];
        if (halos < 2 || halos <= widest || !(at > sorted[0] && at <= sorted[taken - 1])) continue;
        widest = halos, *axis = position, *cut = at;
    }
    return widest > 0;
}

static vxc_status add_tile(cutter *c, tile made) {
    for (; made.first_batch < c->own->batch_count; made.first_batch++)
        if (areas_meet(&c->own->batches[made.first_batch].bounds, &made.core)) break;
    if (!(c->count & (c->count + 1))) {
        tile *more = realloc(c->tiles, 2 * (size_t)(c->count + 1) * sizeof *more);
        REQUIRE_MEMORY(more);
        c->tiles = more;
    }
    c->tiles[c->count++] = made;
    return VXC_OK;
}

// NOLINTNEXTLINE(misc-no-recursion): each cut leaves a third of the points or more on either side, or nearly
// so
static vxc_status divide(cutter *c, area core, probe *probes, int64_t count) {
    const area with_halo = halo_around(c, core);
    count = keep_probes(probes, count, &with_halo, false);
    const int64_t points = count * c->own->points_per_probe;
    const double tiles = ceil((double)points / (double)c->runner->tile_points * 1.1);
    int axis = 0;
    double cut = 0;
    if (points <= c->runner->tile_points || !choose_cut(c, probes, keep_probes(probes, count, &core, true),
                                                        floor(tiles / 2) / tiles, &axis, &cut))
        return add_tile(c, (tile){core, with_halo, points, 0});
    area before = core, after = core;
    before.high[axis] = nextafter(cut, -INFINITY), after.low[axis] = cut;
    TRY(divide(c, before, probes, count));
    return divide(c, after, probes, count);
}

static int by_first_batch(const void *a, const void *b) {
    const tile *s = a, *t = b;
    if (s->first_batch != t->first_batch) return s->first_batch < t->first_batch ? -1 : 1;
    const int along_x = ascending(&s->core.low[0], &t->core.low[0]);
    return along_x ? along_x : ascending(&s->core.low[1], &t->core.low[1]);
}

/* With NULL it only counts them. What else a neighbour's store holds must not change the tiles. */
static int64_t collect_probes(const neighbourhood *n, const area *where, probe *to) {
    int64_t count = 0;
    for (int64_t k = 0; k < n->count; k++)
        for (const stored_batch *b = n->stores[k]->batches;
             b < n->stores[k]->batches + n->stores[k]->batch_count; b++)
            for (int64_t i = 0; i < b->probe_count; i++) {
                if (!area_holds(where, b->probes[i])) continue;
                if (to) to[count] = (probe){{b->probes[i][0], b->probes[i][1]}, k == n->own};
                count++;
            }
    return count;
}

vxc_status cut_tiles(const runner *r, const neighbourhood *n, tile **tiles, int64_t *count) {
    cutter c = {r, n->stores[n->own], .bounds = NOWHERE};
    find_halo(r, c.halo);
    for (const stored_batch *b = c.own->batches; b < c.own->batches + c.own->batch_count; b++)
        if (b->rows) area_include(&c.bounds, b->bounds.low), area_include(&c.bounds, b->bounds.high);
    *tiles = NULL, *count = 0;
    if (c.bounds.low[0] > c.bounds.high[0]) return VXC_OK;
    const area all = halo_around(&c, EVERYWHERE);
    probe *probes = calloc((size_t)collect_probes(n, &all, NULL) + 1, sizeof *probes);
    REQUIRE_MEMORY(probes);
    const vxc_status status = divide(&c, EVERYWHERE, probes, collect_probes(n, &all, probes));
    free(probes);
    *tiles = c.tiles, *count = c.count;
    if (status == VXC_OK) qsort(c.tiles, (size_t)c.count, sizeof *c.tiles, by_first_batch);
    return status;
}
