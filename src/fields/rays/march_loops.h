/* Marching: one item follows one ray from cell to cell. It runs twice, to count the samples and to write
 * them. */
#ifndef VXC_FIELDS_RAYS_MARCH_LOOPS_H
#define VXC_FIELDS_RAYS_MARCH_LOOPS_H

#include "coords/hash/table.h"
#include "coords/rowmap/segments.h"
#include "fields/rays/slabs.h"

typedef struct vxc_intersect_args {
    vxc_view origins, directions, boxes, t_enter, t_exit;
    int64_t box_count;
} vxc_intersect_args;

VXC_INLINE void vxc_intersect_at(const vxc_intersect_args *a, int64_t i) {
    const int64_t row = vxc_div(i, a->box_count), column = i - row * a->box_count;
    const double no_shift[3] = {0, 0, 0};
    const vxc_ray ray = vxc_read_ray(&a->origins, &a->directions, row, no_shift);
    float box[6];
    vxc_read_box(&a->boxes, column, box);
    const vxc_span span = vxc_cross_box(&ray, box);
    vxc_set_float(&a->t_enter, row, column, span.exit > 0 ? span.enter : NAN);
    vxc_set_float(&a->t_exit, row, column, span.exit > 0 ? span.exit : NAN);
}
VXC_LOOP(vxc_intersect, vxc_intersect_args)

typedef struct vxc_march_args {
    vxc_view origins, directions, t_min, t_max;
    float near_plane, far_plane, step, cone_angle;
    int32_t most; /* samples of a ray */

    vxc_tensor occupancy;
    vxc_view boxes;
    int32_t resolution[3];

    bool in_set;
    bool by_bricks; /* the voxels are the table's cells, as they are when each tensor stride is a power of two
                     */
    vxc_table table;
    vxc_rows voxels;
    vxc_tensor batch;
    uint32_t *extent; /* see vxc_find_extent_at() */
    int32_t tensor_stride[3];
    float voxel_size[3];
    double shift[3];

    int32_t *lengths; /* NULL when the samples are written */
    vxc_view t_stop;
    vxc_segments samples;
    vxc_view t_starts, t_ends;
    vxc_tensor cells;
} vxc_march_args;

/* The complements of the least coordinates and then the greatest ones, as words in the same order. */
VXC_INLINE void vxc_find_extent_at(const vxc_march_args *a, int64_t row) {
    if (row >= vxc_live(a->voxels)) return;
    const vxc_point p = vxc_get_point(a->table.points, row);
    VXC_UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const uint32_t word = (uint32_t)p.v[1 + axis] ^ 0x80000000U;
        vxc_raise_word(&a->extent[axis], ~word);
        vxc_raise_word(&a->extent[3 + axis], word);
    }
}
VXC_LOOP(vxc_find_extent, vxc_march_args)

typedef struct vxc_marcher {
    vxc_ray ray;
    float t;
    int32_t count, most;
    int64_t first; /* row of the ray's samples */
    int32_t item;  /* in the batch */
} vxc_marcher;

VXC_INLINE float vxc_step_at(const vxc_march_args *a, float t) {
    return fminf(fmaxf(t * a->cone_angle, a->step), 1e10F);
}

/* What many additions of dt would make of t, stopping short of `target`. Between two powers of two each
 * addition rounds in the same way, except that the first may meet a tie at an odd t. */
VXC_INLINE float vxc_leap(float t, float dt, float target) {
    const float one = t + dt, two = one + dt;
    const uint32_t binade = vxc_float_bits(t) & 0xFF800000U;
    if ((vxc_float_bits(two) & 0xFF800000U) != binade || two == one) return t;
    const float edge = vxc_bits_float(t < 0 ? binade : binade + 0x800000U), gain = two - one;
    const float steps = floorf((fminf(edge, target - dt) - two) / gain * 0.9999F) - 1;
    return steps > 0 ? two + steps * gain : t;
}

/* Steps on until the next midpoint is at `target` or beyond. */
VXC_INLINE void vxc_skip_to(const vxc_march_args *a, vxc_marcher *m, float target) {
    const float dt = vxc_step_at(a, m->t);
    if (a->step == 0) m->t = fmaxf(m->t, target);
    while (a->step > 0 && m->t + dt * 0.5F < target) {
        if (target - m->t > 32 * dt) m->t = vxc_leap(m->t, dt, target);
        const float next = m->t + dt;
        m->t = next > m->t ? next : target; /* this far out, fp32 loses the step */
    }
}

