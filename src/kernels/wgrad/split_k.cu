// A large offset has hundreds of parts, so on a GPU several adjacent threads share each weight's.
#include "kernels/wgrad/split_k.h"

namespace vxc {
namespace {

struct AddUp {
    vxc_wgrad_problem problem;
    int64_t items;
    int sharing_bits;
};

template <class Real>
__global__ void __launch_bounds__(loop_threads) add_up_kernel(const __grid_constant__ AddUp args) {
    await_previous_kernel();
    const vxc_wgrad_problem &p = args.problem;
    const int sharing = 1 << args.sharing_bits, own = threadIdx.x & (sharing - 1);
    const int64_t item = (int64_t{blockIdx.x} * loop_threads + threadIdx.x) >> args.sharing_bits;
    const vxc_place at = vxc_place_of(vxc_min(item, args.items - 1), p.gradient.channels);
    Real total[VXC_VECTOR_WIDTH];
    vxc_sum_parts(&p, at, own, sharing, total);
    for (int other = 1; other < sharing; other *= 2) {
        VXC_EACH_ELEMENT(l) total[l] += __shfl_xor_sync(~0u, total[l], other);
    }
    if (!own && item < args.items) vxc_store(&p.gradient, at.row, at.channel, total);
}

} // namespace
} // namespace vxc

vxc_status vxc_add_up_parts_on_gpu(vxc_context *ctx, const vxc_wgrad_problem *p) {
    using namespace vxc;
    AddUp args{*p, vxc_item_count(p->gradient.rows, p->gradient.channels), 0};
    const int64_t threads = int64_t{ctx->gpu.multiprocessors} * 2048;
    while (args.sharing_bits < 5 && 2 << args.sharing_bits <= p->spans &&
           args.items << (args.sharing_bits + 1) <= threads)
        args.sharing_bits++;
    return launch(ctx, "adding up the weight gradient",
                  p->weights.dtype == VXC_F64 ? add_up_kernel<double> : add_up_kernel<float>,
                  vxc_ceil_div(args.items << args.sharing_bits, loop_threads), loop_threads, 0, args);
}
