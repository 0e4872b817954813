/* What the operators on boxes share. */
#ifndef VXC_OPS_BOXES_H
#define VXC_OPS_BOXES_H

#include "coords/rowmap/rowmap.h"
#include "kernels/boxes/nms.h"

/* `field` names the kind in a message. */
vxc_status vxc_check_box_kind(const char *field, vxc_box_kind kind, bool may_be_center);

/* With no rows they may have any number of columns. */
vxc_status vxc_check_boxes(const vxc_context *ctx, const char *name, const vxc_tensor *boxes,
                           vxc_box_kind kind, int64_t rows);

/* Adds the arrays of greedy NMS, for s->layout.slots. */
void vxc_reserve_suppression(const vxc_context *ctx, vxc_suppression *s, vxc_layout *scratch);

vxc_status vxc_suppress(vxc_context *ctx, const vxc_suppression *s);

/* Fills `survivors`, which are new and empty, and their map to `to`. The caller releases both. */
vxc_status vxc_gather_survivors(const vxc_suppression *s, vxc_coords *survivors, vxc_extent to,
                                vxc_rowmap **map);

#endif
