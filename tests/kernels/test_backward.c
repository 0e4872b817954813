/* Gradients, groups and linear layers on every path and in every type, against float64. */
#include "support/backprop.h"

enum { GRADIENTS = 1 << GRAD_IN | 1 << GRAD_WEIGHTS | 1 << GRAD_BIAS };

/* One of each kind that has a kernel of its own. */
static const backprop_spec kinds[] = {
    {.cin = 16, .cout = 24}, {.cin = 16, .cout = 32, .groups = 2}, {.cin = 16, .cout = 16, .groups = 16}};

static twin_map small_map(int64_t rows) { return make_cube_map(random_set(1, rows, 2, STRIDE(1))); }

static twin_set run_of_rows(int64_t count) {
    matrix rows = zeros(count, 2);
    for (int64_t r = 0; r < count; r++) row_of(rows, r)[1] = (double)r;
    return make_set(NULL, set_of(rows));
}

/* Plain, grouped and channel-wise layers take turns, so that each meets every output rule. */
TEST(random_layers, ON_BOTH | EACH_VARIANT) {
    for (int seed = 0; seed < 4 * OUTPUT_RULES; seed++) {
        note(NOTE_CASE, "seed %d", seed);
        seed_random((uint64_t)seed);
        size_t mark = scope_mark();
        fx.at_capacity = seed % 3 == 0;
        twin_map map = random_map(1 + seed % VXC_MAX_DIMS, seed % OUTPUT_RULES, 6000);
        int kind = seed % 4;
        backprop_spec spec = {.groups = kind < 2 ? 1 : random_int(2, kind == 2 ? 4 : 70)};
        spec.cin = spec.groups * (kind == 3 ? 1 : random_int(1, 40 / spec.groups));
        spec.cout = spec.groups * (kind == 3 ? 1 : random_int(2, 70 / spec.groups));
        check_backprop(map, spec);
        unwind(mark);
    }
}

TEST(group_shapes, ON_BOTH | EACH_VARIANT) {
    static const int shapes[][3] = {{2, 2, 2},  {3, 3, 3}, {129, 129, 129}, {264, 264, 264}, {5, 15, 5},
                                    {12, 4, 4}, {6, 9, 3}, {64, 128, 2},    {128, 128, 32}};
    twin_map map = small_map(140);
    for (int i = 0; i < COUNT(shapes); i++) {
        backprop net = make_backprop(
            map, (backprop_spec){.cin = shapes[i][0], .cout = shapes[i][1], .groups = shapes[i][2]});
        OK(run_forward(&net));
        OK(run_backward(&net));
        assert_backprop(&net);

        vxc_filter *filter = NULL;
        MAKE(filter, vxc_filter_create(fx.ctx, net.tensors[WEIGHTS], 3, &net.options, &filter));
        store(net.tensors[WEIGHTS], zeros(0, net.spec.cout));
        vxc_epilogue epilogue = {sizeof epilogue, NULL, net.tensors[BIAS], NULL, 0, 0};
        const vxc_tensor *out = output(140, net.spec.cout, fx.variant.dtype);
        OK(vxc_filter_apply(fx.ctx, map.handle, net.tensors[IN], filter, &epilogue, out));
        assert_same_bits("filter", out, net.tensors[OUT]);
    }
}

/* The residual is the incoming gradient, and the scale the bias, since they have the right shapes. */
TEST(whole_epilogue_with_groups_or_no_map, ON_BOTH | EACH_VARIANT) {
    twin_map map = small_map(140);
    for (int i = 0; i < 2 * COUNT(kinds); i++) {
        backprop net = make_backprop(i % 2 ? no_map(map.in) : map, kinds[i / 2]);
        const vxc_tensor *const *t = net.tensors;
        /* With whole numbers the sums are exact in every type. */
        for (int which = IN; which < OUT; which++) {
            matrix m = net.host[which];
            for (int64_t k = 0; k < m.rows * m.cols; k++) m.values[k] = rint(m.values[k]);
            set_values(&net, which, m);
        }
        OK(run_forward(&net));
        matrix expected = fetch(t[OUT]);
        for (int64_t k = 0; k < expected.rows * expected.cols; k++) {
            double bias = net.host[BIAS].values[k % expected.cols];
            expected.values[k] =
                fmax(0, (expected.values[k] - bias) * bias + bias + net.host[GRAD_OUT].values[k]);
        }
        vxc_epilogue all = {sizeof all, t[BIAS], t[BIAS], t[GRAD_OUT], 1, 0};
        OK(i % 2 ? vxc_linear_forward(fx.ctx, NULL, t[IN], t[WEIGHTS], &net.options, &all, t[OUT])
                 : vxc_conv_forward(fx.ctx, map.handle, t[IN], t[WEIGHTS], &net.options, &all, t[OUT]));
        assert_equal("out", fetch(t[OUT]), expected);
    }
}

