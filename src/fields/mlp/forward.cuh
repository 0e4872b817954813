// The fused MLP going forward, on mma.sync with fp32 sums.
//
// A warp takes 16 rows through every layer in its registers: the sums of one layer, rounded, are already the
// left operand of the next. Weights come from the cache, packed in the order of their fragments, so depth
// costs no shared memory.
#pragma once

#include "fields/mlp/shape.h"
#include "fields/mlp/tile.cuh"
#include "kernels/ptx/instructions.cuh"

namespace vxc::mlp {

constexpr int warps = 8, threads = 32 * warps, block_rows = 16 * warps;

template <int Tiles> constexpr int resident_blocks = Tiles <= 4 ? 2 : 1;

struct Args {
    vxc_mlp_pass pass;
    vxc_grid_args grid; // with no levels if the input is to be read
    int64_t blocks;
    uint4 *packed; // every matrix, and going backward every transpose after them
    uint4 *stash;
    float4 *partials;
};

__device__ inline int layer_of(const vxc_mlp *mlp, int64_t weight) {
    int layer = 0;
    while (vxc_layer_start(mlp, layer + 1) <= weight) layer++;
    return layer;
}

// An item is one thread's share of a tile, as a right operand. Tiles go by their inner index first.
__device__ inline void pack_at(const Args *a, int64_t item) {
    const vxc_mlp *mlp = &a->pass.mlp;
    const int64_t count = a->pass.weights.channels, element = item * 8 % count;
    const bool transposed = item * 8 >= count;
    if (!item && a->pass.grad_in_magnitude) *a->pass.grad_in_magnitude = 0;
    const int layer = layer_of(mlp, element);
    const int64_t start = vxc_layer_start(mlp, layer);
    const int inputs = vxc_layer_inputs(mlp, layer),
              tiles = (transposed ? inputs : vxc_layer_outputs(mlp, layer)) / 16;
    const int tile = static_cast<int>((element - start) / 256), thread = static_cast<int>(item % 32);
    const uint16_t *matrix = static_cast<const uint16_t *>(a->pass.weights.data) + start;
    uint32_t words[4];
    VXC_FOR(w, 4) {
        const int n = tile % tiles * 16 + w / 2 * 8 + thread / 4,
                  k = tile / tiles * 16 + w % 2 * 8 + thread % 4 * 2;
        const uint16_t *at = matrix + (transposed ? k * inputs + n : n * inputs + k);
        words[w] = at[0] | static_cast<uint32_t>(at[transposed ? inputs : 1]) << 16;
    }
    a->packed[item] = make_uint4(words[0], words[1], words[2], words[3]);
}

// These are calls, since a copy for each of a thread's values would be most of the kernel.
__device__ __noinline__ inline float2 fire(vxc_neuron neuron, float x) {
    float slope;
    const float y = vxc_fire(neuron, x, &slope);
    return make_float2(y, slope);
}

// `x` is the thread's share of 8 columns.
__device__ __noinline__ inline void store_outputs(const Args *a, int64_t first, int rows, int half,
                                                  float4 x) {
    const vxc_neuron neuron = a->pass.mlp.output_activation;
    const vxc_view out = a->pass.out;
    const float values[4] = {x.x, x.y, x.z, x.w};
    VXC_FOR(e, 4) {
        const int row = row_of(e / 2), column = half * 8 + column_of(0) + e % 2;
        if (row < rows && column < a->pass.mlp.outputs)
            vxc_set_float(&out, first + row, column,
                          neuron == VXC_NEURON_NONE ? values[e] : fire(neuron, values[e]).x);
    }
}

// Each half that has its sign bit set becomes 0. The NaN that narrowing gives has none.
__device__ __forceinline__ uint32_t rectify_pair(uint32_t pair) {
    uint32_t signs;
    asm("prmt.b32 %0, %1, 0, 0xBB99;" : "=r"(signs) : "r"(pair));
    return pair & ~signs;
}

// One warp's 16 rows, in a network that is `Tiles` tiles wide.
template <vxc_dtype Type, int Tiles> struct Rows {
    static constexpr bool brain = Type == VXC_BF16;
    using Words = uint32_t[Tiles][4];

    const Args &a;
    int64_t first;
    int rows;     // from `first` to the last that is live, so perhaps over 16 or below 0
    uint4 *stash; // the thread's own
    float sums[Tiles][8];
    Words words; // the input of the present layer

    __device__ __forceinline__ const vxc_mlp *mlp() const { return &a.pass.mlp; }
    __device__ __forceinline__ int input_tiles() const { return mlp()->inputs >> 4; }

    __device__ __forceinline__ int output_tiles(int layer) const {
        return vxc_layer_outputs(mlp(), layer) >> 4;
    }

    // Among the tiles of all matrices.
    __device__ __forceinline__ int first_tile(int layer) const {
        return layer ? (input_tiles() + (layer - 1) * Tiles) * Tiles : 0;
    }

    __device__ __forceinline__ const uint4 *matrix(int layer) const {
        return a.packed + (first_tile(layer) * 32 + lane_index());
    }

    // The slope of these follows from their value.
    __device__ __forceinline__ bool is_piecewise_linear() const {
        return mlp()->activation <= VXC_NEURON_LEAKY_RELU;
    }

    __device__ __forceinline__ float leak() const {
        return mlp()->activation == VXC_NEURON_RELU   ? 0.0f
               : mlp()->activation == VXC_NEURON_NONE ? 1.0f
                                                      : 0.01f;
    }

    // The last layer's input needs no slot, since it stays in `words`.
    __device__ __forceinline__ uint4 *stashed(int layer, bool slopes) const {
        return stash + (layer - 1 + (slopes ? mlp()->layers - 2 : 0)) * Tiles * threads;
    }

    __device__ __forceinline__ void put(uint4 *to) const {
        VXC_FOR(t, Tiles) to[t * threads] = make_uint4(words[t][0], words[t][1], words[t][2], words[t][3]);
    }

    __device__ __forceinline__ void get(const uint4 *from) {
        VXC_FOR(t, Tiles) {
            const uint4 four = from[t * threads];
            words[t][0] = four.x, words[t][1] = four.y, words[t][2] = four.z, words[t][3] = four.w;
        }
    }

    __device__ __forceinline__ void clear() { VXC_FOR(t, Tiles) VXC_FOR(e, 8) sums[t][e] = 0; }

    __device__ __forceinline__ void narrow(Words &to) const {
        VXC_FOR(t, Tiles)
        VXC_FOR(p, 4) to[t][p] = vxc_narrow_pair(sums[t][2 * p], sums[t][2 * p + 1], brain);
    }

    __device__ __forceinline__ void multiply_tile(int t, const uint32_t (&left)[4], const uint4 *right) {
        const uint4 b = *right;
        mma<Type>(sums[t], left, b.x, b.y);
        mma<Type>(sums[t] + 4, left, b.z, b.w);
    }

    // Adds left[0 .. inner) times a matrix that is as wide as the network.
    __device__ __forceinline__ void multiply_rows(const Words &left, int inner, const uint4 *right) {
        VXC_FOR_FIRST(k, Tiles, inner)
        VXC_FOR(t, Tiles) multiply_tile(t, left[k], right + (k * Tiles + t) * 32);
    }

    // Adds `left` times a matrix that has `across` tiles in a row, of which `count` are taken.
    __device__ __forceinline__ void multiply_columns(const Words &left, const uint4 *right, int across,
                                                     int count) {
        VXC_FOR_FIRST(t, Tiles, count)
        VXC_FOR(k, Tiles) multiply_tile(t, left[k], right + k * across * 32 + t * 32);
    }

    // The input may be wider than the network, and is then taken in runs. Returns the tiles of this run.
    __device__ __forceinline__ int run_from(int tile) const { return min(Tiles, input_tiles() - tile); }

    __device__ __forceinline__ void load_input(int tile) {
        Pairs<const uint32_t> in(a.pass.in, first, tile);
        VXC_FOR_FIRST(t, Tiles, run_from(tile)) VXC_FOR(p, 4) {
            const uint32_t *at = in.next(p);
            words[t][p] = row_of(p) < rows ? *at : 0;
        }
    }

    template <bool Stash> __device__ __forceinline__ void activate(int next_layer) {
        if (mlp()->activation == VXC_NEURON_RELU) {
            narrow(words);
            VXC_FOR(t, Tiles) VXC_FOR(p, 4) words[t][p] = rectify_pair(words[t][p]);
        } else if (is_piecewise_linear()) {
            const float below = leak();
            VXC_FOR(t, Tiles) VXC_FOR(e, 8) if (sums[t][e] < 0) sums[t][e] *= below;
            narrow(words);
        } else {
            VXC_FOR(t, Tiles) VXC_FOR(p, 4) {
                const float2 low = fire(mlp()->activation, sums[t][2 * p]),
                             high = fire(mlp()->activation, sums[t][2 * p + 1]);
                sums[t][2 * p] = low.x, sums[t][2 * p + 1] = high.x;
                if (Stash) words[t][p] = vxc_narrow_pair(low.y, high.y, brain);
            }
            if (Stash) put(stashed(next_layer, true));
            narrow(words);
        }
    }

    __device__ __forceinline__ void multiply_input() {
        clear();
        for (int tile = 0; tile < input_tiles(); tile += Tiles) {
            load_input(tile);
            multiply_rows(words, run_from(tile), matrix(0) + tile * Tiles * 32);
        }
    }

    // The same on features that are looked up a tile at a time. There must be a live row.
    __device__ __forceinline__ void multiply_grid() {
        float point[VXC_GRID_AXES];
        vxc_read_point(&a.grid, first + min(row_of(lane_index() / 2), rows - 1), true, point);
        Pairs<uint32_t> saved(a.pass.in, first, 0);
        clear();
        for (int tile = 0; tile < input_tiles(); tile++) {
            VXC_FOR(half, 2)
            look_up_levels<brain>(a.grid, point, 8 * tile + 4 * half, words[0][2 * half],
                                  words[0][2 * half + 1]);
            if (a.pass.in.data) VXC_FOR(p, 4) {
                    uint32_t *at = saved.next(p);
                    if (row_of(p) < rows) *at = words[0][p];
                }
            multiply_rows(words, 1, matrix(0) + tile * Tiles * 32);
        }
    }

    // From the first layer's sums to the last one's.
    template <bool Stash> __device__ __forceinline__ void go_forward() {
        for (int layer = 1;; layer++) {
            activate<Stash>(layer);
            clear();
            if (layer + 1 == mlp()->layers)
                return multiply_columns(words, matrix(layer), output_tiles(layer), output_tiles(layer));
            if (Stash) put(stashed(layer, false));
            multiply_rows(words, Tiles, matrix(layer));
        }
    }

    __device__ __forceinline__ float4 half_tile(int half) const {
        const float *four = sums[half / 2] + half % 2 * 4;
        return make_float4(four[0], four[1], four[2], four[3]);
    }
};

template <vxc_dtype Type, int Tiles>
__global__ void __launch_bounds__(threads, resident_blocks<Tiles>)
    forward_kernel(const __grid_constant__ Args a) {
    await_previous_kernel();
    const int64_t live = vxc_live(a.pass.rows);
    for (int64_t first = int64_t{blockIdx.x} * block_rows + warp_index() * 16; first < live;
         first += a.blocks * block_rows) {
        Rows<Type, Tiles> rows{a, first, static_cast<int>(live - first), nullptr, {}, {}};
        if (a.grid.level_count)
            rows.multiply_grid();
        else
            rows.multiply_input();
        rows.template go_forward<false>();
        VXC_FOR_FIRST(half, 2 * Tiles, (a.pass.mlp.outputs + 7) / 8)
        store_outputs(&a, first, rows.rows, half, rows.half_tile(half));
    }
}

} // namespace vxc::mlp
