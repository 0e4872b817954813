/* The calls of conv.h: paths, filters and arguments. */
#include "core/context.h"
#include "support/layers.h"

static vxc_filter *make_filter(const layer *conv) {
    vxc_filter *filter = NULL;
    MAKE(filter, vxc_filter_create(fx.ctx, conv->weights, vxc_kmap_volume(conv->map.handle), &conv->options,
                                   &filter));
    return filter;
}

TEST(filter_gives_the_same_bits, ON_BOTH | EACH_VARIANT) {
    static const layer_spec specs[] = {{.cin = 3, .cout = 5, .unrounded = true},
                                       {.cin = 64, .cout = 200, .parts = WITH_ALL, .unrounded = true}};
    twin_map map = make_cube_map(random_set(2, 300, 2, STRIDE(1)));
    for (int i = 0; i < COUNT(specs); i++) {
        layer conv = make_layer(map, specs[i]);
        OK(run_layer(&conv));
        vxc_filter *filter = make_filter(&conv);
        /* The filter is a copy. */
        store(conv.weights, zeros(0, specs[i].cout));
        const vxc_tensor *out = output(conv.out->rows, specs[i].cout, fx.variant.dtype);
        OK(vxc_filter_apply(fx.ctx, map.handle, conv.in, filter, &conv.epilogue, out));
        assert_same_bits("filter", out, conv.out);
    }
}

static bool fits(vxc_conv_path path, vxc_dtype dtype) {
    if (path == VXC_PATH_FUSED_FMA) return has_path(path) && (dtype == VXC_F32 || dtype == VXC_F64);
    return has_path(path) && (path == VXC_PATH_EXPLICIT || dtype != VXC_F64);
}

static vxc_conv_path first_to_try(vxc_dtype dtype, bool tf32) {
    int arch = fx.gpu ? fx.ctx->gpu.arch : 0;
    bool emulates = arch == 80 || arch == 90 || arch == 100 || arch == 103;
    bool on_tensor_cores = fx.ctx->gpu.code_arch >= 80 && (tf32 || emulates);
    return dtype == VXC_F32 && !on_tensor_cores ? VXC_PATH_FUSED_FMA : VXC_PATH_FUSED_WGMMA;
}

TEST(takes_the_path_asked_for_or_refuses, ON_BOTH) {
    twin_map map = make_cube_map(LINE);
    for (int i = 0; i < 2 * (VXC_BF16 + 1); i++) {
        for (vxc_conv_path path = VXC_PATH_AUTO; path <= VXC_PATH_EXPLICIT; path++) {
            fx.variant = (conv_variant){dtype_name(i / 2), fx.gpu, i % 2, path, i / 2};
            note(NOTE_CASE, "path %d, allow_tf32 %d", path, i % 2);
            layer conv = make_layer(map, (layer_spec){.cin = 8, .cout = 8, .unrounded = true});
            vxc_conv_path taken = path == VXC_PATH_AUTO ? first_to_try(i / 2, i % 2) : path;
            while (path == VXC_PATH_AUTO && !fits(taken, i / 2)) taken++;
            if (fits(taken, i / 2)) {
                ck_assert_int_eq(vxc_filter_path(make_filter(&conv)), taken);
                continue;
            }
            vxc_filter *filter = NULL;
            REFUSED(VXC_ERR_UNSUPPORTED, "path", run_layer(&conv));
            REFUSED(VXC_ERR_UNSUPPORTED, "path",
                    vxc_filter_create(fx.ctx, conv.weights, 27, &conv.options, &filter));
        }
    }
}

TEST(never_waits_without_a_count, ON_BOTH | EACH_VARIANT) {
    fx.at_capacity = true;
    vxc_manager *manager = make_manager(3);
    uint64_t waits = diagnostics().waits;
    twin_voxels voxels = make_voxels(manager, random_matrix(1500, 3), VXC_F32, NULL, GRID(0.25), NULL);
    twin_map down = make_map(voxels.set, CUBE(2, 2), TO_STRIDED, NULL);
    const twin_map maps[] = {make_map(voxels.set, CUBE(3, 1), TO_STRIDED, NULL), down,
                             make_map(down.out, CUBE(3, 2), TO_EXPANDED, NULL),
                             make_map(down.out, CUBE(2, 2), TRANSPOSED_TO_GIVEN, &voxels.set),
                             make_map(down.out, CUBE(2, 2), TO_GENERATED, NULL)};
    assert_voxels(voxels);
    for (int i = 0; i < COUNT(maps); i++) assert_map(maps[i]);
    ck_assert_uint_eq(diagnostics().waits, waits);

    for (int use = 0; use < 2; use++) {
        for (int i = 0; i < COUNT(maps); i++) {
            note(NOTE_CASE, "map %d, use %d", i, use);
            check_layer(maps[i], (layer_spec){.cin = 5 + 11 * use, .cout = 24, .parts = WITH_ALL});
        }
        if (use == 0 && fx.variant.path == VXC_PATH_EXPLICIT) waits = diagnostics().waits;
        ck_assert_uint_eq(diagnostics().waits, waits);
    }
}