TEST(linear_layers, ON_BOTH | EACH_VARIANT) {
    static const int shapes[][4] = {{1, 5, 7, 1},     {127, 3, 33, 1}, {128, 64, 64, 1}, {129, 130, 9, 1},
                                    {5000, 8, 20, 1}, {300, 6, 9, 3},  {300, 7, 7, 7}};
    for (int i = 0; i < COUNT(shapes); i++) {
        backprop_spec spec = {.cin = shapes[i][1], .cout = shapes[i][2], .groups = shapes[i][3]};
        twin_set rows = run_of_rows(shapes[i][0]);
        fx.at_capacity = true;
        check_backprop(no_map(make_strided(rows, STRIDE(2))), spec);
        rows.handle = NULL;
        check_backprop(no_map(rows), spec);
    }
}

/* The weight gradient has square tiles of 32 to 128 channels. These fill them, and spill over. */
TEST(weight_gradient_tiles, ON_BOTH | EACH_VARIANT) {
    static const int whole[] = {32, 64, 128}, ragged[] = {31, 33, 65, 129};
    twin_map map = small_map(100);
    for (int i = 0; i < 9; i++)
        check_backprop(map, (backprop_spec){.cin = whole[i / 3], .cout = whole[i % 3], .wanted = GRADIENTS});
    for (int i = 0; i < 16; i++)
        check_backprop(
            map, (backprop_spec){.cin = ragged[i / 4], .cout = ragged[i % 4], .wanted = 1 << GRAD_WEIGHTS});
}

/* With wgmma they have 64 or 128 input channels by 64, 96, 128 or 256 output channels. */
TEST(rectangular_weight_gradient_tiles, ON_BOTH | EACH_VARIANT) {
    static const int whole[][2] = {{64, 96}, {64, 256}, {128, 96}, {128, 256}, {256, 64}, {192, 384}};
    static const int ragged[][2] = {{3, 33},   {33, 1},    {40, 95},  {63, 97}, {9, 255},
                                    {65, 190}, {130, 257}, {257, 70}, {72, 520}};
    twin_map map = small_map(fx.gpu ? 700 : 20);
    for (int i = 0; i < COUNT(whole) + COUNT(ragged); i++) {
        const int *shape = i < COUNT(whole) ? whole[i] : ragged[i - COUNT(whole)];
        check_backprop(
            map,
            (backprop_spec){.cin = shape[0], .cout = shape[1], .wanted = 1 << GRAD_WEIGHTS, .sparse = true});
    }
}

/* It takes 32 to 128 pairs a step. The offsets here have n - 1, n and n - 1 pairs. */
TEST(weight_gradient_steps, ON_BOTH | EACH_VARIANT) {
    static const int counts[] = {1, 2, 32, 33, 64, 65, 128, 129, 257};
    for (int i = 0; i < COUNT(counts); i++) {
        twin_map map = make_map(run_of_rows(counts[i]), CUBE(3, 1), TO_STRIDED, NULL);
        check_backprop(map, (backprop_spec){.cin = 8, .cout = 16, .wanted = GRADIENTS});
        check_backprop(map, (backprop_spec){.cin = 72, .cout = 72, .wanted = 1 << GRAD_WEIGHTS});
    }
}

/* It cuts the list of all pairs into a few hundred spans. Here an offset fills many, or shares one with
 * others.
 */
TEST(offsets_of_very_different_sizes, ON_BOTH | EACH_VARIANT) {
    enum { ROWS = 20000 };
    static const int32_t offsets[] = {ROWS, ROWS - 1, 0, -ROWS, 2 * ROWS, 1 - ROWS, ROWS - 130, 7, 3 * ROWS};
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.region = VXC_REGION_LIST;
    shape.offsets = offsets;
    shape.offset_count = COUNT(offsets);
    twin_map map = make_map(run_of_rows(ROWS), &shape, TO_STRIDED, NULL);
    for (int64_t groups = 1; groups <= 4; groups *= 4) {
        backprop net =
            make_backprop(map, (backprop_spec){.cin = 4, .cout = 4, .groups = groups, .wanted = GRADIENTS});
        OK(run_backward(&net));
        assert_backprop(&net);
    }
}

