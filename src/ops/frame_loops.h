/* The loops that begin and end a plan's frame, and record its stages. */
#ifndef VXC_OPS_FRAME_LOOPS_H
#define VXC_OPS_FRAME_LOOPS_H

#include <string.h>

#include "coords/hash/table.h"
#include "core/fault.h"
#include "kernels/common/vector.h"
#include "ops/plan_support.h"

typedef struct vxc_load_points_args {
    vxc_point_batch from, to;
    const int32_t *count;
    vxc_frame_record *record;
    vxc_set_state *stage;
    vxc_fault_sink faults;
} vxc_load_points_args;

VXC_INLINE void vxc_load_points_at(const vxc_load_points_args *a, int64_t i) {
    int64_t count = a->count ? *a->count : vxc_min(a->from.positions.rows, INT32_MAX);
    bool fits = count <= vxc_min(a->from.positions.rows, a->to.positions.rows);
    if (i == 0) {
        vxc_set_state state = {0, (int32_t)count, 0, 0, 0};
        vxc_frame_record blank = {0, 0, 0, 0};
        *a->stage = state;
        *a->record = blank;
        if (!fits) vxc_raise(a->faults, VXC_FAULT_OVERFLOW, count);
        if (count < 0) vxc_raise(a->faults, VXC_FAULT_COUNT, 0);
    }
    bool present = fits && i < count;
    double v[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) v[l] = (double)NAN;
    if (present && a->from.positions.data) vxc_load(&a->from.positions, i, 0, v);
    vxc_store(&a->to.positions, i, 0, v);
    *vxc_int_row(&a->to.batch, i) = present && a->from.batch.data ? *vxc_int_row(&a->from.batch, i) : 0;
    if (!present || !a->from.features.data) return;
    for (int64_t channel = 0; channel < a->to.features.channels; channel += VXC_VECTOR_WIDTH) {
        vxc_load(&a->from.features, i, channel, v);
        vxc_store(&a->to.features, i, channel, v);
    }
}
VXC_LOOP(vxc_load_points, vxc_load_points_args)

enum { VXC_UNPACKED_AT_ONCE = 16 };

/* `columns` are those from number `first` on, where the axes come before the features. */
typedef struct vxc_unpack_args {
    vxc_point_column columns[VXC_UNPACKED_AT_ONCE];
    int64_t first, count;
    bool big_endian;
    vxc_rows rows;
    vxc_point_batch to;
} vxc_unpack_args;

VXC_INLINE double vxc_read_field(const uint8_t *at, vxc_field_type type, bool big_endian) {
    const int32_t size = vxc_field_size(type), spare = 64 - 8 * size;
    uint64_t bits = 0;
    for (int32_t n = 0; n < size; n++) bits = bits << 8 | at[big_endian ? n : size - 1 - n];
    if (type == VXC_FIELD_FLOAT16) return vxc_widen_half((uint16_t)bits, false);
    if (type == VXC_FIELD_FLOAT32) {
        const uint32_t word = (uint32_t)bits;
        float value;
        memcpy(&value, &word, sizeof value);
        return value;
    }
    if (type == VXC_FIELD_FLOAT64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    const bool is_signed = type == VXC_FIELD_INT8 || type == VXC_FIELD_INT16 || type == VXC_FIELD_INT32 ||
                           type == VXC_FIELD_INT64;
    return is_signed ? (double)((int64_t)(bits << spare) >> spare) : (double)bits;
}

VXC_INLINE void vxc_unpack_at(const vxc_unpack_args *a, int64_t i) {
    if (i >= vxc_live(a->rows)) return;
    for (int64_t n = 0; n < a->count; n++) {
        const vxc_point_column *column = &a->columns[n];
        const int64_t feature = a->first + n - a->to.positions.channels;
        const vxc_tensor *to = feature < 0 ? &a->to.positions : &a->to.features;
        double v[VXC_VECTOR_WIDTH] = {column->scale};
        if (column->first)
            v[0] *= vxc_read_field(column->first + i * column->step, column->type, a->big_endian);
        vxc_store_at(vxc_address(to, i, feature < 0 ? a->first + n : feature), to->dtype, 1, v);
    }
}
VXC_LOOP(vxc_unpack, vxc_unpack_args)

typedef struct vxc_load_voxels_args {
    vxc_points voxels;
    vxc_rows rows;
    vxc_point_batch to;
} vxc_load_voxels_args;

VXC_INLINE void vxc_load_voxels_at(const vxc_load_voxels_args *a, int64_t i) {
    const bool present = i < vxc_live(a->rows);
    vxc_point p = {{0, 0, 0, 0, 0, 0, 0, 0}};
    if (present) p = vxc_get_point(a->voxels, i);
    double v[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) v[l] = present ? (double)p.v[(1 + l) % VXC_POINT_WIDTH] : (double)NAN;
    vxc_store(&a->to.positions, i, 0, v);
    *vxc_int_row(&a->to.batch, i) = p.v[0];
}
VXC_LOOP(vxc_load_voxels, vxc_load_voxels_args)

typedef struct vxc_store_rows_args {
    const int32_t *targets;
    int64_t items;
    vxc_points voxels;
    vxc_tensor out;
} vxc_store_rows_args;

VXC_INLINE void vxc_store_rows_at(const vxc_store_rows_args *a, int64_t i) {
    int32_t *to = vxc_int_row(&a->out, i);
    const int32_t row = to[VXC_COLUMN_OF_ROW] = i < a->items ? a->targets[i] : -1;
    if (a->out.channels < VXC_MAP_COLUMNS) return;
    to[VXC_COLUMN_OF_ITEM] = row < 0 ? -1 : (int32_t)i;
    to[VXC_COLUMN_OF_BATCH_ITEM] = row < 0 ? -1 : vxc_get_point(a->voxels, row).v[0];
}
VXC_LOOP(vxc_store_rows, vxc_store_rows_args)

typedef struct vxc_record_stage_args {
    const vxc_set_state *from;
    vxc_set_state *to;
} vxc_record_stage_args;

VXC_INLINE void vxc_record_stage_at(const vxc_record_stage_args *a, int64_t i) { a->to[i] = a->from[i]; }
VXC_LOOP(vxc_record_stage, vxc_record_stage_args)

#endif