TEST(refuses_bad_arguments, ON_BOTH) {
    twin_map map = make_cube_map(LINE);
    const layer good = make_layer(map, (layer_spec){.cin = 4, .cout = 4, .parts = WITH_ALL});
    layer conv = good;
    const struct {
        const char *words;
        const vxc_tensor **argument, *value;
    } cases[] = {{"in", &conv.in, NULL},
                 {"in", &conv.in, output(2, 4, VXC_F32)},
                 {"in", &conv.in, output(3, 4, VXC_I32)},
                 {"weights", &conv.weights, NULL},
                 {"weights", &conv.weights, output(8 * 4, 4, VXC_F32)},
                 {"weights", &conv.weights, output(27 * 5, 4, VXC_F32)},
                 {"VXC_F16", &conv.weights, output(27 * 4, 4, VXC_F16)},
                 {"VXC_F32", &conv.weights, output(27 * 4, 4, VXC_F16)},
                 {"out", &conv.out, NULL},
                 {"out", &conv.out, output(4, 4, VXC_F32)},
                 {"out", &conv.out, output(3, 5, VXC_F32)},
                 {"out", &conv.out, output(3, 4, VXC_F64)},
                 {"overlaps", &conv.out, good.in},
                 {"scale", &conv.epilogue.scale, output(1, 3, VXC_F32)},
                 {"bias", &conv.epilogue.bias, output(2, 4, VXC_F32)},
                 {"bias", &conv.epilogue.bias, output(1, 4, VXC_I32)},
                 {"residual", &conv.epilogue.residual, output(2, 4, VXC_F32)},
                 {"residual", &conv.epilogue.residual, output(3, 4, VXC_F16)}};
    for (int i = 0; i < COUNT(cases); i++) {
        note(NOTE_CASE, "case %d", i);
        *cases[i].argument = cases[i].value;
        REFUSED(VXC_ERR_INVALID, cases[i].words, run_layer(&conv));
        conv = good;
    }
    conv.options.path = VXC_PATH_EXPLICIT + 1;
    REFUSED(VXC_ERR_INVALID, "path", run_layer(&conv));
    REFUSED(VXC_ERR_INVALID, "ctx",
            vxc_conv_forward(NULL, map.handle, good.in, good.weights, NULL, NULL, good.out));
    REFUSED(VXC_ERR_INVALID, "map",
            vxc_conv_forward(fx.ctx, NULL, good.in, good.weights, NULL, NULL, good.out));
    fetch_rows(good.out, 0, 1);
    assert_line_still_sums();
}

TEST(refuses_a_filter_that_does_not_fit, ON_BOTH) {
    layer conv = make_layer(make_cube_map(LINE), (layer_spec){.cin = 4, .cout = 4});
    vxc_kmap *map = conv.map.handle, *smaller = make_map(conv.map.in, CUBE(2, 1), TO_STRIDED, NULL).handle;
    vxc_filter *filter = NULL;
    REFUSED(VXC_ERR_INVALID, "volume", vxc_filter_create(fx.ctx, conv.weights, 0, NULL, &filter));
    REFUSED(VXC_ERR_INVALID, "weights", vxc_filter_create(fx.ctx, conv.weights, 5, NULL, &filter));
    REFUSED(VXC_ERR_INVALID, "filter", vxc_filter_apply(fx.ctx, map, conv.in, NULL, NULL, conv.out));
    filter = make_filter(&conv);
    REFUSED(VXC_ERR_INVALID, "map", vxc_filter_apply(fx.ctx, smaller, conv.in, filter, NULL, conv.out));
    REFUSED(VXC_ERR_INVALID, "in",
            vxc_filter_apply(fx.ctx, map, output(3, 5, VXC_F32), filter, NULL, conv.out));

    vxc_context_options options = {sizeof options, fx.device, 0, fx.stream, &fx.memory};
    vxc_context *other = NULL;
    MAKE(other, vxc_context_create(&options, &other));
    REFUSED(VXC_ERR_INVALID, "another context",
            vxc_filter_apply(other, map, conv.in, filter, NULL, conv.out));
}

TEST(refuses_host_memory_before_any_launch, ON_GPU) {
    twin_map map = make_cube_map(LINE);
    layer conv = make_layer(map, (layer_spec){.cin = 4, .cout = 4, .parts = WITH_ALL});
    const char *const names[] = {"in", "weights", "out", "scale", "bias", "residual"};
    const vxc_tensor **arguments[] = {&conv.in,
                                      &conv.weights,
                                      &conv.out,
                                      &conv.epilogue.scale,
                                      &conv.epilogue.bias,
                                      &conv.epilogue.residual};
    uint64_t launches = diagnostics().launches;
    for (int i = 0; i < COUNT(names); i++) {
        const vxc_tensor *good = *arguments[i];
        vxc_tensor host = vxc_tensor_view(scratch(4096), good->rows, good->channels, VXC_F32);
        *arguments[i] = &host;
        REFUSED(VXC_ERR_INVALID, names[i], run_layer(&conv));
        *arguments[i] = good;
    }
    vxc_tensor rows = vxc_tensor_view(scratch(4096), 3, 4, VXC_I32);
    vxc_coords *set = NULL;
    REFUSED(VXC_ERR_INVALID, "rows", vxc_coords_create(map.in.manager, &rows, NULL, &set));
    REFUSED(VXC_ERR_INVALID, "out", vxc_coords_read(map.in.handle, &rows));
    ck_assert_uint_eq(diagnostics().launches, launches);
    assert_line_still_sums();
}
