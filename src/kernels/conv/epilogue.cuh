// The fused convolution's epilogue. Each part is one straight pass over a thread's sums: so the residual's
// loads are in flight together, and the code that runs stays small enough for the instruction cache.
#pragma once

#include "kernels/common/stored.cuh"
#include "kernels/conv/stream_k.cuh"

namespace vxc {

template <class Engine> struct alignas(16) ChannelTerms {
    typename Engine::Sum scale[Engine::width], bias[Engine::width], negative_slope;

    // For all the multipliers.
    __device__ void load(const vxc_epilogue_args &epilogue, int first_column) {
        const int i = threadIdx.x;
        if (i == 0) negative_slope = typename Engine::Sum(epilogue.negative_slope);
        if (i < Engine::width) {
            typename Engine::Sum own_scale = 1, own_bias = 0;
            const bool inside = first_column + i < epilogue.out.channels;
            if (inside && epilogue.scale.data) vxc_load_one(&epilogue.scale, 0, first_column + i, &own_scale);
            if (inside && epilogue.bias.data) vxc_load_one(&epilogue.bias, 0, first_column + i, &own_bias);
            scale[i] = own_scale;
            bias[i] = own_bias;
        }
        asm volatile("bar.sync 1, %0;" ::"n"(32 * multiply_warps) : "memory");
    }
};

// A thread has VXC_VECTOR_WIDTH adjacent channels in each group of columns, for each of its rows.
template <class Engine> class Epilogue {
    using Sum = typename Engine::Sum;
    using Lanes = Stored<Engine::dtype, Sum>;
    using Element = typename Lanes::Element;
    static constexpr int row_count = 2 * Engine::fragments;

  public:
    // `rows` are the output's, or -1.
    __device__ Epilogue(const FusedArgs &args, Engine &engine, const int (&rows)[row_count], int first_column)
        : epilogue(args.epilogue), engine(engine), rows(rows),
          in_tile(Engine::first_column() + Engine::column_lane() * VXC_VECTOR_WIDTH),
          channel(first_column + in_tile), remaining(int(epilogue.out.channels) - channel),
          whole(args.aligned ? remaining & -VXC_VECTOR_WIDTH : 0),
          ragged(!args.aligned || epilogue.out.channels % VXC_VECTOR_WIDTH) {}

    __device__ __forceinline__ void run(const ChannelTerms<Engine> &terms) {
        if (epilogue.scale.data || epilogue.bias.data)
            each_sum([&](Sum &sum, int column) {
                sum = sum * terms.scale[in_tile + column] + terms.bias[in_tile + column];
            });
        if (epilogue.residual.data) add_residual();
        if (epilogue.relu) {
            if (const Sum slope = terms.negative_slope; slope != 0)
                each_sum([&](Sum &sum, int) { sum = sum < 0 ? sum * slope : sum; });
            else
                each_sum([&](Sum &sum, int) { sum = sum < 0 ? 0 : sum; });
        }
        store();
    }

  private:
    const vxc_epilogue_args &epilogue;
    Engine &engine;
    const int (&rows)[row_count];
    const int in_tile, channel; // of the thread's first
    const int remaining, whole; // the channels from there on, and those of them that move as whole vec16s
    const bool ragged;

    __device__ __forceinline__ Sum &sum_at(int r, int c, int lane) const {
        return engine.sums[r / 2][r % 2 * 2 + c / 2 + lane / 2 * 4 + lane % 2];
    }

    __device__ __forceinline__ Element *start(const vxc_tensor &tensor, int r) const {
        return static_cast<Element *>(tensor.data) + (rows[r] * tensor.stride + channel);
    }

    // Calls visit(r, c) for each row and group of columns.
    template <class Visit> __device__ __forceinline__ void each_vec16(Visit visit) const {
#pragma unroll
        for (int c = 0; c < Engine::warp_columns; c += VXC_COLUMN_GROUP)
#pragma unroll
            for (int r = 0; r < row_count; r++) visit(r, c);
    }

    template <class Visit> __device__ __forceinline__ void each_sum(Visit visit) const {
        each_vec16([&](int r, int c) { VXC_EACH_ELEMENT(l) visit(sum_at(r, c, l), c + l); });
    }

    __device__ __forceinline__ bool is_whole(int r, int c) const { return rows[r] >= 0 && c < whole; }
    __device__ __forceinline__ bool is_ragged(int r, int c) const {
        return rows[r] >= 0 && c >= whole && c < remaining;
    }

    __device__ __forceinline__ void add_residual() const {
        // As many loads at once as there are registers for.
        constexpr int groups = Engine::warp_columns / VXC_COLUMN_GROUP;
        constexpr int room = (Engine::width > 128 ? 256 : 128) / sizeof(Lanes) / row_count,
                      batch = room ? room : 1;
#pragma unroll
        for (int first = 0; first < groups; first += batch) {
            Lanes loaded[batch][row_count] = {};
            const auto in_batch = [&](int c) { return c / VXC_COLUMN_GROUP / batch == first / batch; };
            each_vec16([&](int r, int c) {
                if (in_batch(c) && is_whole(r, c))
                    loaded[c / VXC_COLUMN_GROUP % batch][r] =
                        *reinterpret_cast<const Lanes *>(start(epilogue.residual, r) + c);
            });
            each_vec16([&](int r, int c) {
                if (!in_batch(c)) return;
                VXC_EACH_ELEMENT(l)
                sum_at(r, c, l) += Lanes::widened(loaded[c / VXC_COLUMN_GROUP % batch][r][l]);
            });
        }
        if (!ragged) return;
        each_vec16([&](int r, int c) {
            if (!is_ragged(r, c)) return;
            const Element *const from = start(epilogue.residual, r) + c;
            VXC_EACH_ELEMENT(l) if (c + l < remaining) sum_at(r, c, l) += Lanes::widened(from[l]);
        });
    }

    __device__ __forceinline__ Lanes narrowed(int r, int c) const {
        Lanes lanes;
#pragma unroll
        for (int l = 0; l < VXC_VECTOR_WIDTH; l += 2) lanes.set_pair(l, sum_at(r, c, l), sum_at(r, c, l + 1));
        return lanes;
    }

    __device__ __forceinline__ void store() const {
        each_vec16([&](int r, int c) {
            if (is_whole(r, c)) *reinterpret_cast<Lanes *>(start(epilogue.out, r) + c) = narrowed(r, c);
        });
        if (!ragged) return;
        each_vec16([&](int r, int c) {
            if (!is_ragged(r, c)) return;
            const Lanes lanes = narrowed(r, c);
            VXC_EACH_ELEMENT(l) if (c + l < remaining) start(epilogue.out, r)[c + l] = lanes[l];
        });
    }
};

} // namespace vxc
