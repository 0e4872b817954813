/* Help, bad command lines, `info` and `inspect`. */
#include <string.h>

#include "cli/shell.h"

TEST(prints_help_and_version, ON_CPU) {
    enter_folder();
    ASSERT_SAYS(tool(0, "--help").out, "Exit codes");
    ASSERT_SAYS(tool(0, "info -h").out, "usage: voxconv info");
    ASSERT_SAYS(tool(0, "inspect --help").out, "--voxel-size");
    ASSERT_SAYS(json_string_value(member(tool(0, "run --help --json").json, "help")), "--precision");
    ck_assert_str_eq(tool(0, "--version").out, text("voxconv %s\n", vxc_version()));
    ASSERT_TEXT(tool(0, "--json --version").json, "version", vxc_version());
    ASSERT_SAYS(tool(4, "--version >/dev/full").err, "standard output");
}

static const struct {
    const char *name, *arguments, *words;
} misuses[] = {
    {"nothing", "", "give a command"},
    {"unknown_command", "train", "'train'"},
    {"abbreviation", "run model a.bin --dev cpu", "no option --dev"},
    {"foreign_option", "info --png", "info has no option --png"},
    {"no_cloud", "run model", "one cloud or more"},
    {"two_files", "inspect a.bin b.bin", "one file"},
    {"no_value", "run model a.bin -o", "needs a value"},
    {"bad_choice", "run model a.bin --device=gpu", "auto, cpu, cuda"},
    {"bad_size", "inspect a.bin --voxel-size 0", "positive"},
    {"two_columns", "inspect a.bin --columns x,y", "3 or more"},
    {"bad_origin", "run model a.bin --origin 1,2", "X,Y,Z"},
    {"bad_fill", "run model a.bin --fill intensity=nan", "a field and a number"},
    {"misspelt_field", "run model a.bin --scale intensty=2", "'intensty'"},
    {"unknown_extension", "run model a.bin -o a.e57", "not a .ply"},
    {"file_for_many", "run model a.bin b.bin -o a.ply", "give a folder"},
    {"picture_for_many", "run model a.bin b.bin --png a.png", "would both be written"},
    {"two_formats", "run model a.bin -o a.ply --output-format npy", "contradicts"},
    {"features_as_labels", "run model a.bin -o a.label --features", "cannot hold"},
};

TEST_TABLE(refuses_misuse, ON_CPU, misuses) {
    enter_folder();
    put_model(SCORES);
    outcome o = tool(2, text("%s --json", misuses[item].arguments));
    ASSERT_SAYS(o.err, misuses[item].words);
    ASSERT_SAYS(json_string_value(member(o.json, "error")), misuses[item].words);
    ASSERT_COUNT(o.json, "exit_code", 2);
}

TEST(info_describes_the_machine, ON_BOTH) {
    enter_folder();
    json_t *info = tool(0, "info --json").json;
    ASSERT_TEXT(info, "build", VXC_CUDA ? "cuda" : "cpu");
    ck_assert_int_eq(json_array_size(member(info, "architectures")) > 0, VXC_CUDA);
    if (!fx.gpu) return;
    ck_assert(json_is_true(member(info, "devices.0.usable")) && json_is_null(member(info, "no_gpu_reason")));
    ck_assert(json_is_string(member(info, "cuda_driver")));
    ck_assert_int_gt(json_integer_value(member(info, "devices.0.memory_bytes")), 0);
    ASSERT_TEXT(info, "auto_device", "cuda");
    put_model(SCORES);
    put_scan("a.bin", 3);
    ASSERT_SAYS(tool(0, "run model a.bin").err, "using cuda:0");
}

TEST(says_why_there_is_no_gpu, ON_CPU) {
    enter_folder();
    put_model(SCORES);
    put_scan("a.bin", 3);
    const char *hidden = "CUDA_VISIBLE_DEVICES=-1 \"$VOXCONV\"",
               *reason = VXC_CUDA ? "no usable GPU" : "built without CUDA";
    ASSERT_SAYS(shell(0, text("%s info", hidden)).out, reason);
    ASSERT_SAYS(shell(5, text("%s run model a.bin --device cuda", hidden)).err, reason);
    const char *said = shell(0, text("%s run model a.bin", hidden)).err;
    ASSERT_SAYS(said, "using cpu");
    ASSERT_SAYS(said, reason);
}

TEST(inspects_a_cloud_in_full_precision, ON_CPU) {
    enter_folder();
    const double rows[][4] = {{393000.12345678912, 3689000.1, -1, 7},
                              {NAN, 0, 0, 0},
                              {393000.2, 3689000.3, -0.5, 7},
                              {393001, 3689000.3, 1.0 / 3, 7}};
    put_file("a.dat", rows, sizeof rows);
    ASSERT_SAYS(tool(3, "inspect a.dat").err, "with --columns");
    const char *inspect = "inspect a.dat --json --format raw --raw-type float64 --columns x,y,z,range";
    json_t *json = tool(0, inspect).json;
    ck_assert_int_eq(json_object_size(json), 5);
    ASSERT_COUNT(json, "points", 4);
    ASSERT_COUNT(json, "finite", 3);
    ASSERT_TEXT(json, "fields.3", "range");
    ck_assert(json_real_value(member(json, "min.0")) == rows[0][0] &&
              json_real_value(member(json, "max.2")) == rows[3][2]);
    ASSERT_COUNT(tool(0, text("%s --voxel-size 1", inspect)).json, "voxels", 2);
    ASSERT_COUNT(tool(0, text("%s --voxel-size 1e-4", inspect)).json, "voxels", 3);

    put_file("a.dat", rows[1], sizeof rows[1]);
    json = tool(0, text("%s --voxel-size 1", inspect)).json;
    ck_assert(json_is_null(member(json, "min")) && json_is_null(member(json, "max")));
    ASSERT_COUNT(json, "voxels", 0);
    ASSERT_SAYS(json_string_value(member(tool(3, "inspect --json absent\xff.ply").json, "error")),
                "absent?.ply");
}

TEST(inspects_a_model, ON_CPU) {
    enter_folder();
    put_model(DILATED);
    json_t *json = tool(0, "inspect model --json").json;
    ASSERT_TEXT(json, "input.features.1", "intensity");
    ASSERT_TEXT(json, "classes.2", "plain");
    ASSERT_TEXT(json, "layers.7.op", "conv");
    ASSERT_COUNT(json, "parameters", 9 + 7 * 27 * 9);
    ASSERT_SAYS(tool(0, "inspect model").out, "name conv6, op conv, inputs conv5");
    put_file("cut.safetensors", get_file("model", NULL), 100);
    ASSERT_SAYS(tool(3, "inspect cut.safetensors").err, "cut.safetensors");
    ASSERT_SAYS(tool(3, "run cut.safetensors a.bin").err, "cut.safetensors");
}
