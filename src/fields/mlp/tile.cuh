// A warp's tile of a matrix, as mma.sync holds it, and the tile of a grid's features.
#pragma once

#include "core/warp.cuh"
#include "fields/encoding/cell.h"

namespace vxc::mlp {

// A tile is 16 x 16. A thread holds four pairs of adjacent columns of it, as words or as 8 sums.
__device__ __forceinline__ int row_of(int pair) { return lane_index() / 4 + pair % 2 * 8; }
__device__ __forceinline__ int column_of(int pair) { return lane_index() % 4 * 2 + pair / 2 * 8; }

#define VXC_FOR(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

// As VXC_FOR, for a `count` from 1 to `most` that is not a constant.
#define VXC_FOR_FIRST(index, most, count)                                                                    \
    _Pragma("unroll") for (int index = 0; index < (most) && (!index || index < (count)); index++)

// Walks a thread's pairs along a row of tiles of a matrix, 8 columns at a time, from column 16 * `tile` on.
template <class Pair> struct Pairs {
    Pair *upper;
    int64_t down, across;

    __device__ __forceinline__ Pairs(const vxc_view &view, int64_t first, int tile)
        : upper(static_cast<Pair *>(view.data) +
                (vxc_view_index(&view, first + row_of(0), tile * 16 + column_of(0)) >> 1)),
          down(4 * view.row_stride), across(2 * view.pair_stride) {}

    // To be called for p = 0, 1, 2, 3 of each tile in turn. The asm keeps the compiler from working out each
    // address anew.
    __device__ __forceinline__ Pair *next(int p) {
        Pair *at = p % 2 ? upper + down : upper;
        if (p % 2) {
            upper += across;
            asm("" : "+l"(upper));
        }
        __builtin_assume(__isGlobal(at));
        return at;
    }
};

// Four levels of a grid, from `first` on. The four lanes that hold two rows of a tile take those points and
// their two sides, and then trade sums until each has one level of both. Levels past the last are padding.
template <bool Brain>
__device__ __forceinline__ void look_up_levels(const vxc_grid_args &grid, const float *point, int first,
                                               uint32_t &upper, uint32_t &lower) {
    const int side = lane_index() % 2, is_lower = lane_index() / 2 % 2;
    uint32_t pairs[4][VXC_CORNERS_OF_SIDE], words[2];
    float shares[4][VXC_CORNERS_OF_SIDE];
    bool inside = false;
    VXC_FOR(l, 4)
    inside = vxc_fetch_side(&grid, &grid.levels[min(first + l, grid.level_count - 1)], point, side, pairs[l],
                            shares[l]);
    VXC_FOR(w, 2) {
        float features[2];
        VXC_FOR(f, 2) {
            const float even = vxc_blend_side(pairs[2 * w], shares[2 * w], f, Brain),
                        odd = vxc_blend_side(pairs[2 * w + 1], shares[2 * w + 1], f, Brain);
            features[f] = (side ? odd : even) + __shfl_xor_sync(all_lanes, side ? even : odd, 1);
        }
        words[w] = inside && first + 2 * w + side < grid.level_count
                       ? vxc_narrow_pair(features[0], features[1], Brain)
                       : 0;
    }
    const uint32_t traded = __shfl_xor_sync(all_lanes, is_lower ? words[0] : words[1], 2);
    upper = is_lower ? traded : words[0], lower = is_lower ? words[1] : traded;
}

} // namespace vxc::mlp
