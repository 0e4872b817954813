/* Loops that write a matrix without arithmetic on another: constants, copies and seeded random numbers. */
#ifndef VXC_FIELDS_COMMON_FILL_LOOPS_H
#define VXC_FIELDS_COMMON_FILL_LOOPS_H

#include "fields/common/view.h"

typedef struct vxc_fill_args {
    vxc_rows rows;
    int64_t columns;
    vxc_view from, to; /* with no `from`, every element gets `value` */
    float value;
} vxc_fill_args;

VXC_GENERIC void vxc_fill_view_at(const vxc_fill_args *a, int64_t i) {
    const int64_t row = vxc_div(i, a->columns), column = i - row * a->columns;
    if (row < vxc_live(a->rows))
        VXC_SET(&a->to, row, column, a->from.data ? VXC_GET(&a->from, row, column) : a->value);
}
VXC_REAL_LOOP(vxc_fill_view, vxc_fill_args)

/* PCG32 (O'Neill, 2014) on its stream 1, which is the one that tiny-cuda-nn seeds. */
#define VXC_PCG_MULTIPLIER UINT64_C(6364136223846793005)
enum { VXC_PCG_INCREMENT = 3 };

VXC_INLINE uint64_t vxc_pcg_skip(uint64_t state, uint64_t draws) {
    for (uint64_t factor = VXC_PCG_MULTIPLIER, term = VXC_PCG_INCREMENT; draws; draws >>= 1) {
        if (draws & 1) state = state * factor + term;
        term *= factor + 1;
        factor *= factor;
    }
    return state;
}

VXC_INLINE uint64_t vxc_pcg_seed(uint64_t seed) { return vxc_pcg_skip(VXC_PCG_INCREMENT + seed, 1); }

/* In [0, 1). */
VXC_INLINE float vxc_pcg_value(uint64_t state) {
    const uint32_t mixed = (uint32_t)((state >> 18 ^ state) >> 27), turn = (uint32_t)(state >> 59);
    return (float)((mixed >> turn | mixed << (-turn & 31)) >> 9) * 0x1p-23F;
}

enum { VXC_DRAWS_PER_ITEM = 64 };

typedef struct vxc_draw_args {
    uint64_t state;
    vxc_view to; /* one row */
    int64_t count;
    int64_t threads; /* if not 0, draw 4i + j goes to element i + j * threads, as in tiny-cuda-nn's tables */
    float bound;
} vxc_draw_args;

/* Uniform in [-bound, bound). tiny-cuda-nn rounds a table's value once, and a matrix's twice. */
VXC_INLINE void vxc_draw_uniform_at(const vxc_draw_args *a, int64_t item) {
    const int64_t first = item * VXC_DRAWS_PER_ITEM, draws = a->threads ? 4 * a->threads : a->count;
    uint64_t state = vxc_pcg_skip(a->state, (uint64_t)first);
    for (int64_t draw = first; draw < vxc_min(first + VXC_DRAWS_PER_ITEM, draws); draw++) {
        const int64_t element = a->threads ? draw / 4 + draw % 4 * a->threads : draw;
        const double product = 2.0 * vxc_pcg_value(state) * a->bound;
        if (element < a->count)
            vxc_set_float(&a->to, 0, element, (float)((a->threads ? product : (float)product) - a->bound));
        state = state * VXC_PCG_MULTIPLIER + VXC_PCG_INCREMENT;
    }
}
VXC_LOOP(vxc_draw_uniform, vxc_draw_args)

#ifndef __CUDACC__

/* Both do nothing if `to` is absent. */
static inline vxc_status vxc_fill(vxc_context *ctx, vxc_rows rows, int64_t columns, vxc_view to,
                                  float value) {
    const vxc_fill_args args = {.rows = rows, .columns = columns, .to = to, .value = value};
    return to.data && rows.bound && columns ? vxc_fill_view(ctx, &args, rows.bound * columns, VXC_F32)
                                            : VXC_OK;
}

static inline vxc_status vxc_copy_view(vxc_context *ctx, vxc_rows rows, int64_t columns, vxc_view from,
                                       vxc_view to) {
    const vxc_fill_args args = {.rows = rows, .columns = columns, .from = from, .to = to};
    return to.data && rows.bound && columns ? vxc_fill_view(ctx, &args, rows.bound * columns, from.dtype)
                                            : VXC_OK;
}

/* Fills one row that is not empty, and moves the generator past it. */
static inline vxc_status vxc_draw(vxc_context *ctx, uint64_t *state, const vxc_tensor *to, float bound,
                                  bool is_table) {
    const int64_t count = to->channels, threads = is_table ? vxc_round_up(vxc_ceil_div(count, 4), 128) : 0;
    const vxc_draw_args args = {*state, vxc_view_of(to), count, threads, bound};
    *state = vxc_pcg_skip(*state, (uint64_t)count);
    return vxc_draw_uniform(ctx, &args, vxc_ceil_div(vxc_max(count, 4 * threads), VXC_DRAWS_PER_ITEM));
}

#endif

#endif
