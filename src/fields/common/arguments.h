/* Checks all the tensors of a call from one list. */
#ifndef VXC_FIELDS_COMMON_ARGUMENTS_H
#define VXC_FIELDS_COMMON_ARGUMENTS_H

#include "coords/sets/set.h"

enum { VXC_INPUT = 0, VXC_OUTPUT = 1, VXC_OPTIONAL = 2 };

typedef struct vxc_argument {
    const char *name;
    const vxc_tensor *tensor;
    int32_t role;
    const vxc_coords *set; /* if not NULL, it gives the rows */
    int64_t rows, channels;
    int32_t types; /* 0 for the floating ones */
} vxc_argument;

/* Checks them in order, and then that no output overlaps another tensor. The sets have been checked. */
vxc_status vxc_check_argument_list(vxc_context *ctx, const vxc_argument *arguments, size_t count);

#define VXC_CHECK_ARGUMENTS(ctx, ...)                                                                        \
    do {                                                                                                     \
        const vxc_argument argument_list[] = {__VA_ARGS__};                                                  \
        VXC_TRY(vxc_check_argument_list(ctx, argument_list, sizeof argument_list / sizeof *argument_list));  \
    } while (0)

/* The size of a tensor that is yet to be checked, for the entries after its own. */
static inline int64_t vxc_rows_of(const vxc_tensor *tensor) { return tensor ? tensor->rows : 0; }
static inline int64_t vxc_channels_of(const vxc_tensor *tensor) { return tensor ? tensor->channels : 0; }

/* Refuses all but ragged rows of this context. */
vxc_status vxc_check_ragged(vxc_context *ctx, const char *name, const vxc_coords *set);

#endif
