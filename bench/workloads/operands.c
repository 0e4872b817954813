#include "bench/workloads/operands.h"

#include "bench/harness/values.h"

/* With a mean of 0, a norm that ignored the mean would pass. In larger items, a sum would overflow fp16. */
static double mean_value(const scene_routes *routes) {
    return routes->voxels / routes->items < (1 << 20) ? 1.0 / 32 : 0;
}

static void fill_chosen(value_source source, channel_choice choice, const vxc_tensor *tensor) {
    enum { BLOCK_ROWS = 64 };
#pragma omp parallel for
    for (int64_t first = 0; first < tensor->rows; first += BLOCK_ROWS) {
        for (int64_t i = 0; i < tensor->channels; i++) {
            int64_t channel = chosen_channel(choice, i);
            for (int64_t row = first; row < first + BLOCK_ROWS && row < tensor->rows; row++)
                ((double *)tensor->data)[row * tensor->stride + i] =
                    value_at(source, row * choice.total + channel);
        }
    }
}

static int64_t rows_of(operator_slot slot, int64_t in, int64_t out, int64_t factor) {
    if (slot == SLOT_IN || slot == SLOT_GRAD_IN) return in;
    if (slot == SLOT_OUT || slot == SLOT_GRAD_OUT) return out;
    return slot == SLOT_FACTOR || slot == SLOT_GRAD_FACTOR ? factor : 1;
}

vxc_status operands_open(scene_routes *routes, const number_format *format, vxc_dtype dtype,
                         channel_choice choice, operands *out) {
    *out = (operands){.routes = routes, .choice = choice};
    int64_t channels = choice.count * choice.width;
    for (operator_slot slot = 0; slot < OPERATOR_SLOTS; slot++) {
        bool of_norm = slot == SLOT_SCALE || slot == SLOT_BIAS || slot >= SLOT_GRAD_SCALE;
        vxc_tensor *tensor = &out->tensors[slot];
        /* Rows are padded as in a plan, to start on 16 bytes. */
        TRY(vxc_tensor_alloc(routes->ctx,
                             rows_of(slot, routes->points, routes->points, MAX_ROUTE_VOLUME + routes->items),
                             (channels + 7) / 8 * 8, of_norm && dtype != VXC_F64 ? VXC_F32 : dtype, tensor));
        tensor->channels = channels;
        if (slot >= SLOT_OUT) continue;
        const value_source source = {1 + (uint64_t)slot, format->precision, mean_value(routes)};
        if (dtype == VXC_F64 && vxc_context_device(routes->ctx) == VXC_DEVICE_CPU)
            fill_chosen(source, choice, tensor);
        else
            TRY(values_fill(routes->ctx, source, tensor));
    }
    return VXC_OK;
}

void operands_close(operands *all) {
    for (int slot = 0; slot < OPERATOR_SLOTS && all->routes; slot++)
        vxc_tensor_free(all->routes->ctx, &all->tensors[slot]);
    *all = (operands){0};
}

vxc_status operands_call(const operands *all, const bench_operator *op, operator_call *out) {
    *out = (operator_call){.ctx = all->routes->ctx,
                           .set = all->routes->set,
                           .mode = op->mode,
                           .group_width = operator_group_width(op, all->choice.total)};
    TRY(routes_get(all->routes, op->route, &out->route));
    int64_t factor_rows = out->route.window ? vxc_kmap_volume(out->route.window) : all->routes->items;
    for (operator_slot slot = 0; slot < OPERATOR_SLOTS; slot++) {
        out->tensors[slot] = all->tensors[slot];
        out->tensors[slot].rows = rows_of(slot, out->route.in_rows, out->route.out_rows, factor_rows);
    }
    return VXC_OK;
}
