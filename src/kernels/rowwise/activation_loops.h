/* The loop that applies an activation function, or its gradient. */
#ifndef VXC_KERNELS_ROWWISE_ACTIVATION_LOOPS_H
#define VXC_KERNELS_ROWWISE_ACTIVATION_LOOPS_H

#include "kernels/rowwise/activations.h"

typedef struct vxc_activate_args {
    vxc_activation activation;
    double alpha;
    vxc_tensor in;
    vxc_tensor grad_out; /* no data in the forward direction */
    vxc_tensor out;
    vxc_rows rows;
} vxc_activate_args;

VXC_GENERIC void vxc_activate_at(const vxc_activate_args *a, int64_t i) {
    vxc_place at = vxc_place_of(i, a->in.channels);
    if (at.row >= vxc_live(a->rows)) return;
    real alpha = (real)a->alpha;
    real v[VXC_VECTOR_WIDTH];
    vxc_load(&a->in, at.row, at.channel, v);
    if (a->grad_out.data) {
        real grad[VXC_VECTOR_WIDTH];
        vxc_load(&a->grad_out, at.row, at.channel, grad);
        VXC_EACH_ELEMENT(l) v[l] = vxc_activation_gradient(a->activation, alpha, v[l], grad[l]);
    } else {
        VXC_EACH_ELEMENT(l) v[l] = vxc_activated(a->activation, alpha, v[l]);
    }
    vxc_store(&a->out, at.row, at.channel, v);
}
VXC_REAL_LOOP(vxc_activate, vxc_activate_args)

#endif
