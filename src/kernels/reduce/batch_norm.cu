// Batch norm on a GPU, with its residual and ReLU. Each direction takes three launches: every block sums its
// rows, a warp for each channel adds up the blocks' sums, and a second sweep writes the result.
//
// A thread keeps one vector of channels and walks down the rows. The second sweep goes back up, and so starts
// with the rows that are still in L2.
#include "kernels/common/stored.cuh"
#include "kernels/reduce/norm.h"

namespace vxc {
namespace {

constexpr int threads = 256, blocks_per_sm = 2;
constexpr int tile_vectors = threads / VXC_VECTOR_WIDTH;

// A block has `team` vectors of the rows that it takes. Each column of blocks has the same channels.
struct Sweep {
    vxc_norm_args norm;
    int team, columns;
    int rows_at_once; // for each thread
    int row_blocks;   // in a column
    double2 *sums;    // [channels][row_blocks]
    double2 *totals;  // [channels]: forward the mean and the variance; backward the means of two products

    __host__ __device__ int64_t group_rows() const { return threads / team * rows_at_once; }

    // The rest of a column has nothing to do. So no sum depends on the capacity of the rows.
    __device__ int busy_blocks() const {
        return int(vxc_min(vxc_ceil_div(vxc_live(norm.rows), group_rows()), row_blocks));
    }
};

// Rows of any layout are loaded element by element, and held in the type of the sums.
template <vxc_dtype Type, bool Aligned> struct Format {
    using Real = std::conditional_t<Type == VXC_F64, double, float>;
    using Vector = Stored<Type, Real>;
    static constexpr int rows_at_once = Type == VXC_F64 ? 1 : Aligned && Vector::narrow ? 4 : 2;

    static __device__ Vector *at(const vxc_tensor &tensor, int64_t row, int channel) {
        return reinterpret_cast<Vector *>(static_cast<typename Vector::Element *>(tensor.data) +
                                          (row * tensor.stride + channel));
    }

    static __device__ void load(const vxc_tensor &from, int64_t row, int channel, Vector &vector) {
        if constexpr (Aligned)
            vector = *at(from, row, channel);
        else
            vxc_load(&from, row, channel, vector.words);
    }

    static __device__ void store(const vxc_tensor &to, int64_t row, int channel, const Real *v) {
        if constexpr (Aligned) {
            Vector vector;
#pragma unroll
            for (int l = 0; l < VXC_VECTOR_WIDTH; l += 2) vector.set_pair(l, v[l], v[l + 1]);
            *at(to, row, channel) = vector;
        } else {
            vxc_store(&to, row, channel, v);
        }
    }

    static __device__ Real value(const Vector &vector, int l) { return Vector::widened(vector[l]); }
};

struct Walker {
    int first_channel, member, lane, lanes, block, channel;
    bool active;

    __device__ explicit Walker(const Sweep &s)
        : first_channel(blockIdx.x % s.columns * s.team * VXC_VECTOR_WIDTH), member(threadIdx.x % s.team),
          lane(threadIdx.x / s.team), lanes(threads / s.team), block(blockIdx.x / s.columns),
          channel(first_channel + member * VXC_VECTOR_WIDTH),
          active(lane < lanes && channel < s.norm.in.channels) {}

    // Calls visit(row, vectors) with a vector of each of the tensors that has data.
    template <class F, bool Upwards, int Count, class Visit>
    __device__ __forceinline__ void walk(const Sweep &s, const vxc_tensor *const (&tensors)[Count],
                                         Visit visit) const {
        const int64_t live = vxc_live(s.norm.rows), groups = vxc_ceil_div(live, s.group_rows());
        for (int64_t group = block; active && group < groups; group += s.row_blocks) {
            const int64_t first = (Upwards ? groups - 1 - group : group) * s.group_rows() + lane;
            typename F::Vector vectors[F::rows_at_once][Count] = {};
#pragma unroll
            for (int r = 0; r < F::rows_at_once; r++)
#pragma unroll
                for (int t = 0; t < Count; t++)
                    if (first + r * lanes < live && tensors[t]->data)
                        F::load(*tensors[t], first + r * lanes, channel, vectors[r][t]);
#pragma unroll
            for (int r = 0; r < F::rows_at_once; r++)
                if (first + r * lanes < live) visit(first + r * lanes, vectors[r]);
        }
    }
};

__device__ double element(const vxc_tensor &from, int64_t row, int64_t channel, double absent = 0) {
    if (from.data) vxc_load_one(&from, row, channel, &absent);
    return absent;
}

__device__ void set_element(const vxc_tensor &to, int64_t row, int64_t channel, double value) {
    const double v[VXC_VECTOR_WIDTH] = {value};
    if (to.data) vxc_store_at(vxc_address(&to, row, channel), to.dtype, 1, v);
}

struct Statistics {
    double centre, offset, scale;

