/* Scans and compositing along rays. */
#include "coords/ragged/ragged.h"
#include "fields/common/arguments.h"
#include "fields/rays/render_loops.h"
#include "voxconv/fields/rays.h"

static vxc_status real_scratch(vxc_context *ctx, int64_t rows, int64_t channels, vxc_dtype dtype,
                               vxc_view *view) {
    vxc_layout layout = {0};
    vxc_tensor tensor;
    vxc_layout_tensor(&layout, &tensor, rows, channels, vxc_real_type(ctx, dtype));
    VXC_TRY(vxc_scratch(ctx, &layout));
    *view = vxc_view_of(&tensor);
    return VXC_OK;
}

static vxc_status scan_rays(vxc_context *ctx, const vxc_coords *samples, vxc_ray_scan scan,
                            const vxc_tensor *in, bool backward, const vxc_tensor *grad_out,
                            const vxc_tensor *out) {
    const int64_t channels = vxc_channels_of(in);
    VXC_TRY(vxc_check_ragged(ctx, "samples", samples));
    VXC_REQUIRE((unsigned)scan <= VXC_SCAN_EXCLUSIVE_PRODUCT, "scan is %d, which is no vxc_ray_scan",
                (int)scan);
    VXC_CHECK_ARGUMENTS(
        ctx, {"in", in, VXC_INPUT, samples, .channels = VXC_ANY},
        {"grad_out", grad_out, backward ? VXC_INPUT : VXC_OPTIONAL, samples, .channels = channels},
        {backward ? "grad_in" : "out", out, VXC_OUTPUT, samples, .channels = channels});
    if (!samples->bound || !channels) return VXC_OK;
    vxc_ray_scan_args args = {.samples = vxc_ragged_segments(samples),
                              .channels = channels,
                              .product = scan >= VXC_SCAN_INCLUSIVE_PRODUCT,
                              .exclusive =
                                  scan == VXC_SCAN_EXCLUSIVE_SUM || scan == VXC_SCAN_EXCLUSIVE_PRODUCT,
                              .in = vxc_view_of(in),
                              .out = vxc_view_of(out),
                              .grad_out = vxc_view_of(grad_out)};
    const int64_t items = args.samples.count * channels * vxc_team_size(ctx);
    if (!backward) return vxc_scan_rays(ctx, &args, items, in->dtype);
    if (args.product) VXC_TRY(real_scratch(ctx, samples->bound, channels, in->dtype, &args.earlier));
    return vxc_scan_rays_backward(ctx, &args, items, in->dtype);
}

vxc_status vxc_ray_scan_forward(vxc_context *ctx, const vxc_coords *samples, vxc_ray_scan scan,
                                const vxc_tensor *in, const vxc_tensor *out) {
    VXC_RETURN_CALL(ctx, ctx, scan_rays(ctx, samples, scan, in, false, NULL, out));
}

vxc_status vxc_ray_scan_backward(vxc_context *ctx, const vxc_coords *samples, vxc_ray_scan scan,
                                 const vxc_tensor *in, const vxc_tensor *grad_out,
                                 const vxc_tensor *grad_in) {
    VXC_RETURN_CALL(ctx, ctx, scan_rays(ctx, samples, scan, in, true, grad_out, grad_in));
}

typedef struct compositing {
    const vxc_coords *samples;
    bool backward;
    vxc_sample_values in, grad_in;
    vxc_rendering out;
} compositing;

static vxc_status check_members(const compositing *job) {
    const vxc_sample_values *in = &job->in, *grad = &job->grad_in;
    VXC_REQUIRE(!in->densities != !in->alphas, "give either in->densities or in->alphas");
    VXC_REQUIRE(!in->t_starts == !in->t_ends, "give both of in->t_starts and in->t_ends, or neither");
    VXC_REQUIRE(in->t_starts || !(in->densities || job->out.depth || job->out.distortion),
                "densities, depth and distortion need in->t_starts and in->t_ends");
    VXC_REQUIRE(in->colors || !job->out.colors, "the rays' colors need in->colors");
    VXC_REQUIRE((in->t_starts || !(grad->t_starts || grad->t_ends)) && (in->densities || !grad->densities) &&
                    (in->alphas || !grad->alphas) && (in->colors || !grad->colors),
                "grad_in has a member that `in` lacks");
    return VXC_OK;
}

