/* Compares results with the scene's own neighbour search and with float64 sums, on a sample of rows. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "scene.h"
#include "values.h"

/* `table` is a kernel map as vxc_kmap_read() writes it, and `pairs` is the library's count for it. */
vxc_status check_map(const bench_scene *scene, int kernel, const int32_t *table, int64_t pairs);

typedef struct conv_reference {
    const bench_scene *scene;
    int64_t channels;
    double *sums; /* [sampled rows, channels] */
} conv_reference;

/* Free *out after a failure too. */
vxc_status reference_create(const bench_scene *scene, int kernel, value_source features, value_source weights,
                            int64_t in_channels, int64_t out_channels, conv_reference *out);
void reference_free(conv_reference *reference);

/* Every element of `result` must be finite, and the sampled rows within `tolerance`: relative, in norm. */
vxc_status check_conv(vxc_context *ctx, const conv_reference *reference, const vxc_tensor *result,
                      double tolerance, double *error);

#endif
