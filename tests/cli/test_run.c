/* What `run` computes and writes. */
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "cli/shell.h"
#include "support/recorded.h"

static void begin(model_kind kind) {
    enter_folder();
    put_model(kind);
}

static const void *npy_data(const char *name, const char *type, const char *shape, size_t bytes) {
    size_t size = 0;
    const char *file = get_file(name, &size);
    ck_assert_int_eq(size, 128 + bytes);
    ck_assert_mem_eq(file, "\x93NUMPY\1\0\x76\0", 10);
    ASSERT_SAYS(file + 10, text("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", type, shape));
    return file + 128;
}

static void assert_scan_labels(const char *name, int points) {
    size_t size = 0;
    const uint32_t *labels = (const void *)get_file(name, &size);
    ck_assert_int_eq(size, 4 * points);
    int right = 0;
    while (right < points && labels[right] == (uint32_t)right % 3) right++;
    ck_assert_int_eq(right, points);
}

static const char *const precisions[] = {"fp32", "fp16", "bf16"};

TEST_EACH(writes_labels_and_features, ON_BOTH, COUNT(precisions), precisions[item]) {
    begin(SCORES);
    put_scan("a.bin", 100);
    outcome o = tool_run(0, text("model a.bin -o a.label --precision %s", precisions[item]));
    ASSERT_TEXT(o.json, "device", fx.gpu ? "cuda" : "cpu");
    ASSERT_TEXT(o.json, "precision", precisions[item]);
    ASSERT_COUNT(o.json, "files.0.label_counts.0", 34);
    assert_scan_labels("a.label", 100);
    tool_run(0, text("model a.bin -o a.npy --features --precision %s", precisions[item]));
    const float expected[] = {5, 0.5F, 1, 0, 1.5F, 1, 0, 0.5F, 1};
    const float *features = npy_data("a.npy", "<f4", "(100, 3)", 1200);
    for (int i = 0; i < 300; i++) ck_assert_float_eq(features[i], expected[i % COUNT(expected)]);
}

TEST(marks_dropped_points_in_place, ON_BOTH) {
    begin(SCORES);
    const double rows[][4] = {
        {NAN, 0, 0, 0}, {393000.123456789, 3689000.1, 0, 3}, {2e6, 0, 0, 0}, {0, 0, 0, NAN}, {0, 0, 0, 0}};
    put_file("a.bin", rows, sizeof rows);
    const char *run = "model a.bin --raw-type float64 --columns x,y,z,intensity -o";
    ASSERT_SAYS(tool_run(0, text("%s a.npy", run)).err, "dropped 3 of 5 points: 2 not finite, 1 outside");
    const int32_t labels[] = {-1, 1, -1, -1, 2}, words[] = {65535, 1, 65535, 65535, 2};
    ck_assert_mem_eq(npy_data("a.npy", "<i4", "(5,)", sizeof labels), labels, sizeof labels);
    tool_run(0, text("%s a.label", run));
    ck_assert_mem_eq(get_file("a.label", NULL), words, sizeof words);

    tool_run(0, text("%s a.ply --features", run));
    const char *ply = get_file("a.ply", NULL), *body = strstr(ply, "end_header\n") + 11;
    ASSERT_SAYS(ply, "comment label 1 bright\n");
    enum { VERTEX = 24 + 3 + 4 + 12 };
    for (int i = 0; i < COUNT(rows); i++) {
        float feature = 0;
        memcpy(&feature, body + i * VERTEX + 35, sizeof feature);
        ck_assert_mem_eq(body + i * VERTEX, rows[i], 24);
        ck_assert_mem_eq(body + i * VERTEX + 27, &labels[i], 4);
        ck_assert(labels[i] < 0 ? isnan(feature) : feature == 2 * rows[i][3]);
    }
    ck_assert_mem_ne(body + VERTEX + 24, body + 4 * VERTEX + 24, 3);
    ASSERT_TEXT(tool(0, "inspect a.ply --json").json, "fields.6", "label");
}

TEST(counts_points_in_no_output_voxel, ON_BOTH) {
    begin(SHIFTED);
    const float rows[][4] = {{0, 0, 0, 0}, {1, 0, 0, 0}, {2, 0, 0, 0}};
    put_file("a.bin", rows, sizeof rows);
    json_t *json = tool_run(0, "model a.bin --columns x,y,z,intensity").json;
    ASSERT_COUNT(json, "files.0.uncovered", 1);
    ASSERT_COUNT(json, "files.0.label_counts.2", 2);
}

