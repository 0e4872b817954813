/* NMS on the CPU: the plain loops. */
#include "kernels/boxes/nms.h"

static bool survives(const vxc_suppression *s, int64_t slot, int32_t count) {
    const vxc_candidate own = s->candidates[slot];
    if (own.row < 0 || count - s->ranks[own.first] >= s->max_kept) return false;
    const vxc_reach reach = s->reaches[slot];
    for (const int32_t *rival = s->kept + s->ranks[own.first]; rival < s->kept + count; rival++)
        if (vxc_reaches_meet(s->reaches[*rival], reach) && vxc_suppresses(s, *rival, slot)) return false;
    return true;
}

vxc_status vxc_suppress_cpu(vxc_context *ctx, const vxc_suppression *s) {
    VXC_PASS_GATE(ctx, "suppressing", s->layout.slots);
    int32_t count = 0;
    for (int32_t slot = 0; slot < s->layout.slots; slot++) {
        s->ranks[slot] = count;
        if (survives(s, slot, count)) s->kept[count++] = slot;
    }
    s->ranks[s->layout.slots] = count;
    return VXC_OK;
}

static void soften_segments(const void *shared, int64_t begin, int64_t end, int32_t thread) {
    (void)thread;
    const vxc_suppression *s = shared;
    for (int64_t segment = begin; segment < end; segment++) {
        const int64_t first = vxc_first_slot(&s->layout, segment),
                      last = vxc_first_slot(&s->layout, segment + 1);
        for (int32_t count = 0, picked = -1; count < s->max_kept; count++) {
            vxc_contender best = {.row = -1};
            for (int64_t slot = first; slot < last; slot++)
                best = vxc_better(best, vxc_decay_slot(s, picked, (int32_t)slot));
            if (best.row < 0) break;
            vxc_record_pick(s, first + count, best);
            picked = best.slot;
        }
    }
}

vxc_status vxc_soften_cpu(vxc_context *ctx, const vxc_suppression *s) {
    return vxc_parallel(ctx, soften_segments, s, s->layout.segments.count, 1);
}
