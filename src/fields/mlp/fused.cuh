// The fused MLP's kernels, on mma.sync with fp32 sums.
//
// A warp takes 16 rows through every layer in its registers: the sums of one layer, rounded, are already the
// left operand of the next. Weights come from the cache, packed in the order of their fragments, so depth
// costs no shared memory.
//
// Going backward, a block recomputes its 128 rows and stashes each layer's input. For a matrix's gradient the
// rows are the inner dimension, so there both operands pass through shared memory. Each block keeps its own
// partial sums, which a last kernel adds in order.
#pragma once

#include "fields/common/magnitude.h"
#include "fields/mlp/shape.h"
#include "kernels/ptx/instructions.cuh"

namespace vxc::mlp {

constexpr int warps = 8, threads = 32 * warps, block_rows = 16 * warps;

struct Args {
    vxc_mlp_pass pass;
    uint4 *packed; // every matrix, and going backward every transpose after them
    uint4 *stash;
    float *partials;
    int64_t blocks;
};

// A tile is 16 x 16. A thread holds four pairs of adjacent columns of it, as words or as 8 sums.
__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x % 32); }
__device__ __forceinline__ int warp() { return static_cast<int>(threadIdx.x / 32); }
__device__ __forceinline__ int row_of(int pair) { return lane() / 4 + pair % 2 * 8; }
__device__ __forceinline__ int column_of(int pair) { return lane() % 4 * 2 + pair / 2 * 8; }

#define VXC_FOR(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