    static __device__ Statistics saved(const vxc_norm_args &a, int64_t channel) {
        const double *const column = static_cast<const double *>(a.statistics.data) + channel;
        const int64_t step = a.statistics.stride;
        return {column[VXC_CENTRE * step], column[VXC_OFFSET * step], column[VXC_SCALE * step]};
    }

    static __device__ Statistics of(const vxc_norm_args &a, int64_t channel) {
        if (a.training || (a.statistics.data && a.grad_out.data)) return saved(a, channel);
        const double scale = rsqrt(element(a.running_variance, 0, channel) + a.epsilon);
        return {element(a.running_mean, 0, channel), 0, vxc_live(a.rows) ? scale : 0};
    }

    __device__ void save(const vxc_norm_args &a, int64_t channel) const {
        set_element(a.statistics, VXC_CENTRE, channel, centre);
        set_element(a.statistics, VXC_OFFSET, channel, offset);
        set_element(a.statistics, VXC_SCALE, channel, scale);
    }
};

// The output is (in - centre) * factor + term. The input's gradient is
// (grad - level - (in - centre) * slope) * factor.
template <class Real> struct Terms {
    struct Channel {
        Real centre, factor, term, level, slope;
    } of[VXC_VECTOR_WIDTH];

    // For the whole block.
    __device__ Terms(const Sweep &s, const Walker &walker, bool pulls_back) {
        __shared__ Channel shared[VXC_VECTOR_WIDTH][tile_vectors];
        const vxc_norm_args &a = s.norm;
        const int own = threadIdx.x, channel = walker.first_channel + own;
        Channel terms{};
        if (own < s.team * VXC_VECTOR_WIDTH && channel < a.in.channels) {
            const Statistics by = Statistics::of(a, channel);
            const double factor = by.scale * element(a.weight, 0, channel, 1);
            const double2 means = pulls_back ? s.totals[channel] : double2{};
            const double slope = means.y * by.scale;
            terms = {Real(by.centre), Real(factor), Real(element(a.bias, 0, channel) - by.offset * factor),
                     Real(means.x - by.offset * slope), Real(slope)};
        }
        shared[own % VXC_VECTOR_WIDTH][own / VXC_VECTOR_WIDTH] = terms;
        __syncthreads();
        VXC_EACH_ELEMENT(l) of[l] = shared[l][walker.member];
    }

    __device__ Real normal(Real x, int l) const { return fma(x - of[l].centre, of[l].factor, of[l].term); }

    // A ReLU passes no gradient where its output was 0, also if only by rounding.
    template <class F>
    __device__ Real gated(const vxc_norm_args &a, const typename F::Vector *row, int l) const {
        const Real grad = F::value(row[1], l);
        if (!a.relu) return grad;
        const Real tiny = a.in.dtype == VXC_F16 ? 0x1p-25F : a.in.dtype == VXC_BF16 ? 0x1p-134F : 0;
        const Real out = a.rectified.data ? F::value(row[2], l) : normal(F::value(row[0], l), l);
        return out <= tiny ? 0 : grad;
    }
};

// For the whole block: adds up the threads' sums, in the order of their rows.
__device__ void leave_sums(const Sweep &s, const Walker &walker, const double2 (&own)[VXC_VECTOR_WIDTH]) {
    __shared__ double2 shared[VXC_VECTOR_WIDTH][threads + 1];
    VXC_EACH_ELEMENT(l) shared[l][threadIdx.x] = own[l];
    __syncthreads();
    const int l = threadIdx.x % VXC_VECTOR_WIDTH, member = threadIdx.x / VXC_VECTOR_WIDTH;
    const int64_t channel = walker.first_channel + threadIdx.x;
    if (member >= s.team || channel >= s.norm.in.channels) return;
    double2 total{};
#pragma unroll 4
    for (int lane = 0; lane < walker.lanes; lane++) {
        const double2 part = shared[l][lane * s.team + member];
        total.x += part.x, total.y += part.y;
    }
    s.sums[channel * s.row_blocks + walker.block] = total;
}

// The sums of d and d^2, where d is a value's distance from row 0. A thread measures from its own first row,
// and moves its sums over in double precision. So neither a large mean nor an outlier costs digits.
template <class F>
__global__ void __launch_bounds__(threads, blocks_per_sm) moments_kernel(const __grid_constant__ Sweep s) {
    using Real = typename F::Real;
    await_previous_kernel();
    const Walker walker(s);
    if (walker.block >= s.busy_blocks()) return;
    typename F::Vector origin{}, own{};
    Real sums[VXC_VECTOR_WIDTH] = {}, squares[VXC_VECTOR_WIDTH] = {};
    int count = 0;
    if (walker.active) F::load(s.norm.in, 0, walker.channel, origin);
    walker.walk<F, false>(s, {&s.norm.in}, [&](int64_t, const typename F::Vector *row) {
        if (!count++) own = row[0];
        VXC_EACH_ELEMENT(l) {
            const Real d = F::value(row[0], l) - F::value(own, l);
            sums[l] += d, squares[l] += d * d;
        }
    });
    double2 moved[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) {
        const double by = double{F::value(own, l)} - F::value(origin, l), sum = sums[l] + count * by;
        moved[l] = {sum, squares[l] + by * (sums[l] + sum)};
    }
    leave_sums(s, walker, moved);
}

// The sums of the gradient g behind the ReLU, and of g * (in - centre). It writes g as the residual's
// gradient.
template <class F>
__global__ void __launch_bounds__(threads, blocks_per_sm) products_kernel(const __grid_constant__ Sweep s) {
    using Real = typename F::Real;
    await_previous_kernel();
    const vxc_norm_args &a = s.norm;
    const Walker walker(s);
    if (walker.block >= s.busy_blocks()) return;
    const Terms<Real> terms(s, walker, false);
    Real sums[VXC_VECTOR_WIDTH] = {}, products[VXC_VECTOR_WIDTH] = {};
    walker.walk<F, false>(
        s, {&a.in, &a.grad_out, &a.rectified}, [&](int64_t r, const typename F::Vector *row) {
            Real grad[VXC_VECTOR_WIDTH];
            VXC_EACH_ELEMENT(l) {
                grad[l] = terms.template gated<F>(a, row, l);
                sums[l] += grad[l], products[l] += grad[l] * (F::value(row[0], l) - terms.of[l].centre);
            }
            if (a.residual.data) F::store(a.residual, r, walker.channel, grad);
        });
    double2 wide[VXC_VECTOR_WIDTH];
    VXC_EACH_ELEMENT(l) wide[l] = {sums[l], products[l]};
    leave_sums(s, walker, wide);
}

template <bool OfProducts>
__global__ void __launch_bounds__(threads) totals_kernel(const __grid_constant__ Sweep s) {
    await_previous_kernel();
    const vxc_norm_args &a = s.norm;
    const int64_t channel = (int64_t{blockIdx.x} * threads + threadIdx.x) / 32, live = vxc_live(a.rows);
    if (channel >= a.in.channels) return;
    const double origin = OfProducts || !live ? 0 : element(a.in, 0, channel);
    const Statistics by = OfProducts ? Statistics::of(a, channel) : Statistics{};
    double2 total{};
#pragma unroll 4
    for (int block = threadIdx.x % 32, blocks = s.busy_blocks(); block < blocks; block += 32) {
        const double2 part = s.sums[channel * s.row_blocks + block];
        total.x += part.x, total.y += part.y;
    }
    for (int other = 1; other < 32; other *= 2)
        total.x += __shfl_xor_sync(~0u, total.x, other), total.y += __shfl_xor_sync(~0u, total.y, other);
    if (threadIdx.x % 32) return;
    const double count = double(vxc_max(live, 1));
    if constexpr (OfProducts) {
        const double of_weight = (a.training ? total.y - by.offset * total.x : total.y) * by.scale;
        set_element(a.grad_bias, 0, channel, total.x);
        set_element(a.grad_weight, 0, channel, of_weight);
        s.totals[channel] = {total.x / count, of_weight / count};
    } else {
        const double shift = total.x / count, mean = origin + shift, spread = total.y / count - shift * shift;
        const double variance = spread < 0 ? 0 : spread,
                     centre = a.in.dtype == VXC_F64 ? mean : double{float(mean)};
        Statistics{centre, origin - centre + shift, live ? 1 / sqrt(variance + a.epsilon) : 0}.save(a,
                                                                                                    channel);
        s.totals[channel] = {mean, variance};
    }
}

// This is a call's last launch, so that a call which fails leaves the running statistics alone.
__device__ void keep_statistics(const Sweep &s, int64_t channel) {
    const vxc_norm_args &a = s.norm;
    const double count = double(vxc_live(a.rows));
    if (!a.training) return Statistics::of(a, channel).save(a, channel);
    if (count < 2) return;
    const auto move = [&](const vxc_tensor &running, double to) {
        set_element(running, 0, channel, (1 - a.momentum) * element(running, 0, channel) + a.momentum * to);
    };
    move(a.running_mean, s.totals[channel].x);
    move(a.running_variance, s.totals[channel].y * count / (count - 1));
}

template <class F>
__global__ void __launch_bounds__(threads, blocks_per_sm) normalise_kernel(const __grid_constant__ Sweep s) {
    using Real = typename F::Real;
    await_previous_kernel();
    const vxc_norm_args &a = s.norm;
    const Walker walker(s);
    const Terms<Real> terms(s, walker, false);
    walker.walk<F, true>(s, {&a.in, &a.residual}, [&](int64_t r, const typename F::Vector *row) {
        Real v[VXC_VECTOR_WIDTH];
        VXC_EACH_ELEMENT(l) v[l] = terms.normal(F::value(row[0], l), l);
        if (a.residual.data) {
            VXC_EACH_ELEMENT(l) v[l] += F::value(row[1], l);
        }
        if (a.relu) vxc_rectify(v, Real{0});
        F::store(a.out, r, walker.channel, v);
    });
    const int own = threadIdx.x, channel = walker.first_channel + own;
    if (a.statistics.data && walker.block == s.row_blocks - 1 && own < s.team * VXC_VECTOR_WIDTH &&
        channel < a.in.channels)
        keep_statistics(s, channel);
}

template <class F>
__global__ void __launch_bounds__(threads, blocks_per_sm) pull_back_kernel(const __grid_constant__ Sweep s) {
    using Real = typename F::Real;
    await_previous_kernel();
    const vxc_norm_args &a = s.norm;
    const Walker walker(s);
    const Terms<Real> terms(s, walker, a.training && a.out.data);
    walker.walk<F, true>(s, {&a.in, &a.grad_out, &a.rectified},
                         [&](int64_t r, const typename F::Vector *row) {
                             Real v[VXC_VECTOR_WIDTH];
                             VXC_EACH_ELEMENT(l) v[l] = terms.template gated<F>(a, row, l);
                             if (a.residual.data) F::store(a.residual, r, walker.channel, v);
                             VXC_EACH_ELEMENT(l) {
                                 const auto &own = terms.of[l];
                                 if (a.training)
                                     v[l] = v[l] - own.level - (F::value(row[0], l) - own.centre) * own.slope;
                                 v[l] *= own.factor;
                             }
                             if (a.out.data) F::store(a.out, r, walker.channel, v);
                         });
}

class Launcher {
  public:
    Sweep sweep{};

