/* With few tiles, blocks of the fused kernels split them by offset, which is Stream-K. That takes a
 * large window or wide rows: the layers here have enough of both in every type. */
#include "support/backprop.h"

enum { TILE = 128 };

static twin_map window_on(twin_set set, int size) { return make_map(set, CUBE(size, 1), TO_STRIDED, NULL); }

static twin_map random_window(int64_t rows, int size) {
    return window_on(make_set(NULL, random_set(3, rows, 1, STRIDE(1))), size);
}

/* A step that checks about `checks` rows, and for the most part other slots of each tile. */
static int64_t sample_for(int64_t rows, int64_t checks) { return rows / checks | 1; }

/* The CPU splits no tile, and takes only the first of a list of cases. */
static int cases(int on_gpu, int on_cpu) { return fx.gpu ? on_gpu : on_cpu; }

TEST(from_1_to_60_tiles, ON_BOTH | EACH_VARIANT) {
    static const int64_t tiles[] = {1, 2, 3, 5, 9, 17, 33, 60};
    for (int i = 0; i < cases(COUNT(tiles), 3); i++) {
        int64_t rows = tiles[i] * TILE - i % 3 * 63;
        layer_spec wide = {.cin = 136, .cout = 40, .parts = WITH_ALL, .sample = sample_for(rows, 100)};
        layer_spec narrow = {.cin = 20, .cout = 33, .parts = WITH_RESIDUAL, .sample = wide.sample};
        narrow.in_place = true;
        check_layer(random_window(rows, 3), wide);
        check_layer(random_window(rows, 5), narrow);
    }
}

/* Narrow tiles are chosen for the fewest rows, so each width needs rows to match. */
TEST(every_width_and_several_column_tiles, ON_BOTH | EACH_VARIANT) {
    static const int64_t shapes[][2] = {{1, 200}, {3, 520},  {20, 256}, {34, 64},
                                        {34, 90}, {34, 128}, {34, 185}, {34, 256}};
    for (int i = 0; i < cases(COUNT(shapes), 1); i++) {
        int64_t rows = shapes[i][0] * TILE - 5;
        check_layer(random_window(rows, 3),
                    (layer_spec){
                        .cin = 128, .cout = shapes[i][1], .parts = WITH_ALL, .sample = sample_for(rows, 50)});
    }
}

/* A solid cube among rows that have only themselves, or on another set no input at all. */
TEST(one_heavy_tile_among_light_ones, ON_BOTH | EACH_VARIANT) {
    enum { SIDE = 5, SOLID = SIDE * SIDE * SIDE, ROWS = 6 * TILE };
    oracle_set cube = solid_cube(SIDE, 0);
    matrix rows = zeros(ROWS, 4);
    for (int r = 0; r < ROWS; r++)
        for (int c = 1; c < 4; c++) row_of(rows, r)[c] = r < SOLID ? row_of(cube.rows, r)[c] : 7 * r;
    twin_set all = make_set(NULL, set_of(rows));
    layer_spec spec = {.cin = 40, .cout = 24, .parts = WITH_ALL, .sample = 3};
    check_layer(window_on(all, 5), spec);
    check_layer(make_map(make_set(all.manager, cube), CUBE(5, 1), TO_GIVEN, &all), spec);
}

TEST(with_the_count_on_the_device, ON_BOTH | EACH_VARIANT) {
    static const int finite[] = {0, 1, 300, 3000};
    enum { POINTS = 3000 };
    fx.at_capacity = true;
    for (int i = 0; i < cases(COUNT(finite), 3); i++) {
        note(NOTE_CASE, "%d finite points", finite[i]);
        matrix points = random_matrix(POINTS, 3);
        for (int r = finite[i]; r < POINTS; r++) row_of(points, r)[0] = NAN;
        twin_set set = make_voxels(make_manager(3), points, VXC_F32, NULL, GRID(0.2), NULL).set;
        check_layer(window_on(set, 3), (layer_spec){.cin = 136, .cout = 24, .parts = WITH_ALL, .sample = 3});
        check_layer(window_on(set, 5), (layer_spec){.cin = 24, .cout = 24, .parts = WITH_BIAS, .sample = 3});
    }
}

