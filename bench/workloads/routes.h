/* A scene's sets and maps on one context. Each map is built when it is first needed, and then kept. */
#ifndef VXC_BENCH_WORKLOADS_ROUTES_H
#define VXC_BENCH_WORKLOADS_ROUTES_H

#include "bench/workloads/cloud.h"

/* From the rows of an operator's input to those of its output. */
typedef enum route_kind {
    ROUTE_NONE,      /* voxels to themselves, with no map */
    ROUTE_CELL,      /* a kernel of 2 at stride 2 */
    ROUTE_CUBE_3,    /* a kernel of 3 at stride 1 */
    ROUTE_CUBE_7,    /* likewise of 7 */
    ROUTE_TO_ITEMS,  /* voxels to the items of the batch */
    ROUTE_BY_ITEM,   /* voxels to themselves, with that map */
    ROUTE_TO_VOXELS, /* points to voxels */
    ROUTE_TO_POINTS, /* and back */
    ROUTE_KINDS
} route_kind;

enum { MAX_ROUTE_VOLUME = 7 * 7 * 7 };

typedef struct route {
    vxc_kmap *window; /* at most one of these two is set */
    vxc_rowmap *rows;
    int64_t in_rows, out_rows;
    int64_t indices; /* a kernel map's pairs, or a row map's items */
} route;

typedef struct scene_routes {
    vxc_context *ctx;
    const scene_spec *spec;
    int64_t points, voxels, items;
    vxc_coords *set;
    vxc_rowmap *by_voxel, *by_item;
    vxc_kmap *windows[ROUTE_KINDS];
} scene_routes;

/* Close *out after a failure too. */
vxc_status routes_open(vxc_context *ctx, vxc_manager *manager, const bench_cloud *cloud, scene_routes *out);
void routes_close(scene_routes *routes);

/* *out borrows from `routes`. */
vxc_status routes_get(scene_routes *routes, route_kind kind, route *out);

#endif
