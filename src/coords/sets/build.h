/* Builds a set from candidates. */
#ifndef VXC_COORDS_SETS_BUILD_H
#define VXC_COORDS_SETS_BUILD_H

#include "coords/sets/candidates.h"
#include "coords/sets/set.h"

typedef struct vxc_source {
    int64_t count;     /* of candidates */
    int64_t most_rows; /* if not 0, a limit on the distinct ones that is known in advance */
    /* Proposes or drops every candidate. `scratch` has been allocated by then. */
    vxc_status (*propose)(vxc_context *ctx, const vxc_candidates *to, void *args, int64_t count);
    void *args;
    vxc_layout scratch; /* what `propose` needs, to share the builder's allocation */
    bool distinct;      /* a repeated candidate is a fault */
    int32_t *targets;   /* receives each candidate's row or -1; may be NULL */
} vxc_source;

/* `options` has been checked. On the CPU a fault in the data fails the call. */
vxc_status vxc_set_build(vxc_manager *manager, const vxc_coords_options *options, vxc_source *source,
                         vxc_coords **out);

#endif