// An item is one thread's share of a tile, as a right operand. Tiles go by their inner index first.
__device__ inline void pack_at(const Args *a, int64_t item) {
    const vxc_mlp *mlp = &a->pass.mlp;
    const int64_t count = a->pass.weights.channels, element = item * 8 % count;
    const bool transposed = item * 8 >= count;
    int layer = 0;
    while (vxc_layer_start(mlp, layer + 1) <= element) layer++;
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

__device__ inline void add_partials_at(const Args *a, int64_t i) {
    const vxc_tensor *out = &a->pass.grad_weights;
    float sum = 0;
#pragma unroll 16
    for (int64_t block = 0; block < a->blocks; block++) sum += a->partials[block * out->channels + i];
    vxc_set_float_at(out->data, out->dtype, i, sum);
}

// These three are calls, since a copy for each of a thread's values would be most of the kernel.
__device__ __noinline__ inline float2 fire(vxc_neuron neuron, float x) {
    float slope;
    const float y = vxc_fire(neuron, x, &slope);
    return make_float2(y, slope);
}

__device__ __noinline__ inline void store_output(const Args *a, int64_t row, int column, float x) {
    const vxc_neuron neuron = a->pass.mlp.output_activation;
    vxc_set_float(&a->pass.out, row, column, neuron == VXC_NEURON_NONE ? x : fire(neuron, x).x);
}

__device__ __noinline__ inline float output_gradient(const Args *a, int64_t row, int column, float x) {
    const vxc_neuron neuron = a->pass.mlp.output_activation;
    return vxc_get_float(&a->pass.grad_out, row, column) *
           (neuron == VXC_NEURON_NONE ? 1 : fire(neuron, x).y);
}

// One warp's 16 rows, in a network that is `Tiles` tiles wide.
template <vxc_dtype Type, int Tiles> struct Rows {
    static constexpr bool brain = Type == VXC_BF16;
    static constexpr int pitch = Tiles * 16 + 8; // in shared memory; the 8 spread a column over the banks
    static constexpr size_t shared_bytes =
        2 * block_rows * pitch * sizeof(uint16_t) + warps * sizeof(uint32_t);
    using Words = uint32_t[Tiles][4];

    const Args &a;
    int64_t first, live;
    float sums[Tiles][8];

    __device__ __forceinline__ const vxc_mlp *mlp() const { return &a.pass.mlp; }

    // The slope of these follows from their value.
    __device__ __forceinline__ bool is_piecewise_linear() const {
        return mlp()->activation <= VXC_NEURON_LEAKY_RELU;
    }

    __device__ __forceinline__ float leak() const {
        return mlp()->activation == VXC_NEURON_RELU   ? 0.0f
               : mlp()->activation == VXC_NEURON_NONE ? 1.0f
                                                      : 0.01f;
    }

    __device__ __forceinline__ const uint4 *matrix(int layer, bool transposed) const {
        return a.packed + (vxc_layer_start(mlp(), layer) + (transposed ? a.pass.weights.channels : 0)) / 8 +
               lane();
    }

    __device__ __forceinline__ uint4 *stashed(int layer, bool slopes) const {
        const int64_t slot = (int64_t{blockIdx.x} * (mlp()->layers - 1) + layer - 1) * 2 + slopes;
        return a.stash + slot * Tiles * threads + threadIdx.x;
    }

    static __device__ __forceinline__ void put(uint4 *to, const Words &words) {
        VXC_FOR(t, Tiles) to[t * threads] = make_uint4(words[t][0], words[t][1], words[t][2], words[t][3]);
    }

    static __device__ __forceinline__ void get(const uint4 *from, Words &words) {
        VXC_FOR(t, Tiles) {
            const uint4 four = from[t * threads];
            words[t][0] = four.x, words[t][1] = four.y, words[t][2] = four.z, words[t][3] = four.w;
        }
    }

    __device__ __forceinline__ void clear() { VXC_FOR(t, Tiles) VXC_FOR(e, 8) sums[t][e] = 0; }

    __device__ __forceinline__ void narrow(Words &words) const {
        VXC_FOR(t, Tiles)
        VXC_FOR(p, 4) words[t][p] = vxc_narrow_pair(sums[t][2 * p], sums[t][2 * p + 1], brain);
    }

    // Adds left[0 .. inner) times a matrix that has `across` tiles in a row, of which `count` are taken.
    __device__ __forceinline__ void multiply(const Words &left, int inner, const uint4 *right, int across,
                                             int count) {
        VXC_FOR(k, Tiles) if (k < inner) VXC_FOR(t, Tiles) if (t < count) {
            const uint4 b = right[(k * across + t) * 32];
            mma<Type>(sums[t], left[k], b.x, b.y);
            mma<Type>(sums[t] + 4, left[k], b.z, b.w);
        }
    }

    // The input may be wider than the network, and is then taken in runs. Returns the tiles of this run.
    __device__ __forceinline__ int run_from(int tile) const {
        return static_cast<int>(vxc_min(Tiles, mlp()->inputs / 16 - tile));
    }

    // Only the last line depends on `t` and `p`, so the rest is worked out once for a run.
    template <class Pair>
    __device__ __forceinline__ Pair *pair_in(const vxc_view &view, int tile, int t, int p) const {
        Pair *corner = static_cast<Pair *>(view.data) +
                       (vxc_view_index(&view, first + row_of(0), tile * 16 + column_of(0)) >> 1);
        return corner + p % 2 * 4 * view.row_stride + (2 * t + p / 2) * 2 * view.pair_stride;
    }

    __device__ __forceinline__ void load_input(int tile, Words &words) const {
        VXC_FOR(t, Tiles)
        VXC_FOR(p, 4)
        words[t][p] = t < run_from(tile) && first + row_of(p) < live
                          ? *pair_in<const uint32_t>(a.pass.in, tile, t, p)
                          : 0;
    }

    template <bool Stash> __device__ __forceinline__ void activate(int next_layer, Words &words) {
        if (is_piecewise_linear()) {
            const float below = leak();
            VXC_FOR(t, Tiles)
            VXC_FOR(e, 8) if (sums[t][e] < 0) sums[t][e] = below != 0 ? sums[t][e] * below : 0;
        } else {
            VXC_FOR(t, Tiles) VXC_FOR(p, 4) {
                const float2 low = fire(mlp()->activation, sums[t][2 * p]),
                             high = fire(mlp()->activation, sums[t][2 * p + 1]);
                sums[t][2 * p] = low.x, sums[t][2 * p + 1] = high.x;
                if (Stash) words[t][p] = vxc_narrow_pair(low.y, high.y, brain);
            }
            if (Stash) put(stashed(next_layer, true), words);
        }
        narrow(words);
        if (Stash) put(stashed(next_layer, false), words);
    }

    // Leaves the last layer's sums.
    template <bool Stash> __device__ __forceinline__ void go_forward() {
        Words words;
        clear();
        for (int tile = 0; tile < mlp()->inputs / 16; tile += Tiles) {
            load_input(tile, words);
            multiply(words, run_from(tile), matrix(0, false) + tile * Tiles * 32, Tiles, Tiles);
        }
        for (int layer = 1; layer < mlp()->layers; layer++) {
            const int tiles = vxc_layer_outputs(mlp(), layer) / 16;
            activate<Stash>(layer, words);
            clear();
            multiply(words, Tiles, matrix(layer, false), tiles, tiles);
        }
    }

    __device__ __forceinline__ bool is_output(int t, int e) const {
        return t * 16 + column_of(e / 2) + e % 2 < mlp()->outputs && first + row_of(e / 2) < live;
    }

    __device__ __forceinline__ void store_outputs() const {
        VXC_FOR(half, 2 * Tiles) {
            if (half * 8 >= mlp()->outputs) return;
            VXC_FOR(quarter, 4) {
                const int t = half / 2, e = half % 2 * 4 + quarter;
                if (is_output(t, e))
                    store_output(&a, first + row_of(e / 2), t * 16 + column_of(e / 2) + e % 2, sums[t][e]);
            }
        }
    }

    // Turns the last sums into their gradient, scaled by a power of two that the whole block shares. Returns
    // its inverse.
    __device__ __forceinline__ float start_backward(uint32_t *of_warps) {
        float largest = 0;
        VXC_FOR(t, Tiles) VXC_FOR(e, 8) {
            const int column = t * 16 + column_of(e / 2) + e % 2;
            sums[t][e] = is_output(t, e) ? output_gradient(&a, first + row_of(e / 2), column, sums[t][e]) : 0;
            largest = fmaxf(largest, fabsf(sums[t][e]));
        }
        VXC_FOR(bit, 5) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 1 << bit));
        if (!lane()) of_warps[warp()] = vxc_magnitude_of(largest);
        __syncthreads();
        uint32_t magnitude = 0;
        VXC_FOR(w, warps) magnitude = magnitude > of_warps[w] ? magnitude : of_warps[w];
        __syncthreads();
        const int shift =
            static_cast<int>(vxc_max(-120, vxc_min(vxc_shift_to(magnitude, VXC_GRADIENT_TOP), 120)));
        const float up = ldexpf(1, shift);
        VXC_FOR(t, Tiles) VXC_FOR(e, 8) sums[t][e] *= up;
        return ldexpf(1, -shift);
    }

    static __device__ __forceinline__ void share(uint16_t *to, const Words &words) {
        VXC_FOR(t, Tiles)
        VXC_FOR(p, 4) * reinterpret_cast<uint32_t *>(to + (warp() * 16 + row_of(p)) * pitch + t * 16 +
                                                     column_of(p)) = words[t][p];
    }

    // The block adds transpose(gradients) * inputs to `count` tiles in each row of a matrix's partial sums.
    __device__ __forceinline__ void add_weight_gradient(const uint16_t *gradients, const uint16_t *inputs,
                                                        int layer, int tile, int count, float down,
                                                        bool fresh) const {
        const int width = vxc_layer_inputs(mlp(), layer), quarter = lane() / 8;
        float *partial =
            a.partials + blockIdx.x * a.pass.weights.channels + vxc_layer_start(mlp(), layer) + tile * 16;
        __syncthreads();
        for (int i = warp(); i < vxc_layer_outputs(mlp(), layer) / 16 * count; i += warps) {
            const int m = i / count * 16, n = i % count * 16;
            float product[8] = {};
            float2 *own = reinterpret_cast<float2 *>(partial + (m + row_of(0)) * width + n + column_of(0)),
                   old[4];
            VXC_FOR(p, 4) old[p] = fresh ? make_float2(0, 0) : own[p % 2 * 4 * width + p / 2 * 4];
            VXC_FOR(k, warps) {
                uint32_t left[4], right[4];
                const int row = k * 16 + lane() % 8;
                load_matrices_transposed(
                    left, shared_address(gradients + (row + quarter / 2 * 8) * pitch + m + quarter % 2 * 8));
                load_matrices_transposed(
                    right, shared_address(inputs + (row + quarter % 2 * 8) * pitch + n + quarter / 2 * 8));
                mma<Type>(product, left, right[0], right[1]);
                mma<Type>(product + 4, left, right[2], right[3]);
            }
            VXC_FOR(p, 4)
            own[p % 2 * 4 * width + p / 2 * 4] =
                make_float2(old[p].x + product[2 * p] * down, old[p].y + product[2 * p + 1] * down);
        }
        __syncthreads();
    }

    // `words` holds the layer's input.
    __device__ __forceinline__ void apply_slopes(int layer, Words &words) {
        const bool linear = is_piecewise_linear();
        const float below = leak();
        if (!linear) get(stashed(layer, true), words);
        VXC_FOR(t, Tiles) VXC_FOR(e, 8) {
            const float x = vxc_widen_half(static_cast<uint16_t>(words[t][e / 2] >> e % 2 * 16), brain);
            sums[t][e] *= !linear ? x : x > 0 ? 1 : below;
        }
    }

    __device__ __forceinline__ void store_input_gradient(int tile, float down) const {
        VXC_FOR(t, Tiles) VXC_FOR(p, 4) if (t < run_from(tile) && first + row_of(p) < live) {
            *pair_in<float2>(a.pass.grad_in, tile, t, p) =
                make_float2(sums[t][2 * p] * down, sums[t][2 * p + 1] * down);
        }
    }

    __device__ __forceinline__ void go_backward(uint16_t *shared, bool fresh) {
        uint16_t *gradients = shared, *inputs = shared + block_rows * pitch;
        const float down = start_backward(reinterpret_cast<uint32_t *>(inputs + block_rows * pitch));
        for (int layer = mlp()->layers - 1; layer >= 0; layer--) {
            const int across = vxc_layer_inputs(mlp(), layer) / 16,
                      inner = vxc_layer_outputs(mlp(), layer) / 16;
            Words gradient, words;
            narrow(gradient);
            if (a.partials) share(gradients, gradient);
            for (int tile = 0; tile < across; tile += Tiles) {
                const int count = layer ? Tiles : run_from(tile);
                if (layer)
                    get(stashed(layer, false), words);
                else
                    load_input(tile, words);
                if (a.partials) {
                    share(inputs, words);
                    add_weight_gradient(gradients, inputs, layer, tile, count, down, fresh);
                }
                if (!layer && !a.pass.grad_in.data) continue;
                clear();
                multiply(gradient, inner, matrix(layer, true) + tile * 32, across, count);
                if (layer)
                    apply_slopes(layer, words);
                else
                    store_input_gradient(tile, down);
            }
        }
    }
};

template <int Tiles> constexpr int resident_blocks = Tiles <= 4 ? 2 : 1;

// Every block has a first turn, even with no rows, so that its partial sums are written.
template <vxc_dtype Type, int Tiles, bool Backward>
__global__ void __launch_bounds__(threads, resident_blocks<Tiles>) kernel(const __grid_constant__ Args a) {
    extern __shared__ uint4 shared_words[];
    await_previous_kernel();
    const int64_t live = vxc_live(a.pass.rows), own = int64_t{blockIdx.x} * block_rows;
    for (int64_t first = own; first == own || first < live; first += a.blocks * block_rows) {
        Rows<Type, Tiles> rows{a, first + warp() * 16, live, {}};
        rows.template go_forward<Backward>();
        if constexpr (Backward)
            rows.go_backward(reinterpret_cast<uint16_t *>(shared_words), first == own);
        else
            rows.store_outputs();
    }
}

#undef VXC_FOR

} // namespace vxc::mlp