TEST(gives_an_empty_cloud_an_empty_result, ON_BOTH) {
    begin(SCORES);
    put_scan("a.bin", 0);
    tool_run(0, "model a.bin -o a.label");
    assert_scan_labels("a.label", 0);
    tool_run(0, "model a.bin -o a.npy --features");
    npy_data("a.npy", "<f4", "(0, 3)", 0);
    tool_run(0, "model a.bin -o a.ply --png");
    ASSERT_COUNT(tool(0, "inspect a.ply --json").json, "points", 0);
    ck_assert_mem_eq(get_file("a.png", NULL), "\x89PNG", 4);
}

TEST(fills_and_scales_fields, ON_BOTH) {
    begin(SCORES);
    put_scan("a.bin", 30);
    ASSERT_SAYS(tool_run(3, "model a.bin --columns x,y,z,_").err, "--fill intensity=");
    ASSERT_COUNT(tool_run(0, "model a.bin --columns x,y,z,_ --fill intensity=9").json,
                 "files.0.label_counts.1", 30);
    ASSERT_COUNT(tool_run(0, "model a.bin --fill intensity=9").json, "files.0.label_counts.1", 10);
    ASSERT_COUNT(tool_run(0, "model a.bin --scale intensity=3").json, "files.0.label_counts.1", 20);
    ASSERT_COUNT(tool_run(0, "model a.bin --origin 0,0,-10").json, "files.0.label_counts.0", 30);
}

TEST(says_what_it_assumed_and_counts_the_voxels, ON_BOTH) {
    begin(SCORES);
    const char rows[] = "0.5 0.5 0.5 0.25\n0.75 0.5 0.5 0.5\n3.5 0.5 0.5 0.75\n";
    put_file("a.xyz", rows, strlen(rows));
    json_t *json = tool_run(0, "model a.xyz").json;
    ASSERT_COUNT(json, "files.0.voxels", 2);
    ck_assert_double_eq(json_real_value(member(json, "files.0.voxel_size.2")), 1);
    ASSERT_TEXT(json, "files.0.assumed", "the columns are x,y,z,intensity");
    const char *said = tool(0, "run model a.xyz --device cpu").out;
    ASSERT_SAYS(said, "3 points in 2 voxels of 1,");
    ASSERT_SAYS(said, "assumed that the columns are x,y,z,intensity");
}

TEST(refuses_a_field_that_is_in_doubt, ON_CPU) {
    begin(SCORES);
    const char rows[] = "0.5 0.5 0.5 200 100 50 3\n1.5 0.5 0.5 20 10 5 7\n";
    put_file("a.txt", rows, strlen(rows));
    ASSERT_SAYS(tool_run(3, "model a.txt --fill intensity=0").err,
                "--columns x,y,z,red,green,blue,_ or --columns x,y,z,intensity,red,green,blue");
    ASSERT_COUNT(tool_run(0, "model a.txt --columns x,y,z,intensity,red,green,blue").json,
                 "files.0.label_counts.1", 2);
    ASSERT_SAYS(tool(0, "inspect a.txt").out, "would both fit");
}

TEST(a_column_with_units_is_not_filled, ON_CPU) {
    begin(SCORES);
    const char rows[] = "x,y,z,intensity\n0.5,0.5,0.5,40%\n";
    put_file("a.csv", rows, strlen(rows));
    ASSERT_SAYS(tool_run(3, "model a.csv --fill intensity=0").err, "has words, units");
    ASSERT_COUNT(tool_run(0, "model a.csv --fill intensity=0 --columns x,y,z,_").json, "files.0.points", 1);
}

TEST(refuses_degrees, ON_CPU) {
    begin(SCORES);
    const char rows[] = "lon,lat,alt,intensity\n8.5401,47.3701,408,1\n8.5402,47.3703,408,1\n";
    put_file("a.csv", rows, strlen(rows));
    ASSERT_SAYS(tool_run(3, "model a.csv").err, "longitude and latitude");
    ck_assert(json_is_true(member(tool(0, "inspect a.csv --json").json, "degrees")));
    ASSERT_COUNT(tool_run(0, "model a.csv --origin mean --scale x=75400 --scale y=111200").json,
                 "files.0.voxels", 2);
}

