#include "fields/common/arguments.h"

static vxc_status check_one(vxc_context *ctx, const vxc_argument *a) {
    if (!a->tensor && a->role & VXC_OPTIONAL) return VXC_OK;
    VXC_TRY(vxc_check_tensor(ctx, a->name, a->tensor, a->types ? a->types : VXC_FLOAT_TYPES,
                             a->set ? VXC_ANY : a->rows, a->channels));
    return a->set ? vxc_check_set_rows(a->name, a->tensor, a->set) : VXC_OK;
}

vxc_status vxc_check_argument_list(vxc_context *ctx, const vxc_argument *arguments, size_t count) {
    const vxc_argument *end = arguments + count;
    for (const vxc_argument *a = arguments; a < end; a++) VXC_TRY(check_one(ctx, a));
    for (const vxc_argument *out = arguments; out < end; out++)
        for (const vxc_argument *other = arguments; other < end && out->role & VXC_OUTPUT; other++)
            if (other != out)
                VXC_TRY(vxc_check_apart(out->name, out->tensor, other->name, other->tensor, false));
    return VXC_OK;
}

vxc_status vxc_check_ragged(vxc_context *ctx, const char *name, const vxc_coords *set) {
    VXC_TRY(vxc_check_set(ctx, name, set));
    VXC_REQUIRE(vxc_is_ragged(set), "%s has coordinates, but must be ragged rows with a segment for each ray",
                name);
    return VXC_OK;
}
