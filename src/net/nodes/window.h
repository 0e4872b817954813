/* What convolution and pooling share: a kernel shape, and a rule for the output's set. */
#ifndef VXC_NET_NODES_WINDOW_H
#define VXC_NET_NODES_WINDOW_H

#include "net/nodes/op.h"

/* A `more_keys`: `other` names the target, and `extent` is a grid's. */
unsigned vxc_op_window_keys(const vxc_node *node);

/* Sets the volume, and the tensor stride of the result. */
vxc_status vxc_op_check_window(vxc_op_check *c, const vxc_kernel_shape *shape);

/* Asks for the output's set and the kernel map. */
vxc_status vxc_op_route_window(vxc_op_route *r, const vxc_kernel_shape *shape);

#endif