VXC_INLINE void vxc_write_sample(const vxc_march_args *a, vxc_marcher *m, float start, float end,
                                 int32_t cell) {
    const int64_t row = m->first + m->count++;
    if (a->lengths) return;
    vxc_set_float(&a->t_starts, row, 0, start);
    vxc_set_float(&a->t_ends, row, 0, end);
    if (a->cells.data) *vxc_int_row(&a->cells, row) = cell;
}

VXC_INLINE void vxc_sample_to(const vxc_march_args *a, vxc_marcher *m, float target, int32_t cell) {
    while (m->count < m->most) {
        const float dt = a->step > 0 ? vxc_step_at(a, m->t) : 0;
        if (!(m->t + dt * 0.5F < target)) return;
        float next = a->step > 0 ? m->t + dt : target;
        if (!(next > m->t)) next = nextafterf(m->t, INFINITY);
        vxc_write_sample(a, m, m->t, next, cell);
        m->t = next;
    }
}

/* Cell c of an axis starts at origin + c * size. The cells from `low` to `high` exist. */
typedef struct vxc_lattice {
    float origin[3], size[3];
    int32_t low[3], high[3];
    int64_t level;
} vxc_lattice;

VXC_INLINE int32_t vxc_cell_on_axis(const vxc_lattice *grid, const vxc_ray *ray, int axis, float t,
                                    int32_t low, int32_t high) {
    const float place =
        (ray->origin[axis] + ray->direction[axis] * t - grid->origin[axis]) / grid->size[axis];
    return (int32_t)vxc_min(vxc_max((int64_t)fminf(fmaxf(floorf(place), -0x1p31F), 0x1p31F), low), high);
}

/* A cell's element of the occupancy or row of the set, or a negative number. */
enum { VXC_EMPTY_CELL = -1, VXC_EMPTY_BRICK = -2 };

VXC_INLINE int32_t vxc_look_up(const vxc_march_args *a, const vxc_lattice *grid, int32_t item,
                               const int32_t *cell, bool in_set) {
    if (!in_set) {
        const int32_t index = (cell[0] * a->resolution[1] + cell[1]) * a->resolution[2] + cell[2];
        const bool occupied = ((const uint8_t *)a->occupancy.data)[grid->level * a->occupancy.stride + index];
        return occupied ? (int32_t)(grid->level * a->occupancy.channels + index) : VXC_EMPTY_CELL;
    }
    const int32_t *stride = a->tensor_stride;
    const vxc_point p = {{item, cell[0] * stride[0], cell[1] * stride[1], cell[2] * stride[2], 0, 0, 0, 0}};
    const vxc_brick brick = vxc_find_brick(&a->table, vxc_brick_key(&a->table, p));
    const int32_t bit = vxc_brick_bit(&a->table, p);
    if (brick.occupied >> bit & 1) return vxc_cell_row(&a->table, brick, bit);
    return !brick.occupied && a->by_bricks ? VXC_EMPTY_BRICK : VXC_EMPTY_CELL;
}

/* Each turn moves on by a whole cell on one axis, so the walk ends whatever rounding does to the times. */
VXC_INLINE void vxc_walk(const vxc_march_args *a, vxc_marcher *m, const vxc_lattice *grid, vxc_span span,
                         bool in_set) {
    const vxc_ray *ray = &m->ray;
    int32_t cell[3], last[3];
    VXC_UNROLL
    for (int d = 0; d < 3; d++)
        cell[d] = vxc_cell_on_axis(grid, ray, d, span.enter, grid->low[d], grid->high[d]);
    vxc_skip_to(a, m, span.enter);
    for (bool inside = true; inside && m->count < m->most;) {
        const int32_t found = vxc_look_up(a, grid, m->item, cell, in_set),
                      reach = found == VXC_EMPTY_BRICK ? 3 : 0;
        float exit = span.exit;
        int axis = -1;
        VXC_UNROLL
        for (int d = 0; d < 3; d++) {
            const bool up = ray->inverse[d] > 0;
            last[d] = up ? cell[d] | reach : cell[d] & ~reach;
            const float plane = grid->origin[d] + ((float)last[d] + (up ? 1.0F : 0.0F)) * grid->size[d];
            const float t = (plane - ray->origin[d]) * ray->inverse[d];
            if (ray->inverse[d] != 0 && t < exit) exit = t, axis = d;
        }
        if (found >= 0)
            vxc_sample_to(a, m, exit, found);
        else
            vxc_skip_to(a, m, exit);
        inside = axis >= 0;
        VXC_UNROLL
        for (int d = 0; d < 3; d++) {
            const bool up = ray->inverse[d] > 0;
            if (d == axis) {
                inside = up ? last[d] < grid->high[d] : last[d] > grid->low[d];
                if (inside) cell[d] = last[d] + (up ? 1 : -1);
            } else if (reach && ray->inverse[d] != 0) {
                cell[d] =
                    vxc_cell_on_axis(grid, ray, d, exit, up ? cell[d] : last[d], up ? last[d] : cell[d]);
            }
        }
    }
}