TEST(refuses_survey_coordinates_that_float32_would_merge, ON_CPU) {
    begin(SINGLE);
    const char far[] = "x,y,z,intensity\n1,32500000.25,0,1\n1,32500001,0,1\n1,32499999.5,0,1\n";
    const char stray[] = "x,y,z,intensity\n1,32500000.25,0,1\n1,200,0,1\n1,300,0,1\n";
    put_file("far.csv", far, strlen(far));
    put_file("stray.csv", stray, strlen(stray));
    ASSERT_SAYS(tool_run(3, "model far.csv").err, "where y is beyond");
    ASSERT_COUNT(tool_run(0, "model far.csv --origin 0,32500000,0").json, "files.0.voxels", 3);
    ASSERT_COUNT(tool_run(0, "model stray.csv").json, "files.0.voxels", 3);
    put_model(SCORES);
    ASSERT_COUNT(tool_run(0, "model far.csv").json, "files.0.voxels", 3);
}

TEST(keeps_a_ply_header_in_ascii, ON_CPU) {
    enter_folder();
    put_model_of_classes(SCORES, (const char *const[]){"Stra\xC3\x9F"
                                                       "e",
                                                       "a\\b", "plain"});
    put_scan("a.bin", 30);
    tool_run(0, "model a.bin -o a.ply");
    ASSERT_SAYS(get_file("a.ply", NULL), "comment label 0 Stra\\u00DFe\ncomment label 1 a\\\\b\n");
}

TEST(offers_a_remedy_for_large_values, ON_BOTH) {
    begin(SCORES);
    const float far[][4] = {{0, 0, 1e5F, 0}, {0, 0, 1e5F + 8, 0}}, bright[] = {0, 0, 0, 6e4F},
                beyond[] = {0, 1e10F, 0, 0};
    put_file("far.bin", far, sizeof far);
    put_file("bright.bin", bright, sizeof bright);
    put_file("beyond.bin", beyond, sizeof beyond);
    const char *run = "model --columns x,y,z,intensity -o out";
    const char *said = tool_run(1, text("%s far.bin bright.bin --precision fp16", run)).err;
    ASSERT_SAYS(said, "--origin mean, or use --precision fp32");
    ASSERT_SAYS(said, "--scale intensity=");
    ck_assert_str_eq(shell(0, "ls -A out").out, "");
    outcome o = tool_run(1, text("%s beyond.bin far.bin", run));
    ASSERT_SAYS(json_string_value(member(o.json, "files.0.error")), "--origin mean");
    ASSERT_SAYS(o.err, "far.bin: warning");
    ASSERT_COUNT(o.json, "failed", 1);
    o = tool_run(0, text("%s far.bin beyond.bin --precision fp16 --origin mean", run));
    ASSERT_COUNT(o.json, "files.0.label_counts.0", 1);
}

TEST(refuses_results_that_are_not_finite, ON_CPU) {
    enter_folder();
    vxc_model *model = NULL;
    put_model(SCORES);
    OK(vxc_model_load(in_folder("model"), &model));
    vxc_node square = VXC_NODE_INIT(VXC_OP_COMBINE, "square", "scores");
    square.other = "scores";
    square.combination = VXC_COMBINE_MULTIPLY;
    bool saved =
        vxc_model_add_node(model, &square) == VXC_OK && vxc_model_save(model, in_folder("model")) == VXC_OK;
    vxc_model_release(model);
    ck_assert(saved);
    put_scan("a.bin", 30);
    ASSERT_SAYS(tool_run(1, "model a.bin --origin 0,0,-1000 --precision fp16 -o a.ply").err,
                "not finite in fp16");
    shell(1, "test -e a.ply");
}

TEST(gives_a_class_for_a_whole_cloud, ON_BOTH) {
    begin(POOLED);
    put_scan("a.bin", 30);
    put_scan("empty.bin", 0);
    json_t *json = tool_run(0, "model a.bin empty.bin -o . --output-format npy --features").json;
    ASSERT_TEXT(json, "files.0.class", "high");
    ck_assert_double_eq_tol(json_real_value(member(json, "files.0.row.0")), 5.0 / 3, 1e-6);
    ck_assert(json_is_null(member(json, "files.1.row")));
    ck_assert_float_eq_tol(((const float *)npy_data("a.npy", "<f4", "(1, 3)", 12))[1], 2.5F / 3, 1e-6F);
    npy_data("empty.npy", "<f4", "(0, 3)", 0);
    ASSERT_SAYS(tool(0, "run model a.bin --device cpu").out, "class 0, high");
}

