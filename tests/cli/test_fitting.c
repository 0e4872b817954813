/* How `run` fits a cloud to a model: units, axes and the choice of an output. */
#include <string.h>

#include "cli/shell.h"
#include "support/model_files.h"

enum { SIDE = 40, POINTS = SIDE * SIDE };

/* Its outputs are "same", the input's z and intensity, then "coarse" at tensor stride 2 and "array". */
static void put_fitted_model(vxc_model_input input) {
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(1);
    input.grid = &grid;
    input.feature_count = 2;
    input.features = (const char *const[]){"z", "intensity"};
    vxc_model *model = NULL;
    OK(vxc_model_create(&input, &model));
    defer(release_model, model);
    vxc_node pool = VXC_NODE_INIT(VXC_OP_POOL, "pool", "input");
    pool.shape = &(vxc_kernel_shape)VXC_KERNEL_SHAPE_INIT(2, 2);
    OK(vxc_model_add_node(model, &pool));
    const vxc_model_output outputs[] = {
        VXC_MODEL_OUTPUT_INIT("same", "input", VXC_PER_POINT),
        VXC_MODEL_OUTPUT_INIT("coarse", "pool", VXC_PER_VOXEL),
        {sizeof(vxc_model_output), "array", "pool", VXC_DENSE, .extent = {20, 20, 1, 1}}};
    for (int i = 0; i < COUNT(outputs); i++) OK(vxc_model_add_output(model, &outputs[i]));
    OK(vxc_model_save(model, in_folder("model")));
}

static void begin(double unit, const double *ranges) {
    enter_folder();
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.unit = unit;
    input.feature_ranges = ranges;
    put_fitted_model(input);
}

/* A floor with a point in the middle of each square metre. Every other point is bright. */
static const char *floor_in(double metres, double brightest) {
    static float rows[POINTS][4];
    for (int i = 0; i < POINTS; i++) {
        const int x = i % SIDE, y = i / SIDE;
        const double row[] = {(x + 0.5) / metres, (y + 0.5) / metres, 0.5 / metres, i % 2 * brightest};
        for (int c = 0; c < 4; c++) rows[i][c] = (float)row[c];
    }
    put_file("a.bin", rows, sizeof rows);
    return "model a.bin --columns x,y,z,intensity";
}

static void assert_half_are_bright(outcome o) {
    ASSERT_COUNT(o.json, "files.0.voxels", POINTS);
    ASSERT_COUNT(o.json, "files.0.label_counts.1", POINTS / 2);
}

TEST(refuses_another_unit_until_it_is_named, ON_BOTH) {
    begin(1, NULL);
    assert_half_are_bright(tool_run(0, floor_in(1, 1)));
    ASSERT_SAYS(tool_run(3, floor_in(0.001, 1)).err, "hardly any voxel has another near it");
    assert_half_are_bright(tool_run(0, text("%s --unit mm", floor_in(0.001, 1))));
    ASSERT_SAYS(tool_run(3, floor_in(1000, 1)).err, "--unit");
    assert_half_are_bright(tool_run(0, text("%s --unit km", floor_in(1000, 1))));
    assert_half_are_bright(tool_run(0, text("%s --unit ft", floor_in(0.3048, 1))));
    ASSERT_COUNT(tool_run(0, text("%s --unit model", floor_in(1000, 1))).json, "files.0.voxels", 1);
}

TEST(only_warns_if_the_model_has_no_unit, ON_CPU) {
    begin(0, NULL);
    ASSERT_SAYS(tool_run(0, floor_in(0.001, 1)).err, "may be in another unit");
    ASSERT_SAYS(tool_run(2, text("%s --unit mm", floor_in(0.001, 1))).err, "does not state its unit");
}

TEST(refuses_a_feature_on_another_scale, ON_CPU) {
    begin(1, (const double[]){0, 1, 0, 1});
    assert_half_are_bright(tool_run(0, floor_in(1, 1)));
    ASSERT_SAYS(tool_run(3, floor_in(1, 1.0 / 255)).err, "'intensity' spans");
    assert_half_are_bright(tool_run(0, text("%s --scale intensity=255", floor_in(1, 1.0 / 255))));
    begin(1, (const double[]){10, 11, 0, 1});
    ASSERT_SAYS(tool_run(3, floor_in(1, 1)).err, "--origin");
}

TEST(writes_the_selected_output, ON_BOTH) {
    begin(1, NULL);
    const char *run = floor_in(0.01, 2);
    outcome o = tool_run(0, text("%s --unit cm --select coarse -o a.ply", run));
    ASSERT_COUNT(o.json, "files.0.output_voxels", POINTS / 4);
    ASSERT_COUNT(o.json, "files.0.label_counts.1", POINTS / 4);
    const char *ply = get_file("a.ply", NULL);
    ASSERT_SAYS(ply, "element vertex 400\n");
    double centre[3] = {0};
    memcpy(centre, strstr(ply, "end_header\n") + 11, sizeof centre);
    ck_assert(centre[0] == 100 && centre[1] == 100 && centre[2] == 100);
    ASSERT_SAYS(tool_run(2, text("%s --select coarse -o a.npy", run)).err, "only a PLY");
    ASSERT_SAYS(tool_run(2, text("%s --select array", run)).err, "dense");
    ASSERT_SAYS(tool_run(2, text("%s --select absent", run)).err, "no output 'absent'");
    ASSERT_TEXT(tool(0, "inspect model --json").json, "outputs.1.rows", "voxels");
}

TEST(takes_a_fourth_axis_by_name, ON_BOTH) {
    enter_folder();
    vxc_model_input input = VXC_MODEL_INPUT_INIT;
    input.dims = 4;
    input.axes = (const char *const[]){"x", "y", "z", "time"};
    put_fitted_model(input);
    const char *rows = "x y z intensity time sweep\n0 0 0 1 0 5\n0 0 0 1 1 5\n0 0 0 1 2 6\n";
    put_file("a.txt", rows, strlen(rows));
    ASSERT_COUNT(tool_run(0, "model a.txt").json, "files.0.voxels", 3);
    ASSERT_COUNT(tool_run(0, "model a.txt --axes x,y,z,sweep").json, "files.0.voxels", 2);
    ASSERT_SAYS(tool_run(2, "model a.txt --axes x,y,z").err, "4");
    ASSERT_SAYS(tool_run(2, "model a.txt --axes x,y,y,time").err, "twice");
    ASSERT_SAYS(tool_run(3, floor_in(1, 1)).err, "--axes");
    ASSERT_COUNT(tool_run(0, text("%s --fill time=0", floor_in(1, 1))).json, "files.0.voxels", POINTS);
}
