/* A Bloom filter of a table's bricks, a sixteenth of the table's size. A CPU can rule out most absent bricks
 * with one word from its cache, where the table would take several trips to memory. */
#ifndef VXC_COORDS_SIEVE_H
#define VXC_COORDS_SIEVE_H

#include "coords/table.h"
#include "core/memory.h"

typedef struct vxc_sieve {
    uint32_t *words;
    uint32_t size; /* 0 until it is filled */
} vxc_sieve;

VXC_INLINE uint32_t *vxc_sieve_word(vxc_sieve sieve, uint32_t hash) {
    return &sieve.words[vxc_pick(hash, sieve.size)];
}

VXC_INLINE uint32_t vxc_sieve_bits(uint32_t hash) { return 1U << hash % 32 | 1U << hash / 32 % 32; }

/* False only if no brick's key has that hash. Other threads may be filling the sieve. */
VXC_INLINE bool vxc_sieve_passes(vxc_sieve sieve, uint32_t hash) {
    return !(vxc_sieve_bits(hash) & ~__atomic_load_n(vxc_sieve_word(sieve, hash), __ATOMIC_RELAXED));
}

/* Adds room for a sieve of up to `most_rows` to `layout`. Once that is allocated, it can be filled. */
void vxc_sieve_reserve(vxc_sieve *sieve, int64_t most_rows, vxc_layout *layout);

/* The table has up to three axes. `rows` is its count, and is not 0. */
vxc_status vxc_sieve_fill(vxc_context *ctx, vxc_sieve *sieve, const vxc_table *table, int64_t rows);

#endif