/* 60,000 pairs, so that a span takes many steps with the wider tiles too. */
TEST(long_spans, ON_GPU | EACH_VARIANT) {
    twin_map map = make_map(run_of_rows(2000), CUBE(31, 1), TO_STRIDED, NULL);
    for (int64_t channels = 40; channels <= 72; channels += 32)
        check_backprop(
            map,
            (backprop_spec){.cin = channels, .cout = channels, .wanted = 1 << GRAD_WEIGHTS, .sparse = true});
}

TEST(any_choice_of_gradients, ON_BOTH | EACH_VARIANT) {
    twin_map map = make_map(small_map(150).in, CUBE(3, 2), TO_STRIDED, NULL);
    for (int i = 0; i < 8 * (COUNT(kinds) + 1); i++) {
        backprop_spec spec = kinds[i / 8 % COUNT(kinds)];
        spec.wanted = i % 8 ? i % 8 << GRAD_IN : 1 << OUT;
        check_backprop(i / 8 < COUNT(kinds) ? map : no_map(map.in), spec);
    }
}

TEST(parameter_gradients_of_any_type, ON_BOTH | EACH_VARIANT) {
    twin_map map = small_map(300);
    for (vxc_dtype dtype = VXC_F32; dtype <= VXC_BF16; dtype++) {
        for (int i = 0; i <= COUNT(kinds); i++) {
            backprop_spec spec = kinds[i % COUNT(kinds)];
            spec.parameter_type = &dtype;
            check_backprop(i < COUNT(kinds) ? map : no_map(map.in), spec);
        }
    }
}

/* One tensor at a time, and then all: shifted by an element, with an odd pitch, and as a wider one's columns.
 */
TEST(strided_and_misaligned, ON_BOTH | EACH_VARIANT) {
    static const layout places[] = {{0, 1}, {3, 0}, {8, 8}};
    twin_map map = small_map(40);
    for (int kind = 0; kind <= COUNT(kinds); kind++) {
        for (int i = 0; i < COUNT(places) * (LAYER_TENSORS + 1); i++) {
            int moved = i / COUNT(places);
            if (kind > 0 && moved < LAYER_TENSORS) continue;
            backprop_spec spec = kinds[kind % COUNT(kinds)];
            for (int which = 0; which < LAYER_TENSORS; which++)
                if (moved == which || moved == LAYER_TENSORS) spec.places[which] = places[i % COUNT(places)];
            check_backprop(kind < COUNT(kinds) ? map : no_map(map.in), spec);
        }
    }
}

TEST(empty_on_one_side, ON_BOTH | EACH_VARIANT) {
    twin_map full = small_map(130);
    twin_set none = make_set(full.in.manager, (oracle_set){zeros(0, 2), 2, VXC_EVERY_AXIS(1)});
    for (int i = 0; i < COUNT(kinds); i++) {
        check_backprop(make_map(none, CUBE(3, 1), TO_GIVEN, &full.in), kinds[i]);
        check_backprop(make_map(full.in, CUBE(3, 1), TO_GIVEN, &none), kinds[i]);
    }
    for (int i = 0; i < 4; i++)
        check_backprop(i / 2 ? no_map(full.in) : full,
                       (backprop_spec){.cin = i % 2 ? 9 : 0, .cout = i % 2 ? 0 : 9});
}

/* A map between two sets whose counts only the device has. */
static twin_map uncounted_map(void) {
    fx.at_capacity = true;
    twin_voxels voxels = make_voxels(make_manager(2), random_matrix(700, 2), VXC_F32, NULL, GRID(0.1), NULL);
    return make_map(voxels.set, CUBE(3, 2), TO_STRIDED, NULL);
}

/* The explicit path may wait on a map's first use. */
TEST(never_waits_without_a_count, ON_GPU | EACH_VARIANT) {
    twin_map map = uncounted_map();
    for (int use = 0; use < 2; use++) {
        uint64_t waits = diagnostics().waits;
        for (int i = 0; i < COUNT(kinds); i++) check_backprop(map, kinds[i]);
        check_backprop(no_map(map.in), kinds[0]);
        if (use > 0 || fx.variant.path != VXC_PATH_EXPLICIT) ck_assert_uint_eq(diagnostics().waits, waits);
    }
}

