#include "core/fault.h"

vxc_fault_sink vxc_fault_sink_for(vxc_context *ctx, uint64_t set_id, uint64_t *word) {
    return (vxc_fault_sink){word, ctx->mailbox, vxc_fault_id(set_id)};
}

vxc_status vxc_report_fault(vxc_context *ctx, uint64_t word) {
    if (!word) return VXC_OK;
    uint64_t id = vxc_fault_id(word);
    uint64_t *slot = &ctx->mailbox->faults[id % VXC_FAULT_SLOTS];
    if (vxc_fault_id(*slot) == id) *slot = 0;
    if (vxc_fault_id(ctx->mailbox->spilled_fault) == id) ctx->mailbox->spilled_fault = 0;
    ctx->last_fault = word;

    int64_t detail = vxc_fault_detail(word);
    vxc_status status = VXC_ERR_RANGE;
    const char *cause = "gives a coordinate outside the range of int32";
    uint64_t kind = word >> VXC_FAULT_ID_BITS & 15;
    switch (kind) {
    case VXC_FAULT_OVERFLOW:
    case VXC_FAULT_RAGGED_OVERFLOW:
        return vxc_fail(VXC_ERR_OVERFLOW, "%s set %" PRIu64 " needs %" PRId64 " rows, more than its capacity",
                        kind == VXC_FAULT_OVERFLOW ? "coordinate" : "ragged", id, detail);
    case VXC_FAULT_NEGATIVE_LENGTH:
        return vxc_fail(status, "segment %" PRId64 " of ragged set %" PRIu64 " has a negative length", detail,
                        id);
    case VXC_FAULT_TOTAL_LENGTH:
        return vxc_fail(status, "the lengths of ragged set %" PRIu64 " add up to more than VXC_MAX_ROWS", id);
    case VXC_FAULT_NO_CELL:
        return vxc_fail(VXC_ERR_RANGE,
                        "row %" PRId64 " of coordinate set %" PRIu64 " is at no cell of the dense grid",
                        detail, id);
    case VXC_FAULT_COUNT: return vxc_fail(status, "frame->count is negative");
    case VXC_FAULT_DUPLICATE:
        status = VXC_ERR_DUPLICATE;
        cause = "is a duplicate of an earlier row; vxc_coords_unique() merges such rows";
        break;
    case VXC_FAULT_BATCH:
        cause = "has a batch index that is negative or not below options->batch_size";
        break;
    case VXC_FAULT_LATTICE:
        cause = "has a coordinate that is not a multiple of options->tensor_stride";
        break;
    default: break;
    }
    return vxc_fail(status, "input row %" PRId64 " of coordinate set %" PRIu64 " %s", detail, id, cause);
}

vxc_status vxc_report_unseen_fault(vxc_context *ctx) {
    uint64_t first = ctx->mailbox->spilled_fault;
    ctx->mailbox->spilled_fault = 0;
    for (int i = 0; i < VXC_FAULT_SLOTS; i++) {
        uint64_t word = ctx->mailbox->faults[i];
        if (word && (!first || vxc_fault_id(word) < vxc_fault_id(first))) first = word;
        ctx->mailbox->faults[i] = 0;
    }
    return vxc_report_fault(ctx, first);
}

vxc_status vxc_context_last_fault(const vxc_context *ctx, vxc_fault_info *info) {
    VXC_REQUIRE(ctx, "%s: ctx is NULL", __func__);
    uint64_t word = ctx->last_fault;
    vxc_fault_info last = {sizeof last, vxc_fault_id(word), word ? vxc_fault_detail(word) : 0};
    return vxc_blame(__func__, vxc_write_struct("info", &last, info));
}
