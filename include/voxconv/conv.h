/* Convolution. Stride-1, strided, transposed and generative layers differ only in their kernel map. */
#ifndef VOXCONV_CONV_H
#define VOXCONV_CONV_H

#include "kmap.h"

/* A path that the device or type cannot take gives VXC_ERR_UNSUPPORTED. On every path 16-bit types accumulate
 * in fp32, and results repeat bit for bit. The tensor cores emulate fp32, with a relative error near 1e-6. */
typedef enum vxc_conv_path {
    /* The CPU's one path. On a GPU, the first fused path below that fits, except that fp32 takes FMA where
     * the tensor cores would be no faster. */
    VXC_PATH_AUTO = 0,
    VXC_PATH_FUSED_WGMMA = 1, /* sm_90: fp16, bf16, tf32 and fp32 */
    VXC_PATH_FUSED_MMA = 2,   /* any GPU: the same types. On sm_75 only fp16 uses the tensor cores. */
    VXC_PATH_FUSED_FMA = 3,   /* any GPU: strict fp32, and fp64 */
    VXC_PATH_EXPLICIT = 4     /* gather, GEMM, scatter: every type and device. Waits on a map's first use. */
} vxc_conv_path;

typedef struct vxc_conv_options {
    size_t struct_size;
    vxc_conv_path path;
    int32_t allow_tf32; /* nonzero lets a GPU multiply fp32 features as tf32 */
    /* Cuts the input and output channels into this many groups that do not mix. `weights` is then
     * [K * Cin / groups, Cout]. With groups = Cin = Cout the layer is channel-wise, and `weights` is
     * MinkowskiEngine's [K, C]; one kernel serves that case whatever the path. */
    int64_t groups;
} vxc_conv_options;

#define VXC_CONV_OPTIONS_INIT                                                                                \
    { sizeof(vxc_conv_options), VXC_PATH_AUTO, 0, 1 }

/* out = relu(sum * scale + bias + residual), rounded once. Each part is optional. */
typedef struct vxc_epilogue {
    size_t struct_size;
    const vxc_tensor *scale;    /* [1, Cout], of any floating type */
    const vxc_tensor *bias;     /* [1, Cout], of any floating type */
    const vxc_tensor *residual; /* like `out`, and may be `out` itself */
    int64_t relu;               /* nonzero to apply it; NaN stays NaN */
    double negative_slope;      /* nonzero makes it a leaky ReLU */
} vxc_epilogue;

#define VXC_EPILOGUE_INIT                                                                                    \
    { sizeof(vxc_epilogue), NULL, NULL, NULL, 0, 0 }

/* out[u] = epilogue(sum over j of in[map(u, j)] * W[j]).
 *   in       [input rows, Cin]
 *   weights  [K * Cin, Cout]: MinkowskiEngine's [K, Cin, Cout], flattened
 *   out      [output rows, Cout]
 * The three have one floating type. With no input rows or channels the sum is 0. `epilogue` may be NULL.
 * On a fused path, a weight that is not finite can make NaN of any row in its output channel. */
VXC_API vxc_status vxc_conv_forward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in,
                                    const vxc_tensor *weights, const vxc_conv_options *options,
                                    const vxc_epilogue *epilogue, const vxc_tensor *out);

/* Where the gradients of a layer go. Each may be NULL, and is overwritten, with zeros if nothing reaches it.
 */
typedef struct vxc_conv_gradients {
    size_t struct_size;
    const vxc_tensor *in;      /* like `in` */
    const vxc_tensor *weights; /* the shape of `weights`, of any floating type */
    const vxc_tensor *bias;    /* [1, Cout], of any floating type */
} vxc_conv_gradients;

#define VXC_CONV_GRADIENTS_INIT                                                                              \
    { sizeof(vxc_conv_gradients), NULL, NULL, NULL }

/* The gradients of vxc_conv_forward() with a bias and no other epilogue. `grad_out` is like its `out`. */
VXC_API vxc_status vxc_conv_backward(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in,
                                     const vxc_tensor *weights, const vxc_conv_options *options,
                                     const vxc_tensor *grad_out, const vxc_conv_gradients *gradients);

/* out = epilogue(in * weights), with `weights` [Cin, Cout]: the two calls above with no map. `set` says which
 * rows count; with NULL all do. */
VXC_API vxc_status vxc_linear_forward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                      const vxc_tensor *weights, const vxc_conv_options *options,
                                      const vxc_epilogue *epilogue, const vxc_tensor *out);
VXC_API vxc_status vxc_linear_backward(vxc_context *ctx, const vxc_coords *set, const vxc_tensor *in,
                                       const vxc_tensor *weights, const vxc_conv_options *options,
                                       const vxc_tensor *grad_out, const vxc_conv_gradients *gradients);

/* The next two take features whose rows repeat coordinates, as those of spconv and TorchSparse may. `in_rows`
 * and `out_rows` send each row of `in` and `out` to its voxel in the map's set on that side, as the map of
 * vxc_coords_unique() does. With NULL a side has the rows of its set.
 *
 * Every output row is computed for its voxel, and reads the first row of each input voxel. But if the two
 * maps are one, a row reads itself at the offset 0. An output row with no voxel has that term or is 0.
 * `bias` is [1, Cout] or NULL. Where the maps are one, a voxel's first row that is not finite makes NaN of
 * the others. */
VXC_API vxc_status vxc_conv_forward_repeated(vxc_context *ctx, vxc_kmap *map, vxc_rowmap *in_rows,
                                             vxc_rowmap *out_rows, const vxc_tensor *in,
                                             const vxc_tensor *weights, const vxc_conv_options *options,
                                             const vxc_tensor *bias, const vxc_tensor *out);
VXC_API vxc_status vxc_conv_backward_repeated(vxc_context *ctx, vxc_kmap *map, vxc_rowmap *in_rows,
                                              vxc_rowmap *out_rows, const vxc_tensor *in,
                                              const vxc_tensor *weights, const vxc_conv_options *options,
                                              const vxc_tensor *grad_out,
                                              const vxc_conv_gradients *gradients);

/* A copy of a layer's weights in the layout of its path. vxc_conv_forward() makes one on every call. */
typedef struct vxc_filter vxc_filter;

/* `weights` is as above, with K = `volume`. */
VXC_API vxc_status vxc_filter_create(vxc_context *ctx, const vxc_tensor *weights, int64_t volume,
                                     const vxc_conv_options *options, vxc_filter **out);
VXC_API void vxc_filter_release(vxc_filter *filter);

/* The path that the filter takes; never VXC_PATH_AUTO. */
VXC_API vxc_conv_path vxc_filter_path(const vxc_filter *filter);

/* Gives the same bits as vxc_conv_forward() with the filter's weights and options. */
VXC_API vxc_status vxc_filter_apply(vxc_context *ctx, vxc_kmap *map, const vxc_tensor *in,
                                    const vxc_filter *filter, const vxc_epilogue *epilogue,
                                    const vxc_tensor *out);

#endif