/* The first level that holds the ray at `from` has it until it leaves, or enters an earlier level. */
VXC_INLINE void vxc_walk_levels(const vxc_march_args *a, vxc_marcher *m, float from, float to) {
    while (from < to && m->count < m->most) {
        vxc_span span = {from, to};
        vxc_lattice grid;
        float box[6];
        for (grid.level = 0; grid.level < a->occupancy.rows; grid.level++) {
            vxc_read_box(&a->boxes, grid.level, box);
            const vxc_span crossed = vxc_cross_box(&m->ray, box);
            if (crossed.enter > from) span.exit = fminf(span.exit, crossed.enter);
            if (crossed.enter > from || crossed.exit <= from) continue;
            span.exit = fminf(span.exit, crossed.exit);
            VXC_UNROLL
            for (int d = 0; d < 3; d++) {
                grid.origin[d] = box[d], grid.size[d] = (box[3 + d] - box[d]) / (float)a->resolution[d];
                grid.low[d] = 0, grid.high[d] = a->resolution[d] - 1;
            }
            if (isfinite(span.enter) && isfinite(span.exit)) vxc_walk(a, m, &grid, span, false);
            break;
        }
        from = span.exit;
    }
}

VXC_INLINE void vxc_walk_set(const vxc_march_args *a, vxc_marcher *m, float from, float to) {
    if (!vxc_live(a->voxels)) return;
    vxc_lattice grid;
    float box[6];
    grid.level = 0;
    VXC_UNROLL
    for (int d = 0; d < 3; d++) {
        grid.origin[d] = 0, grid.size[d] = a->voxel_size[d];
        grid.low[d] = (int32_t)(~a->extent[d] ^ 0x80000000U) / a->tensor_stride[d];
        grid.high[d] = (int32_t)(a->extent[3 + d] ^ 0x80000000U) / a->tensor_stride[d];
        box[d] = (float)grid.low[d] * grid.size[d], box[3 + d] = ((float)grid.high[d] + 1) * grid.size[d];
    }
    const vxc_span crossed = vxc_cross_box(&m->ray, box),
                   span = {fmaxf(from, crossed.enter), fminf(to, crossed.exit)};
    if (span.enter < span.exit && isfinite(span.enter) && isfinite(span.exit))
        vxc_walk(a, m, &grid, span, true);
}

VXC_INLINE void vxc_march_ray(const vxc_march_args *a, int64_t row, bool in_set) {
    float from = a->near_plane, to = a->far_plane;
    const float t_min = a->t_min.data ? vxc_get_float(&a->t_min, row, 0) : from;
    const float t_max = a->t_max.data ? vxc_get_float(&a->t_max, row, 0) : to;
    from = t_min < from ? from : t_min, to = t_max > to ? to : t_max; /* NaN stays, and leaves no samples */
    vxc_marcher m = {vxc_read_ray(&a->origins, &a->directions, row, a->shift), from, 0, a->most, 0, 0};
    if (a->batch.data) m.item = *vxc_int_row(&a->batch, row);
    if (!a->lengths) {
        m.first = vxc_segment_start(&a->samples, row);
        m.most = (int32_t)vxc_segment_size(&a->samples, row);
    }
    if (m.most && from < to && in_set) vxc_walk_set(a, &m, from, to);
    if (!in_set) vxc_walk_levels(a, &m, from, to);
    if (a->lengths) a->lengths[row] = m.count;
    vxc_set_float(&a->t_stop, row, 0, m.t);
    while (!a->lengths && m.count < m.most) vxc_write_sample(a, &m, NAN, NAN, -1);
}

VXC_INLINE void vxc_march_grids_at(const vxc_march_args *a, int64_t row) { vxc_march_ray(a, row, false); }
VXC_LOOP(vxc_march_grids, vxc_march_args)

VXC_INLINE void vxc_march_voxels_at(const vxc_march_args *a, int64_t row) { vxc_march_ray(a, row, true); }
VXC_LOOP(vxc_march_voxels, vxc_march_args)

#endif