static vxc_status check_tensors(vxc_context *ctx, const compositing *job) {
    const vxc_coords *set = job->samples;
    const int64_t rays = set->info.batch_size, channels = vxc_channels_of(job->in.colors);
    const int32_t written = VXC_OPTIONAL | VXC_OUTPUT, result = job->backward ? VXC_OPTIONAL : written;
#define VALUE(side, member, role, width)                                                                     \
    {#side "->" #member, job->side.member, role, set, .channels = (width)}
#define RESULT(member, of, width)                                                                            \
    {                                                                                                        \
        job->backward ? "grad_out->" #member : "out->" #member, job->out.member, result, of, .rows = rays,   \
                                                                                             width           \
    }
    VXC_CHECK_ARGUMENTS(ctx, VALUE(in, t_starts, VXC_OPTIONAL, 1), VALUE(in, t_ends, VXC_OPTIONAL, 1),
                        VALUE(in, densities, VXC_OPTIONAL, 1), VALUE(in, alphas, VXC_OPTIONAL, 1),
                        VALUE(in, colors, VXC_OPTIONAL, VXC_ANY), RESULT(alphas, set, 1),
                        RESULT(transmittance, set, 1), RESULT(weights, set, 1),
                        RESULT(colors, NULL, channels), RESULT(opacity, NULL, 1), RESULT(depth, NULL, 1),
                        RESULT(distortion, NULL, 1), VALUE(grad_in, t_starts, written, 1),
                        VALUE(grad_in, t_ends, written, 1), VALUE(grad_in, densities, written, 1),
                        VALUE(grad_in, alphas, written, 1), VALUE(grad_in, colors, written, channels));
#undef VALUE
#undef RESULT
    return VXC_OK;
}

static vxc_sample_views views_of(const vxc_sample_values *v) {
    return (vxc_sample_views){vxc_view_of(v->t_starts), vxc_view_of(v->t_ends), vxc_view_of(v->densities),
                              vxc_view_of(v->alphas), vxc_view_of(v->colors)};
}

static vxc_status run_compositing(vxc_context *ctx, const compositing *job) {
    const vxc_rendering *out = &job->out;
    const vxc_dtype dtype = (job->in.densities ? job->in.densities : job->in.alphas)->dtype;
    vxc_composite_args args = {.samples = vxc_ragged_segments(job->samples),
                               .channels = out->colors || job->grad_in.colors ? job->in.colors->channels : 0,
                               .in = views_of(&job->in),
                               .grad_in = views_of(&job->grad_in),
                               .out = {vxc_view_of(out->alphas), vxc_view_of(out->transmittance),
                                       vxc_view_of(out->weights), vxc_view_of(out->colors),
                                       vxc_view_of(out->opacity), vxc_view_of(out->depth),
                                       vxc_view_of(out->distortion)}};
    const int64_t items = args.samples.count * vxc_team_size(ctx), bound = job->samples->bound;
    if (job->backward) {
        if (!bound) return VXC_OK;
        VXC_TRY(real_scratch(ctx, bound, 1, dtype, &args.reached));
        return vxc_composite_gradient(ctx, &args, items, dtype);
    }
    const bool per_ray = args.out.colors.data || out->opacity || out->depth || out->distortion;
    args.teams_per_ray = vxc_max(1, vxc_ceil_div(args.channels, VXC_COLORS_PER_TEAM));
    return items && (bound || per_ray) ? vxc_composite(ctx, &args, items * args.teams_per_ray, dtype)
                                       : VXC_OK;
}

static vxc_status composite(vxc_context *ctx, const vxc_coords *samples, const vxc_sample_values *in,
                            bool backward, const vxc_rendering *out, const vxc_sample_values *grad_in) {
    compositing job = {samples, backward, VXC_SAMPLE_VALUES_INIT, VXC_SAMPLE_VALUES_INIT, VXC_RENDERING_INIT};
    const char *out_name = backward ? "grad_out" : "out";
    VXC_TRY(vxc_check_ragged(ctx, "samples", samples));
    VXC_REQUIRE_ARG(in);
    VXC_REQUIRE(out, "%s is NULL", out_name);
    if (backward) VXC_REQUIRE_ARG(grad_in);
    VXC_TRY(vxc_read_struct("in", in, &job.in));
    VXC_TRY(vxc_read_struct(out_name, out, &job.out));
    VXC_TRY(vxc_read_struct("grad_in", grad_in, &job.grad_in));
    VXC_TRY(check_members(&job));
    VXC_TRY(check_tensors(ctx, &job));
    return run_compositing(ctx, &job);
}

vxc_status vxc_composite_forward(vxc_context *ctx, const vxc_coords *samples, const vxc_sample_values *in,
                                 const vxc_rendering *out) {
    VXC_RETURN_CALL(ctx, ctx, composite(ctx, samples, in, false, out, NULL));
}

vxc_status vxc_composite_backward(vxc_context *ctx, const vxc_coords *samples, const vxc_sample_values *in,
                                  const vxc_rendering *grad_out, const vxc_sample_values *grad_in) {
    VXC_RETURN_CALL(ctx, ctx, composite(ctx, samples, in, true, grad_out, grad_in));
}