/* Nothing waits between the layers, and each must leave the map's flags clear for one that cuts elsewhere. */
TEST(in_a_row_on_one_map, ON_BOTH | EACH_VARIANT) {
    twin_map map = random_window(fx.gpu ? 700 : 200, 3);
    layer first = make_layer(map, (layer_spec){.cin = 136, .cout = 24, .parts = WITH_ALL, .sample = 7});
    layer second = make_layer(map, (layer_spec){.cin = 128, .cout = 130, .sample = 7});
    layer again = first;
    again.out = output(first.out->rows, first.spec.cout, fx.variant.dtype);
    OK(run_layer(&first));
    for (int i = 0; i < cases(10, 1); i++) {
        OK(run_layer(&second));
        OK(run_layer(&again));
    }
    assert_layer(&first);
    assert_layer(&second);
    assert_same_bits("the repeated layer", again.out, first.out);
}

TEST(in_groups_and_backwards, ON_BOTH | EACH_VARIANT) {
    check_backprop(random_window(140, 5),
                   (backprop_spec){.cin = 48, .cout = 48, .groups = 2, .wanted = 1 << OUT | 1 << GRAD_IN});
}

TEST(nan_reaches_only_its_neighbours, ON_BOTH | EACH_VARIANT) {
    enum { ROWS = 300, CIN = 24, COUT = 8, VOLUME = 125 };
    twin_map map = random_window(ROWS, 5);
    matrix in = zeros(ROWS, CIN), neighbours = read_map(map);
    row_of(in, 0)[0] = row_of(in, ROWS - 1)[CIN - 1] = NAN;
    matrix out = convolve(map, in, filled(VOLUME * CIN, COUT, 1), NULL);
    for (int r = 0; r < ROWS; r++) {
        bool reached = false;
        for (int j = 0; j < VOLUME; j++)
            reached |= row_of(neighbours, r)[j] == 0 || row_of(neighbours, r)[j] == ROWS - 1;
        for (int c = 0; c < COUT; c++)
            ck_assert_msg(reached ? isnan(row_of(out, r)[c]) : row_of(out, r)[c] == 0, "row %d", r);
    }
}

/* The same map serves eager calls between the replays. */
TEST(in_a_callers_graph, ON_GPU | EACH_VARIANT) {
    twin_map map = random_window(700, 3);
    layer layers[] = {make_layer(map, (layer_spec){.cin = 136, .cout = 24, .parts = WITH_ALL, .sample = 3}),
                      make_layer(map, (layer_spec){.cin = 128, .cout = 130, .sample = 7})};
    if (fx.variant.path == VXC_PATH_EXPLICIT) layers[0].options.path = layers[1].options.path = VXC_PATH_AUTO;
    void *graph = NULL;
    CUDA(begin_capture(fx.stream));
    for (int i = 0; i < COUNT(layers); i++) OK(run_layer(&layers[i]));
    CUDA(end_capture(fx.stream, &graph));
    defer(cuda_api.destroy_graph, graph);
    for (int replay = 0; replay < 2; replay++) {
        note(NOTE_CASE, "replay %d", replay);
        for (int i = 0; i < COUNT(layers); i++) {
            matrix *in = &layers[i].host.in;
            for (int64_t k = 0; k < in->rows * in->cols; k++) in->values[k] = -in->values[k];
            store(layers[i].in, *in);
            store(layers[i].out, zeros(0, layers[i].spec.cout));
        }
        CUDA(launch_graph(graph, fx.stream));
        for (int i = 0; i < COUNT(layers); i++) assert_layer(&layers[i]);
        check_layer(map, layers[0].spec);
    }
}