    Launcher(vxc_context *ctx, const vxc_norm_args &norm, int rows_at_once) : ctx(ctx) {
        const int64_t vectors = vxc_ceil_div(norm.in.channels, VXC_VECTOR_WIDTH);
        const int64_t columns = vxc_ceil_div(vectors, tile_vectors);
        sweep = {norm, int(vxc_ceil_div(vectors, columns)), int(columns), rows_at_once, 0, nullptr, nullptr};
        sweep.row_blocks = int(vxc_min(vxc_ceil_div(norm.rows.bound, sweep.group_rows()),
                                       vxc_max(blocks_per_sm * ctx->gpu.multiprocessors / columns, 1)));
    }

    vxc_status reserve() {
        vxc_norm_args &a = sweep.norm;
        vxc_layout scratch{};
        VXC_LAYOUT_ADD(&scratch, sweep.sums, a.in.channels * sweep.row_blocks);
        VXC_LAYOUT_ADD(&scratch, sweep.totals, a.in.channels);
        if (a.training && !a.statistics.data)
            vxc_layout_tensor(&scratch, &a.statistics, VXC_STATISTICS, a.in.channels, VXC_F64);
        return vxc_scratch(ctx, &scratch);
    }

    vxc_status over_rows(void (*kernel)(Sweep)) const {
        return launch(ctx, "batch norm", kernel, int64_t{sweep.row_blocks} * sweep.columns, threads, 0,
                      sweep);
    }

