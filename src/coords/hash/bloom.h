/* A Bloom filter of a table's bricks, a sixteenth of the table's size. A CPU can rule out most absent bricks
 * with one word from its cache, where the table would take several trips to memory. */
#ifndef VXC_COORDS_HASH_BLOOM_H
#define VXC_COORDS_HASH_BLOOM_H

#include "coords/hash/table.h"
#include "core/memory.h"

typedef struct vxc_bloom {
    uint32_t *words;
    uint32_t size; /* 0 until it is filled */
} vxc_bloom;

VXC_INLINE uint32_t *vxc_bloom_word(vxc_bloom bloom, uint32_t hash) {
    return &bloom.words[vxc_pick(hash, bloom.size)];
}

VXC_INLINE uint32_t vxc_bloom_bits(uint32_t hash) { return 1U << hash % 32 | 1U << hash / 32 % 32; }

/* False only if no brick's key has that hash. Other threads may be filling the Bloom filter. */
VXC_INLINE bool vxc_bloom_passes(vxc_bloom bloom, uint32_t hash) {
    return !(vxc_bloom_bits(hash) & ~__atomic_load_n(vxc_bloom_word(bloom, hash), __ATOMIC_RELAXED));
}

/* Adds room for a Bloom filter of up to `most_rows` to `layout`. Once that is allocated, it can be filled. */
void vxc_bloom_reserve(vxc_bloom *bloom, int64_t most_rows, vxc_layout *layout);

/* The table has up to three axes. `rows` is its count, and is not 0. */
vxc_status vxc_bloom_fill(vxc_context *ctx, vxc_bloom *bloom, const vxc_table *table, int64_t rows);

#endif