/* The map's first use is in the capture, so what that builds must not be taken as built outside it. */
TEST(replays_in_a_graph, ON_GPU | EACH_VARIANT) {
    bool waits = fx.variant.path == VXC_PATH_EXPLICIT;
    for (int i = 0; i < (waits ? 1 : COUNT(kinds) + 1); i++) {
        twin_map map = uncounted_map();
        backprop net = make_backprop(i < COUNT(kinds) ? map : no_map(map.in), kinds[i % COUNT(kinds)]);
        void *graph = NULL;
        CUDA(begin_capture(fx.stream));
        if (waits) REFUSED(VXC_ERR_CAPTURE, NULL, run_backward(&net));
        if (waits) net.options.path = VXC_PATH_AUTO;
        OK(run_forward(&net));
        OK(run_backward(&net));
        CUDA(end_capture(fx.stream, &graph));
        defer(cuda_api.destroy_graph, graph);
        fetch_rows(net.tensors[GRAD_WEIGHTS], 0, 1);
        for (int replay = 0; replay < 2; replay++) {
            note(NOTE_CASE, "replay %d", replay);
            check_backprop(net.map, net.spec);
            set_values(&net, GRAD_OUT, random_matrix(net.host[GRAD_OUT].rows, net.spec.cout));
            CUDA(launch_graph(graph, fx.stream));
            assert_backprop(&net);
        }
    }
}

TEST_EACH(refuses_bad_arguments, ON_BOTH, 2, item ? "linear" : "conv") {
    twin_map map = make_cube_map(LINE);
    const backprop good = make_backprop(item ? no_map(map.in) : map, (backprop_spec){.cin = 4, .cout = 6});
    static const char *const words[LAYER_TENSORS] = {"in", "weights", NULL,      "grad_out",
                                                     NULL, "in",      "weights", "bias"};
    uint64_t launches = diagnostics().launches;
    for (int which = 0; which < LAYER_TENSORS; which++) {
        const vxc_tensor *t = good.tensors[which];
        vxc_tensor host = vxc_tensor_view(scratch(4096), t->rows, t->channels, VXC_F32);
        /* Another number of channels in `in` or `weights` is blamed on the tensors that must fit them. */
        const struct {
            bool applies;
            const vxc_tensor *value;
        } cases[] = {
            {which < OUT, NULL},
            {true, output(t->rows + 1, t->channels, VXC_F32)},
            {which >= GRAD_OUT, output(t->rows, t->channels + 1, VXC_F32)},
            {true, output(t->rows, t->channels, VXC_I32)},
            {which > IN && which < GRAD_WEIGHTS, output(t->rows, t->channels, VXC_F16)},
            {which == GRAD_IN || which == GRAD_WEIGHTS, good.tensors[which == GRAD_IN ? IN : WEIGHTS]},
            {fx.gpu, &host}};
        for (int i = 0; words[which] && i < COUNT(cases); i++) {
            if (!cases[i].applies) continue;
            note(NOTE_CASE, "%s, case %d", layer_tensor_names[which], i);
            backprop net = good;
            net.tensors[which] = cases[i].value;
            REFUSED(VXC_ERR_INVALID, words[which], run_backward(&net));
        }
    }
    static const int64_t groups[] = {-1, 3, 4};
    for (int i = 0; i < COUNT(groups); i++) {
        note(NOTE_CASE, "%" PRId64 " groups", groups[i]);
        backprop net = good;
        net.options.groups = groups[i];
        REFUSED(VXC_ERR_INVALID, NULL, run_forward(&net));
        REFUSED(VXC_ERR_INVALID, NULL, run_backward(&net));
    }
    const vxc_tensor *const *t = good.tensors;
    vxc_conv_gradients none = VXC_CONV_GRADIENTS_INIT;
    REFUSED(VXC_ERR_INVALID, "ctx",
            vxc_conv_backward(NULL, map.handle, t[IN], t[WEIGHTS], NULL, t[GRAD_OUT], &none));
    REFUSED(VXC_ERR_INVALID, "map",
            vxc_conv_backward(fx.ctx, NULL, t[IN], t[WEIGHTS], NULL, t[GRAD_OUT], &none));
    ck_assert_uint_eq(diagnostics().launches, launches);
    for (int which = OUT; which < LAYER_TENSORS; which++) fetch_rows(t[which], 0, 1);
    assert_line_still_sums();
}
