/* Loading several rows at once.
 *
 * vxc_load() branches on the type and the alignment, so a GPU's thread has only one such load in flight. That
 * is too little to fill the memory's bandwidth. A bundle branches once, and then starts all its loads. */
#ifndef VXC_KERNELS_COMMON_BUNDLE_H
#define VXC_KERNELS_COMMON_BUNDLE_H

#include "kernels/common/vector.h"

enum { VXC_BUNDLE = 4 };

// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is a declarator
#define VXC_EACH_OF_BUNDLE(index) VXC_UNROLL for (int index = 0; (index) < VXC_BUNDLE; (index)++)

/* v[n] is the vector at `channel` of row rows[n], or 0 if that is negative. */
VXC_GENERIC void vxc_load_bundle(const vxc_tensor *from, const int64_t *rows, int64_t channel,
                                 real (*v)[VXC_VECTOR_WIDTH]) {
#ifdef __CUDA_ARCH__
    const int64_t size = vxc_element_size(from->dtype), pitch = from->stride * size;
    const char *const column = (const char *)from->data + channel * size;
    const bool whole = pitch % 16 == 0 && vxc_is_whole_word(column, from->channels - channel);
    if (whole && size == 2) {
        vxc_half_vector halves[VXC_BUNDLE] = {};
        VXC_EACH_OF_BUNDLE(n)
        if (rows[n] >= 0) halves[n] = *(const vxc_half_vector *)(column + rows[n] * pitch);
        if (from->dtype == VXC_BF16) {
            VXC_EACH_OF_BUNDLE(n) vxc_widen_vector(halves[n], true, v[n]);
        } else {
            VXC_EACH_OF_BUNDLE(n) vxc_widen_vector(halves[n], false, v[n]);
        }
        return;
    }
    if (whole && size == 4) {
        VXC_EACH_OF_BUNDLE(n) {
            vxc_float_vector vector = {};
            if (rows[n] >= 0) vector = *(const vxc_float_vector *)(column + rows[n] * pitch);
            VXC_EACH_ELEMENT(l) v[n][l] = vector.values[l];
        }
        return;
    }
#endif
    VXC_EACH_OF_BUNDLE(n) {
        VXC_EACH_ELEMENT(l) v[n][l] = 0;
        if (rows[n] >= 0) vxc_load(from, rows[n], channel, v[n]);
    }
}

#endif
