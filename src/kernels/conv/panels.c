#include "kernels/conv/panels.h"

#include "kernels/common/host_rows.h"
#include "kernels/conv/loops.h"

void vxc_reserve_panels(vxc_packed_weights *w, vxc_layout *layout) {
    vxc_layout_tensor(layout, &w->packed, w->groups * w->volume * vxc_panel_count(w) * w->in_channels,
                      vxc_multiplier_of(w).panel_width, vxc_sum_type(w->dtype));
}

/* A column of the panel is a row of transposed weights. */
static void fill_column(const vxc_tensor *plain, const vxc_tensor *panel, int64_t column) {
    enum { RUN = 64 };
    union {
        float f32[RUN];
        double f64[RUN];
    } run;
    for (int64_t first = 0; first < panel->rows; first += RUN) {
        int64_t count = vxc_min(panel->rows - first, RUN);
        void *to = vxc_address(panel, first, column);
        vxc_widen(vxc_address(plain, column, first), plain->dtype, count, &run);
        for (int64_t i = 0; i < count; i++) {
            if (panel->dtype == VXC_F64)
                ((double *)to)[i * panel->stride] = run.f64[i];
            else
                ((float *)to)[i * panel->stride] = run.f32[i];
        }
    }
}

static void pack_panel(const vxc_pack_args *a, int64_t matrix, int64_t first_column, vxc_tensor panel) {
    int64_t columns = vxc_min(panel.channels, a->weights.out_channels - first_column);
    if (columns < panel.channels)
        memset(panel.data, 0, (size_t)(panel.rows * panel.channels) * vxc_dtype_size(panel.dtype));
    vxc_tensor plain = a->plain.values;
    plain.data = (void *)vxc_plain_weight(a, matrix, 0, first_column);
    if (a->plain.transposed) {
        for (int64_t column = 0; column < columns; column++) fill_column(&plain, &panel, column);
    } else {
        panel.channels = columns;
        for (int64_t row = 0; row < panel.rows; row++) vxc_widen_row(&plain, row, &panel, row);
    }
}

static void pack_panels(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    const vxc_pack_args *a = shared;
    const vxc_packed_weights *w = &a->weights;
    int64_t panels = vxc_panel_count(w);
    (void)thread;
    for (int64_t i = begin; i < end; i++)
        pack_panel(a, i / panels, i % panels * w->packed.channels,
                   vxc_row_range(w->packed, i * w->in_channels, w->in_channels));
}

vxc_status vxc_pack_panels(vxc_context *ctx, const vxc_plain_weights *plain,
                           const vxc_packed_weights *weights) {
    vxc_pack_args args = {*plain, *weights};
    return vxc_parallel(ctx, pack_panels, &args, weights->packed.rows / weights->in_channels,
                        vxc_ceil_div(VXC_LOOP_GRAIN, weights->in_channels));
}
