/* Reordering a layer's weights from another library's layout. */
#ifndef VXC_KERNELS_CONV_IMPORT_LOOPS_H
#define VXC_KERNELS_CONV_IMPORT_LOOPS_H

#include "kernels/common/vector.h"
#include "voxconv/coords.h"

/* How far apart, in elements of the saved array, are neighbours along each index. */
typedef struct vxc_weight_pitches {
    int64_t offset, in_channel, out_channel;
} vxc_weight_pitches;

typedef struct vxc_import_args {
    vxc_tensor saved, out;
    int64_t in_channels;
    vxc_weight_pitches pitch;
    int32_t size[VXC_MAX_DIMS]; /* of the saved offsets' axes, the last fastest; 1 past the last */
} vxc_import_args;

VXC_GENERIC void vxc_import_weights_at(const vxc_import_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->out.channels);
    int32_t j = (int32_t)vxc_div(at.row, a->in_channels);
    int64_t start = (at.row - j * a->in_channels) * a->pitch.in_channel;
    int32_t saved_j = 0;
    VXC_UNROLL
    for (int axis = 0; axis < VXC_MAX_DIMS; axis++) {
        saved_j = saved_j * a->size[axis] + j % a->size[axis];
        j /= a->size[axis];
    }
    start += saved_j * a->pitch.offset;
    real v[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) {
        int64_t element = start + vxc_min(at.channel + l, a->out.channels - 1) * a->pitch.out_channel;
        int64_t row = vxc_div(element, a->saved.channels);
        vxc_load_one(&a->saved, row, element - row * a->saved.channels, &v[l]);
    }
    vxc_store(&a->out, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_import_weights, vxc_import_args)

#endif