TEST(reuses_the_plan_until_a_cloud_outgrows_it, ON_BOTH) {
    begin(SCORES);
    put_scan("a.bin", 1000);
    put_scan("b.bin", 1100);
    put_scan("c.bin", 9000);
    put_scan("d.bin", 30);
    outcome o = tool_run(0, "model a.bin b.bin c.bin d.bin -o deep/er --output-format label");
    ASSERT_COUNT(o.json, "plans", 2);
    ASSERT_SAYS(o.err, "[3/4] c.bin");
    assert_scan_labels("deep/er/b.label", 1100);
    assert_scan_labels("deep/er/c.label", 9000);
    assert_scan_labels("deep/er/d.label", 30);
}

/* With no capacities the last stage would be given 27^7 rows for each point. */
TEST(grows_the_plan_after_an_overflow, ON_BOTH) {
    begin(DILATED);
    put_scan("a.bin", 3);
    json_t *json = tool_run(0, "model a.bin --columns x,y,z,intensity -o a.label").json;
    ck_assert_int_gt(json_integer_value(member(json, "plans")), 1);
    assert_scan_labels("a.label", 3);
}

TEST(draws_the_highest_points_from_above, ON_CPU) {
    begin(SCORES);
    /* "plain" at the bottom left, "bright" at the top right, and "high" over another "bright" at the top
     * left. */
    const float rows[][4] = {{0, 0, 0, 0}, {50, 50, 0, 1}, {0, 50, 5, 0}, {0, 50, 0, 1}};
    put_file("a.bin", rows, sizeof rows);
    ASSERT_TEXT(tool_run(0, "model --png a.bin --columns x,y,z,intensity").json, "files.0.picture", "a.png");
    png_image png = {.version = PNG_IMAGE_VERSION};
    ck_assert(png_image_begin_read_from_file(&png, in_folder("a.png")));
    png.format = PNG_FORMAT_RGB;
    uint8_t(*pixels)[3] = scratch(3 * (size_t)png.width * png.height);
    ck_assert(png_image_finish_read(&png, NULL, pixels, 0, NULL));
    const size_t near = 20, far = png.width - 20;
    const uint8_t *high = pixels[near * png.width + near], *bright = pixels[near * png.width + far],
                  *plain = pixels[far * png.width + near];
    ck_assert_mem_eq(high, "\x8F\xA3\xBF", 3);
    ck_assert(bright[0] > bright[1] && bright[1] > bright[2] && plain[0] > plain[2] && plain[2] > plain[1]);
    ck_assert_mem_eq(pixels[far * png.width + far], pixels[0], 3);
}

static const struct {
    const char *name;
    int points, finite, voxels;
    double voxel_size;
} scenes[] = {
    {"semantickitti_000000.bin", 123389, 123389, 94444, 0.05},
    {"kitti_000000.bin", 124668, 124668, 91767, 0.05},
    {"nuscenes_lidar_top.pcd.bin", 34688, 34688, 23112, 0.05},
    {"scannet_scene0451_01.npy", 107046, 107046, 104170, 0.02},
    {"pcl_office1.pcd", 307200, 254456, 67104, 0.02},
    {"sunrgbd_000017.bin", 50000, 50000, 29686, 0.02},
    {"bun_zipper.ply", 35947, 35947, 15805, 0.002},
    {"aerial_hexbin_crop.las", 38367, 38367, 28293, 1},
};

TEST_TABLE(runs_a_real_scene, ON_BOTH, scenes) {
    char *path = realpath(test_data(text("data/scenes/%s", scenes[item].name)), NULL);
    ck_assert_ptr_nonnull(path);
    defer(free, path);
    begin(SCORES);
    const char *cloud = text("'%s'", path);
    json_t *json = tool_run(0, text("model %s --fill intensity=0 -o a.ply", cloud)).json;
    ASSERT_COUNT(json, "files.0.points", scenes[item].points);
    ASSERT_COUNT(json, "files.0.dropped", scenes[item].points - scenes[item].finite);
    json_t *given = tool(0, text("inspect --json %s --voxel-size %g", cloud, scenes[item].voxel_size)).json;
    ASSERT_COUNT(given, "voxels", scenes[item].voxels);
    ck_assert(json_equal(member(given, "max"), member(tool(0, "inspect --json a.ply").json, "max")));
}
