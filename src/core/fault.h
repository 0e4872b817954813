/* Faults that only a kernel can find, on their way to the host.
 *
 * A fault is one 64-bit word, so that a single store publishes it: the complement of a row or count in the
 * top 31 bits (the greatest word has the lowest row), 4 bits of kind, and the low 29 bits of the set's id. It
 * is kept in the set, and posted to the context's mailbox in case nobody asks the set. */
#ifndef VXC_CORE_FAULT_H
#define VXC_CORE_FAULT_H

#include "core/context.h"

VXC_BEGIN_C

typedef enum vxc_fault_kind {
    VXC_FAULT_BATCH = 1,
    VXC_FAULT_LATTICE,
    VXC_FAULT_INT32,
    VXC_FAULT_DUPLICATE,
    VXC_FAULT_COUNT,
    VXC_FAULT_OVERFLOW,
    VXC_FAULT_NEGATIVE_LENGTH,
    VXC_FAULT_TOTAL_LENGTH,
    VXC_FAULT_RAGGED_OVERFLOW,
    VXC_FAULT_NO_CELL /* of one call, not of the set, which does not keep it */
} vxc_fault_kind;

enum { VXC_FAULT_ID_BITS = 29, VXC_FAULT_DETAIL_SHIFT = 33 };

typedef struct vxc_fault_sink {
    uint64_t *word; /* zeroed; in the set, if the set is at fault */
    vxc_mailbox *mailbox;
    uint64_t id;
} vxc_fault_sink;

VXC_INLINE uint64_t vxc_fault_id(uint64_t word) { return word & ((UINT64_C(1) << VXC_FAULT_ID_BITS) - 1); }

VXC_INLINE int64_t vxc_fault_detail(uint64_t word) { return (int64_t)(~word >> VXC_FAULT_DETAIL_SHIFT); }

VXC_INLINE void vxc_raise(vxc_fault_sink sink, vxc_fault_kind kind, int64_t detail) {
    uint64_t word =
        ~(uint64_t)detail << VXC_FAULT_DETAIL_SHIFT | (uint64_t)kind << VXC_FAULT_ID_BITS | sink.id;
    if (vxc_atomic_max64(sink.word, word)) return;
    uint64_t *slot = &sink.mailbox->faults[sink.id % VXC_FAULT_SLOTS];
    if (!*slot)
        *slot = word;
    else if (vxc_fault_id(*slot) != sink.id)
        sink.mailbox->spilled_fault = word;
}

vxc_fault_sink vxc_fault_sink_for(vxc_context *ctx, uint64_t set_id, uint64_t *word);

/* The status and message of `word`, which then counts as reported. VXC_OK for 0. */
vxc_status vxc_report_fault(vxc_context *ctx, uint64_t word);

/* After a wait: reports the earliest fault in the mailbox and empties it. */
vxc_status vxc_report_unseen_fault(vxc_context *ctx);

VXC_END_C

#endif
