/* Heights above the local ground. */
#include <math.h>
#include <stdlib.h>

#include "io/cloud/cloud.h"

typedef struct square {
    double x, y, lowest; /* `lowest` is NaN in a free slot */
} square;

/* A hash table with open addressing, at most half full. */
typedef struct squares {
    square *slots;
    size_t mask, count;
    uint64_t seed;
} squares;

static square *slot_for(const squares *table, double x, double y) {
    const double key[2] = {x + 0.0, y + 0.0}; /* -0 becomes 0 */
    uint64_t bits[2], hash = table->seed;
    memcpy(bits, key, sizeof bits);
    for (int i = 0; i < 3; i++)
        hash = ((hash ^ hash >> 32) + (i < 2 ? bits[i] ^ bits[i] >> 32 : 0)) * UINT64_C(0x9E3779B97F4A7C15);
    for (size_t at = hash >> 24;; at++) {
        square *slot = &table->slots[at & table->mask];
        if (isnan(slot->lowest) || (slot->x == x && slot->y == y)) return slot;
    }
}

static vxc_status grow(squares *table) {
    const squares old = *table;
    const size_t size = old.slots ? 2 * (old.mask + 1) : 1024;
    square *slots = malloc(size * sizeof *slots);
    VXC_REQUIRE_HOST_MEMORY(slots);
    for (size_t i = 0; i < size; i++) slots[i] = (square){0, 0, NAN};
    *table = (squares){slots, size - 1, old.count, (uintptr_t)slots};
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (!isnan(old.slots[i].lowest)) *slot_for(table, old.slots[i].x, old.slots[i].y) = old.slots[i];
    free(old.slots);
    return VXC_OK;
}

static bool counts(const double *p, double cell) {
    return isfinite(p[0] / cell) && isfinite(p[1] / cell) && isfinite(p[2]);
}

static double ground_at(const squares *table, double u, double v) {
    const double x = floor(u), y = floor(v), across = u - x - 0.5, along = v - y - 0.5;
    double sum = 0, weights = 0;
    for (int corner = 0; corner < 4; corner++) {
        const double lowest =
            slot_for(table, corner & 1 ? x + copysign(1, across) : x, corner & 2 ? y + copysign(1, along) : y)
                ->lowest;
        const double weight =
            (corner & 1 ? fabs(across) : 1 - fabs(across)) * (corner & 2 ? fabs(along) : 1 - fabs(along));
        if (!isnan(lowest)) sum += weight * lowest, weights += weight;
    }
    return sum / weights;
}

static vxc_status find_heights(const vxc_tensor *points, double cell, const vxc_tensor *out, squares *table) {
    VXC_REQUIRE_ARG(points);
    VXC_REQUIRE_ARG(out);
    VXC_REQUIRE(cell > 0 && isfinite(cell), "cell is %g, not positive and finite", cell);
    const int64_t count = points->rows;
    VXC_REQUIRE(points->dtype == VXC_F64 && count >= 0 && points->channels >= 3 &&
                    (count < 2 || points->stride >= points->channels),
                "points must be VXC_F64 [N, 3 or more]");
    VXC_REQUIRE(out->dtype == VXC_F64 && out->rows == count && out->channels == 1 &&
                    (count < 2 || out->stride > 0),
                "out must be VXC_F64 [%" PRId64 ", 1]", count);
    VXC_REQUIRE(!count || (points->data && out->data), "the data of %s is NULL",
                points->data ? "out" : "points");
    for (int64_t i = 0; i < count; i++) {
        const double *p = (const double *)points->data + i * points->stride, x = floor(p[0] / cell),
                     y = floor(p[1] / cell);
        if (2 * table->count >= table->mask) VXC_TRY(grow(table));
        if (!counts(p, cell)) continue;
        square *slot = slot_for(table, x, y);
        table->count += isnan(slot->lowest) != 0;
        if (!(slot->lowest <= p[2])) *slot = (square){x, y, p[2]};
    }
    for (int64_t i = 0; i < count; i++) {
        const double *p = (const double *)points->data + i * points->stride;
        ((double *)out->data)[i * out->stride] =
            counts(p, cell) ? p[2] - ground_at(table, p[0] / cell, p[1] / cell) : NAN;
    }
    return VXC_OK;
}

vxc_status vxc_heights_above_ground(const vxc_tensor *points, double cell, const vxc_tensor *out) {
    squares table = {0};
    const vxc_status status = find_heights(points, cell, out, &table);
    free(table.slots);
    return vxc_blame(__func__, status);
}