    vxc_status add_up(void (*parts)(Sweep), void (*totals)(Sweep)) const {
        VXC_TRY(over_rows(parts));
        return launch(ctx, "batch norm's sums", totals, vxc_ceil_div(32 * sweep.norm.in.channels, threads),
                      threads, 0, sweep);
    }

  private:
    vxc_context *ctx;
};

template <class F> vxc_status run(vxc_context *ctx, const vxc_norm_args &norm) {
    Launcher launcher(ctx, norm, F::rows_at_once);
    vxc_norm_args &a = launcher.sweep.norm;
    const bool backward = a.grad_out.data, is_saved = backward && a.statistics.data;
    const bool needs_products =
        backward && (a.grad_weight.data || a.grad_bias.data || (a.training && a.out.data));
    if (a.training || needs_products) VXC_TRY(launcher.reserve());
    if (a.training && !is_saved) VXC_TRY(launcher.add_up(moments_kernel<F>, totals_kernel<false>));
    if (!backward) return launcher.over_rows(normalise_kernel<F>);

    if (needs_products) {
        // Once the residual has its gradient, the second sweep can read that in place of two tensors.
        const bool is_early = a.residual.data && a.residual.data != a.grad_out.data;
        if (!is_early) a.residual = {};
        VXC_TRY(launcher.add_up(products_kernel<F>, totals_kernel<true>));
        a.residual = is_early ? vxc_tensor{} : norm.residual;
        if (is_early) a.grad_out = norm.residual, a.rectified = {}, a.relu = false;
    }
    return a.out.data || a.residual.data ? launcher.over_rows(pull_back_kernel<F>) : VXC_OK;
}

bool is_aligned(const vxc_norm_args &a) {
    uint64_t misfit = 0;
    for (const vxc_tensor *rows : {&a.in, &a.out, &a.residual, &a.grad_out, &a.rectified})
        misfit |= reinterpret_cast<uintptr_t>(rows->data) | rows->stride * vxc_element_size(a.in.dtype);
    return misfit % 16 == 0 && a.in.channels % VXC_VECTOR_WIDTH == 0;
}

} // namespace
} // namespace vxc

vxc_status vxc_batch_norm_on_gpu(vxc_context *ctx, const vxc_norm_args *args) {
    using namespace vxc;
    const vxc_dtype dtype = args->in.dtype;
    if (dtype == VXC_F64) return run<Format<VXC_F64, false>>(ctx, *args);
    if (!is_aligned(*args)) return run<Format<VXC_F32, false>>(ctx, *args);
    if (dtype == VXC_F16) return run<Format<VXC_F16, true>>(ctx, *args);
    return (dtype == VXC_BF16 ? run<Format<VXC_BF16, true>> : run<Format<VXC_F32, true>>)(ctx, *args);
}
