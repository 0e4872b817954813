// The fused MLP going backward.
//
// A block recomputes its 128 rows and stashes each layer's input. For a matrix's gradient the rows are the
// inner dimension, so there both operands pass through shared memory. Each block keeps its own partial sums,
// tile by tile in the order of their fragments, and a last kernel adds them in a fixed order.
#pragma once

#include "fields/common/magnitude.h"
#include "fields/mlp/forward.cuh"

namespace vxc::mlp {

constexpr int adders = 4; // lanes that share the blocks of one weight

// A warp takes 8 adjacent partial sums.
__device__ inline void add_partials_at(const Args *a, int64_t item) {
    const vxc_mlp *mlp = &a->pass.mlp;
    const vxc_tensor *out = &a->pass.grad_weights;
    const int64_t i = item / 32 * 8 + lane_index() % 8;
    float sum = 0;
#pragma unroll 16
    for (int64_t block = lane_index() / 8; block < a->blocks; block += adders)
        sum += reinterpret_cast<const float *>(a->partials)[block * out->channels + i];
    sum += __shfl_xor_sync(all_lanes, sum, 8);
    sum += __shfl_xor_sync(all_lanes, sum, 16);
    const int layer = layer_of(mlp, i), inputs = vxc_layer_inputs(mlp, layer);
    const int64_t start = vxc_layer_start(mlp, layer);
    const int own = static_cast<int>(i - start), tile = own / 256, thread = own / 4 % 32;
    const int row = tile / (inputs / 16) * 16 + thread / 4 + own % 4 / 2 * 8,
              column = tile % (inputs / 16) * 16 + own / 128 % 2 * 8 + thread % 4 * 2 + own % 2;
    if (lane_index() < 8) vxc_set_float_at(out->data, out->dtype, start + row * inputs + column, sum);
}

// The gradient of the sums that store_outputs() would take, or 0 where there is no output.
__device__ __noinline__ inline float4 output_gradients(const Args *a, int64_t first, int rows, int half,
                                                       float4 x) {
    const vxc_neuron neuron = a->pass.mlp.output_activation;
    const vxc_view from = a->pass.grad_out;
    const float values[4] = {x.x, x.y, x.z, x.w};
    float grads[4];
    bool present[4];
    VXC_FOR(e, 4) {
        const int row = row_of(e / 2), column = half * 8 + column_of(0) + e % 2;
        present[e] = row < rows && column < a->pass.mlp.outputs;
        grads[e] = present[e] ? vxc_get_float(&from, first + row, column) : 0;
    }
    if (neuron != VXC_NEURON_NONE) VXC_FOR(e, 4) if (present[e]) grads[e] *= fire(neuron, values[e]).y;
    return make_float4(grads[0], grads[1], grads[2], grads[3]);
}

// A block's shared memory.
template <int Tiles> struct alignas(16) Operands {
    static constexpr int pitch = Tiles * 16 + 8; // the 8 spread a column over the banks
    uint16_t gradients[block_rows][pitch], inputs[block_rows][pitch];
    uint32_t magnitudes[2][warps]; // for even and odd turns
};

template <vxc_dtype Type, int Tiles> struct Backward : Rows<Type, Tiles> {
    using Base = Rows<Type, Tiles>;
    using Base::a, Base::first, Base::rows, Base::sums, Base::words, Base::mlp;
    using typename Base::Words;
    static constexpr int pitch = Operands<Tiles>::pitch;

    Operands<Tiles> &shared;
    float4 *partials; // the thread's own, of the first tile
    float down;       // undoes the scale of the gradients

    __device__ __forceinline__ const uint4 *transpose(int layer) const {
        return this->matrix(layer) + a.pass.weights.channels / 8;
    }

    // Turns the last sums into their gradient, scaled by a power of two that the whole block shares.
    __device__ __forceinline__ void start(uint32_t *of_warps, Words &gradient) {
        const int halves = (mlp()->outputs + 7) / 8;
        float largest = 0;
        VXC_FOR_FIRST(half, 2 * Tiles, halves) {
            const float4 found = output_gradients(&a, first, rows, half, this->half_tile(half));
            float *four = sums[half / 2] + half % 2 * 4;
            four[0] = found.x, four[1] = found.y, four[2] = found.z, four[3] = found.w;
            VXC_FOR(e, 4) largest = fmaxf(largest, fabsf(four[e]));
        }
        largest = butterfly(largest, [](float x, float y) { return fmaxf(x, y); });
        if (!lane_index()) of_warps[warp_index()] = vxc_magnitude_of(largest);
        __syncthreads();
        uint32_t magnitude = 0;
        VXC_FOR(w, warps) magnitude = max(magnitude, of_warps[w]);
        const int shift = max(-120, min(vxc_shift_to(magnitude, VXC_GRADIENT_TOP), 120));
        const float up = __int_as_float((127 + shift) << 23);
        down = __int_as_float((127 - shift) << 23);
        VXC_FOR(t, Tiles) VXC_FOR(p, 4) gradient[t][p] = 0;
        VXC_FOR_FIRST(half, 2 * Tiles, halves) VXC_FOR(lower, 2) {
            const int t = half / 2, p = half % 2 * 2 + lower;
            gradient[t][p] = vxc_narrow_pair(sums[t][2 * p] * up, sums[t][2 * p + 1] * up, Base::brain);
        }
    }

    static __device__ __forceinline__ void share(uint16_t (*to)[pitch], const Words &from, int count) {
        uint32_t *corner = reinterpret_cast<uint32_t *>(&to[warp_index() * 16 + row_of(0)][column_of(0)]);
        VXC_FOR_FIRST(t, Tiles, count)
        VXC_FOR(p, 4) corner[p % 2 * 4 * pitch + t * 8 + p / 2 * 4] = from[t][p];
    }

    // Adds tile (m, n) of transpose(gradients) * inputs to a tile of the partial sums.
    __device__ __forceinline__ void add_weight_gradient(int m, int n, int tile) const {
        const int quarter = lane_index() / 8;
        const uint32_t gradients = shared_address(
                           &shared.gradients[lane_index() % 8 + quarter / 2 * 8][m * 16 + quarter % 2 * 8]),
                       inputs = shared_address(
                           &shared.inputs[lane_index() % 8 + quarter % 2 * 8][n * 16 + quarter / 2 * 8]);
        float4 *own = partials + tile * 64;
        const float4 old[2] = {own[0], own[32]};
        float product[2][4] = {};
        VXC_FOR(k, warps) {
            uint32_t left[4], right[4];
            load_matrices_transposed(left, gradients + k * 32 * pitch);
            load_matrices_transposed(right, inputs + k * 32 * pitch);
            VXC_FOR(half, 2) mma<Type>(product[half], left, right[2 * half], right[2 * half + 1]);
        }
        VXC_FOR(half, 2) {
            const float *x = product[half];
            own[half * 32] = make_float4(old[half].x + x[0] * down, old[half].y + x[1] * down,
                                         old[half].z + x[2] * down, old[half].w + x[3] * down);
        }
    }

    __device__ __forceinline__ void apply_slopes(int layer) {
        const auto word = [&](int t, int e) {
            return vxc_widen_half(static_cast<uint16_t>(words[t][e / 2] >> e % 2 * 16), Base::brain);
        };
        if (this->is_piecewise_linear()) {
            const float below = this->leak();
            VXC_FOR(t, Tiles) VXC_FOR(e, 8) if (!(word(t, e) > 0)) sums[t][e] *= below;
        } else {
            this->get(this->stashed(layer, true));
            VXC_FOR(t, Tiles) VXC_FOR(e, 8) sums[t][e] *= word(t, e);
        }
    }

    // From the gradient of a later layer's sums to that of the layer before.
    __device__ __forceinline__ void leave_layer(int layer, Words &gradient) {
        const int outputs = this->output_tiles(layer);
        if (a.partials) {
            if (layer + 1 < mlp()->layers) __syncthreads();
            share(shared.gradients, gradient, outputs);
            share(shared.inputs, words, Tiles);
            __syncthreads();
            for (int i = warp_index(); i < outputs * Tiles; i += warps)
                add_weight_gradient(i / unsigned{Tiles}, i % unsigned{Tiles}, this->first_tile(layer) + i);
        }
        this->clear();
        this->multiply_rows(gradient, outputs, transpose(layer));
        apply_slopes(layer);
        if (layer > 1) this->get(this->stashed(layer - 1, false));
        this->narrow(gradient);
    }

    __device__ __forceinline__ void leave_first_layer(const Words &gradient, float &largest) {
        for (int tile = 0; tile < this->input_tiles(); tile += Tiles) {
            const int count = this->run_from(tile);
            if (a.partials) {
                this->load_input(tile);
                __syncthreads();
                if (!tile) share(shared.gradients, gradient, Tiles);
                share(shared.inputs, words, count);
                __syncthreads();
                for (int i = warp_index(); i < count * Tiles; i += warps) {
                    const int m = i % unsigned{Tiles}, n = i / unsigned{Tiles};
                    add_weight_gradient(m, n, m * this->input_tiles() + tile + n);
                }
            }
            if (!a.pass.grad_in.data) continue;
            this->clear();
            this->multiply_columns(gradient, transpose(0) + tile * 32, this->input_tiles(), count);
            Pairs<float2> out(a.pass.grad_in, first, tile);
            VXC_FOR_FIRST(t, Tiles, count) VXC_FOR(p, 4) {
                const float2 pair = make_float2(sums[t][2 * p] * down, sums[t][2 * p + 1] * down);
                float2 *at = out.next(p);
                if (row_of(p) < rows) *at = pair;
                largest = vxc_larger_finite(vxc_larger_finite(largest, pair.x), pair.y);
            }
        }
    }
};

// The slots of Rows::stashed().
__host__ __device__ inline int stashed_words(const vxc_mlp &mlp, int tiles) {
    return (mlp.layers - 2 + (mlp.activation > VXC_NEURON_LEAKY_RELU ? mlp.layers - 1 : 0)) * tiles * threads;
}

template <vxc_dtype Type, int Tiles>
__global__ void __launch_bounds__(threads, resident_blocks<Tiles>)
    backward_kernel(const __grid_constant__ Args a) {
    extern __shared__ uint4 shared_words[];
    auto &shared = *reinterpret_cast<Operands<Tiles> *>(shared_words);
    const int count = a.partials ? static_cast<int>(a.pass.weights.channels / 4) : 0;
    float4 *partials = a.partials + int64_t{blockIdx.x} * count;
    uint4 *stash = a.stash + int64_t{blockIdx.x} * stashed_words(a.pass.mlp, Tiles) + threadIdx.x;
    await_previous_kernel();
    for (int i = threadIdx.x; i < count; i += threads) partials[i] = {};

    const int64_t live = vxc_live(a.pass.rows);
    float largest = 0; // in the input's gradient
    int parity = 0;
    for (int64_t top = int64_t{blockIdx.x} * block_rows; top < live;
         top += a.blocks * block_rows, parity ^= 1) {
        const int64_t first = top + warp_index() * 16;
        Backward<Type, Tiles> rows{
            {a, first, static_cast<int>(live - first), stash, {}, {}}, shared, partials + lane_index(), 0};
        uint32_t gradient[Tiles][4];
        rows.multiply_input();
        rows.template go_forward<true>();
        rows.start(shared.magnitudes[parity], gradient);
        for (int layer = a.pass.mlp.layers - 1; layer; layer--) rows.leave_layer(layer, gradient);
        rows.leave_first_layer(gradient, largest);
    }
    if (a.pass.grad_in_magnitude) vxc_raise_word(a.pass.grad_in_magnitude, vxc_magnitude_of(largest));
}

} // namespace vxc::mlp
