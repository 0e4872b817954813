/* A forward convolution, on each of its paths. */
#ifndef VXC_KERNELS_CONV_CONV_H
#define VXC_KERNELS_CONV_CONV_H

#include "coords/schedule/schedule.h"
#include "core/tensor.h"
#include "voxconv/conv.h"

VXC_BEGIN_C

/* How sums become the output. A part that is absent has no data. */
typedef struct vxc_epilogue_args {
    vxc_tensor scale, bias, residual, out;
    bool relu;
    double negative_slope;
} vxc_epilogue_args;

/* The sizes of the implicit GEMM, which is the kernel of the fused paths. */
enum {
    VXC_VEC16_BYTES = 16,  /* it reads input channels 16 bytes at a time: a vec16 */
    VXC_STEP_BYTES = 128,  /* multiplies this much of each row at a time */
    VXC_COLUMN_GROUP = 32, /* and computes output channels in groups of this many */
    VXC_MULTIPLY_WARPS = 8,
    VXC_EMULATION_PARTS = 2 /* of an emulated weight */
};

/* The most stages of its pipeline, and the shared memory that it needs besides. Turing has only 64 KB in all.
 */
#define VXC_MAX_PIPELINE_STAGES(arch) ((arch) < 80 ? 2 : 8)
#define VXC_FUSED_OVERHEAD(arch) (((arch) < 80 ? 14 : 22) << 10)

/* Weights in the layout of a path, group after group. Channel-wise ones stay [K, C].
 *   explicit  [K * Cin, Cout]; on the CPU, see kernels/conv/panels.h
 *   fused     a row for each (offset, vec16 of Cin, column), with Cin and Cout padded by zeros, and each
 *             group's columns in the order of vxc_channel_of_column(). For emulation each 8 columns are there
 *             twice: their high parts, and then their brackets. For FMA the 8 rows of adjacent channels are
 *             transposed, so that a vec16 runs along Cout; see fma.cu. */
typedef struct vxc_packed_weights {
    vxc_conv_path path; /* never VXC_PATH_AUTO */
    bool tf32;
    bool emulated;   /* fp32 on the tensor cores; see common/emulation.h */
    vxc_dtype dtype; /* of the features */
    int64_t groups, volume;
    int64_t in_channels, out_channels; /* of one group */
    vxc_tensor packed;
} vxc_packed_weights;

VXC_INLINE bool vxc_is_channelwise(const vxc_packed_weights *w) {
    return w->groups > 1 && w->in_channels == 1 && w->out_channels == 1;
}

VXC_INLINE int32_t vxc_weight_parts(const vxc_packed_weights *w) {
    return w->emulated ? VXC_EMULATION_PARTS : 1;
}

/* The caller's weights, [K * Cin / groups, Cout], and how a convolution reads them. */
typedef struct vxc_plain_weights {
    vxc_tensor values;
    bool transposed; /* its input channels are the caller's output channels */
    bool mirrored;   /* its offset j is the caller's K - 1 - j */
} vxc_plain_weights;

/* A tensor core leaves each thread 2 adjacent columns out of every 8. In this order those are 8 adjacent
 * channels, which it can store as they are. */
VXC_INLINE int64_t vxc_channel_of_column(int64_t column) {
    return (column & -VXC_COLUMN_GROUP) | (column & 6) << 2 | (column >> 2 & 6) | (column & 1);
}

/* Picks the path for features of `dtype`, or says why the one asked for is impossible. */
vxc_status vxc_choose_path(const vxc_context *ctx, const vxc_conv_options *options,
                           vxc_packed_weights *weights);

/* Stream-K: where the blocks that split a tile leave their partial sums for the fix-up. */
typedef struct vxc_streamk {
    void *sums;     /* a tile for each block; NULL if no tile may be split */
    int32_t *flags; /* [VXC_STREAMK_FLAGS], all 0 */
    int32_t cost;   /* of a fix-up, as the number of offsets that take as long */
    int32_t grain;  /* tiles are cut at multiples of this many offsets; 0 if none may be */
} vxc_streamk;

/* The shape of a launch of the fused kernel. */
typedef struct vxc_tiling {
    int32_t width; /* of a tile, in output channels */
    int32_t column_tiles;
    int32_t pipeline_stages; /* the steps that fit in shared memory */
    int64_t blocks;
    vxc_streamk streamk;
} vxc_tiling;

/* Fills all but the pointers of `streamk`. */
vxc_tiling vxc_choose_tiling(const vxc_gpu *gpu, const vxc_packed_weights *weights,
                             const vxc_schedule *schedule);

/* Adds weights->packed to a layout; once that is allocated, vxc_pack_weights() fills it. */
void vxc_reserve_weights(const vxc_context *ctx, vxc_packed_weights *weights, vxc_layout *layout);
vxc_status vxc_pack_weights(vxc_context *ctx, const vxc_plain_weights *plain,
                            const vxc_packed_weights *weights);

/* A convolution with at least one row and one channel on either side. */
typedef struct vxc_conv_problem {
    vxc_schedule schedule;
    vxc_pairs pairs; /* this and the next only for the explicit path on a GPU */
    const int32_t *host_starts;
    vxc_tensor in;
    vxc_rows in_rows;
    vxc_epilogue_args epilogue;
    vxc_packed_weights weights;
    vxc_plain_weights plain; /* if these have data, weights.packed is yet to be made from them */
} vxc_conv_problem;

vxc_status vxc_run_conv(vxc_context *ctx, const vxc_conv_problem *problem);

/* Applies the epilogue to `rows` rows of `sums`, which count as 0 if they have no data. */
vxc_status vxc_run_epilogue(vxc_context *ctx, const vxc_tensor *sums, vxc_rows rows,
                            const vxc_epilogue_args *epilogue);

/* For the paths: allocates their `scratch` in one block with the weights, and packs those. */
vxc_status vxc_begin_conv(vxc_context *ctx, vxc_conv_problem *problem, vxc_layout *scratch);

vxc_status vxc_conv_cpu(vxc_context *ctx, vxc_conv_problem *problem);
vxc_status vxc_conv_explicit(vxc_context *ctx, vxc_conv_problem *problem);

/* For the explicit path: the pairs that it stages at once, and the gather of `out`'s rows from pair `first`
 * on. */
int64_t vxc_explicit_batch(const vxc_packed_weights *weights, vxc_rows out_rows);
vxc_status vxc_gather_listed(vxc_context *ctx, const vxc_tensor *in, const int32_t *list, int64_t first,
                             const vxc_tensor *out);

/* For the fused kernels: if the rows of *in are not whole, aligned vec16s, makes it a scratch tensor whose
 * rows are. Once the scratch is allocated, vxc_fill_vec16s() copies the original there. */
void vxc_reserve_vec16s(vxc_tensor *in, vxc_rows rows, vxc_layout *scratch);
vxc_status vxc_fill_vec16s(vxc_context *ctx, const vxc_tensor *original, vxc_rows rows, const vxc_tensor *in);

/* These take an input whose rows are whole, aligned vec16s. */
vxc_status vxc_conv_wgmma(vxc_context *ctx, const vxc_conv_problem *problem, const vxc_tiling *tiling);
vxc_status vxc_conv_mma(vxc_context *ctx, const vxc_conv_problem *problem, const vxc_tiling *tiling);
vxc_status vxc_conv_fma(vxc_context *ctx, const vxc_conv_problem *problem, const vxc_tiling *tiling);

VXC_END_C

#endif
