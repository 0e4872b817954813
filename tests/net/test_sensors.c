/* Frames that are a sensor's buffer or voxel coordinates, and capacities that are fitted to frames. */
#include <string.h>

#include "net/graphs.h"
#include "support/model_files.h"

/* Its outputs are the points' features, and the input's voxels. */
static vxc_model *echo(vxc_model_input description, int64_t count, const char *const *features) {
    description.feature_count = count;
    description.features = features;
    vxc_model *model = NULL;
    OK(vxc_model_create(&description, &model));
    defer(release_model, model);
    add_output(model, add_unary(model, VXC_OP_POINTS, "input"), VXC_PER_POINT);
    add_output(model, "input", VXC_PER_VOXEL);
    return load_model(save_model(model));
}

static vxc_model_input on_grid(const vxc_voxel_grid *grid) {
    vxc_model_input description = VXC_MODEL_INPUT_INIT;
    description.grid = grid;
    return description;
}

static vxc_plan *exact_plan(const vxc_model *model) {
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(5);
    options.dtype = VXC_F64;
    options.batch_size = 2;
    return make_plan(model, &options);
}

/* At an odd address. */
static vxc_point_buffer buffer_of(const void *bytes, size_t size, int64_t points,
                                  const vxc_point_field *fields, int64_t count) {
    char *data = (char *)device_scratch(size + 1) + 1;
    device_copy(data, bytes, size);
    return (vxc_point_buffer){sizeof(vxc_point_buffer), data, size, points, count, fields, 0};
}

static vxc_frame run_frame(vxc_plan *plan, vxc_frame frame, int64_t points) {
    frame = with_every_output(plan, frame, points);
    OK(vxc_plan_run(plan, &frame));
    OK(vxc_plan_wait(plan, NULL));
    return frame;
}

static vxc_frame run_buffer(vxc_plan *plan, const vxc_point_buffer *buffer) {
    return run_frame(plan, (vxc_frame){.struct_size = sizeof(vxc_frame), .buffer = buffer}, buffer->points);
}

static matrix voxels_of(const vxc_plan *plan, const vxc_frame *frame) {
    return fetch_rows(frame->outputs[1].voxels, stage_info(plan, 1).rows, 1);
}

typedef struct __attribute__((packed)) every_type {
    uint8_t u8;
    float x, y, z;
    int8_t i8;
    int16_t i16;
    uint16_t u16, f16;
    int32_t i32;
    uint32_t u32, rgb;
    int64_t i64;
    uint64_t u64;
    double f64;
} every_type;

#define FIELD(member, type)                                                                                  \
    { #member, offsetof(every_type, member), VXC_FIELD_##type, sizeof(every_type), 0 }
static const vxc_point_field fields[] = {
    FIELD(x, FLOAT32), FIELD(y, FLOAT32),  FIELD(z, FLOAT32),   FIELD(u8, UINT8),   FIELD(i8, INT8),
    FIELD(i16, INT16), FIELD(u16, UINT16), FIELD(f16, FLOAT16), FIELD(i32, INT32),  FIELD(u32, UINT32),
    FIELD(i64, INT64), FIELD(u64, UINT64), FIELD(f64, FLOAT64), FIELD(rgb, FLOAT32)};

static void swap_bytes(every_type *point) {
    static const int sizes[] = {1, 4, 4, 4, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8};
    uint8_t *at = (uint8_t *)point;
    for (int f = 0; f < COUNT(sizes); at += sizes[f++]) {
        uint8_t bytes[8];
        memcpy(bytes, at, (size_t)sizes[f]);
        for (int b = 0; b < sizes[f]; b++) at[b] = bytes[sizes[f] - 1 - b];
    }
}

TEST_EACH(every_type_of_field_is_read, ON_BOTH, 2, item ? "big_endian" : "little_endian") {
    static const char *const names[] = {"u8",  "i8",  "i16", "u16",   "f16",  "i32", "u32", "i64",
                                        "u64", "f64", "red", "green", "blue", "one", "z"};
    vxc_model_input description = on_grid(GRID(0.5));
    description.feature_scales = (const double[]){1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0.5, 1, 3, -1};
    vxc_plan *plan = exact_plan(echo(description, COUNT(names), names));
    every_type points[] = {{255, 1, -1, 2.5F, -128, -300, 65535, 0xC100, INT32_MIN, UINT32_MAX, 0xFF804020,
                            INT64_MIN, 1ULL << 63, 0.1},
                           {1, NAN, 0, 0, 1, 1, 1, 0, 1, 1, 0, 1, 1, 1},
                           {2, 0, 0, 0, 3, 4, 5, 0x3C00, 6, 7, 0x00010203, 8, 9, 10}};
    for (int i = 0; item && i < COUNT(points); i++) swap_bytes(&points[i]);
    vxc_point_buffer buffer = buffer_of(points, sizeof points, COUNT(points), fields, COUNT(fields));
    buffer.big_endian = item;
    const vxc_frame frame = run_buffer(plan, &buffer);
    const matrix first = MATRIX(15, 255, -128, -300, 65535, -2.5, -0x1p31, 0x1p32 - 1, -0x1p63, 0x1p63, 0.1,
                                128, 32, 32, 3, -2.5);
    const matrix last = MATRIX(15, 2, 3, 4, 5, 1, 6, 7, 8, 9, 10, 1, 1, 3, 3, 0);
    assert_equal("the features", fetch(frame.outputs[0].out), stacked(stacked(first, zeros(1, 15)), last));
    assert_equal("the voxels", voxels_of(plan, &frame), MATRIX(4, 0, 2, -2, 5, 0, 0, 0, 0));
}

TEST(fields_may_be_planes_with_scales_and_axes_have_names, ON_BOTH) {
    static const int16_t planes[] = {1500, -250, 0, 0, 0, 0};
    const vxc_point_field listed[] = {{"east", 0, VXC_FIELD_INT16, 2, 0.001},
                                      {"north", 4, VXC_FIELD_INT16, 2, 0},
                                      {"up", 8, VXC_FIELD_INT16, 2, 0},
                                      {"unused", -1, 99, 0, NAN}};
    vxc_model_input description = on_grid(GRID(1));
    description.axes = (const char *const[]){"north", "east", "up"};
    vxc_plan *plan = exact_plan(echo(description, 1, (const char *const[]){"east"}));
    const vxc_point_buffer buffer = buffer_of(planes, sizeof planes, 2, listed, COUNT(listed));
    vxc_frame frame = with_every_output(plan, (vxc_frame){.struct_size = sizeof frame, .buffer = &buffer}, 2);
    frame.batch = input(MATRIX(1, 0, 1), VXC_I32);
    OK(vxc_plan_capture(plan, &frame));
    run_buffer(plan, &(vxc_point_buffer)VXC_POINT_BUFFER_INIT); /* which leaves the recording alone */
    ck_assert_int_eq(stage_info(plan, 1).rows, 0);
    OK(vxc_plan_replay(plan, 2));
    OK(vxc_plan_wait(plan, NULL));
    assert_equal("the features", fetch(frame.outputs[0].out), MATRIX(1, 1.5, -0.25));
    assert_equal("the voxels", voxels_of(plan, &frame), MATRIX(4, 0, 0, 1, 0, 1, 0, -1, 0));
    OK(vxc_plan_replay(plan, 3));
    REFUSED(VXC_ERR_OVERFLOW, NULL, vxc_plan_wait(plan, NULL));
}

/* 0.35F / 0.05 is just below 7 in double, and 7 in float. */
TEST(float_fields_are_voxelised_as_float_points_are, ON_BOTH) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.05);
    grid.precision = VXC_PRECISION_OF_POINTS;
    vxc_plan *plan = exact_plan(echo(on_grid(&grid), 1, (const char *const[]){"one"}));
    const every_type point = {.x = 0.35F, .f64 = 0.35F};
    vxc_point_field listed[] = {fields[0], fields[1], fields[2]};
    for (int wide = 0; wide < 2; wide++) {
        if (wide)
            listed[0] = (vxc_point_field){"x", offsetof(every_type, f64), VXC_FIELD_FLOAT64, sizeof point, 0};
        const vxc_point_buffer buffer = buffer_of(&point, sizeof point, 1, listed, COUNT(listed));
        const vxc_frame frame = run_buffer(plan, &buffer);
        assert_equal("the voxel", voxels_of(plan, &frame), MATRIX(4, 0, 7 - wide, 0, 0));
    }
}

TEST(bad_buffers_are_refused, ON_BOTH) {
    vxc_plan *plan = exact_plan(echo(on_grid(GRID(1)), 1, (const char *const[]){"red"}));
    const struct {
        const char *words;
        vxc_point_field field;
    } cases[] = {{"the fields are: x, y, z, Red", {"Red", 0, VXC_FIELD_UINT8, 16, 0}},
                 {"two fields", {"x", 0, VXC_FIELD_UINT8, 16, 0}},
                 {"is NULL", {NULL, 0, VXC_FIELD_UINT8, 16, 0}},
                 {"vxc_field_type", {"red", 0, 0, 16, 0}},
                 {"scale", {"red", 0, VXC_FIELD_UINT8, 16, INFINITY}},
                 {"step 0", {"red", 0, VXC_FIELD_UINT8, 0, 0}},
                 {"offset -1", {"red", -1, VXC_FIELD_UINT8, 16, 0}},
                 {"lies past", {"red", 1, VXC_FIELD_UINT16, 2 * sizeof(every_type) - 2, 0}},
                 {"lies past", {"red", INT64_MAX, VXC_FIELD_UINT16, INT64_MAX, 0}},
                 {"4 bytes", {"rgba", 0, VXC_FIELD_UINT16, 16, 0}}};
    vxc_point_field listed[] = {fields[0], fields[1], fields[2], fields[13]};
    vxc_point_buffer buffer =
        buffer_of((every_type[2]){{0}}, 2 * sizeof(every_type), 2, listed, COUNT(listed));
    vxc_frame frame = run_buffer(plan, &buffer);
    frame.features = input(zeros(2, 1), VXC_F32);
    REFUSED(VXC_ERR_INVALID, "frame->features", vxc_plan_run(plan, &frame));
    frame.features = NULL;
    for (int i = 0; i < COUNT(cases); i++) {
        listed[3] = cases[i].field;
        REFUSED(VXC_ERR_INVALID, cases[i].words, vxc_plan_run(plan, &frame));
    }
    buffer.data = NULL;
    REFUSED(VXC_ERR_INVALID, "data is NULL", vxc_plan_run(plan, &frame));
}

TEST(coordinates_skip_the_grid, ON_BOTH) {
    vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(0.1);
    grid.precision = VXC_PRECISION_F32;
    grid.upper[0] = 1;
    vxc_model_input description = on_grid(&grid);
    description.tensor_stride = (const int32_t[]){1, 8, 8};
    vxc_plan *plan = exact_plan(echo(description, 1, (const char *const[]){"f"}));
    vxc_frame frame = VXC_FRAME_INIT;
    frame.coordinates = input(MATRIX(4, 1, INT32_MAX, -8, 16, 0, 3, 0, 0, 0, 3, 7, 0), VXC_I32);
    frame.features = input(MATRIX(1, 1, 2, 4), VXC_F16);
    frame = run_frame(plan, frame, 3);
    assert_equal("the voxels", voxels_of(plan, &frame), MATRIX(4, 1, INT32_MAX, -8, 16, 0, 3, 0, 0));
    assert_equal("their features", fetch_rows(frame.outputs[1].out, 2, 1), MATRIX(1, 1, 3));
    frame.batch = input(zeros(3, 1), VXC_I32);
    REFUSED(VXC_ERR_INVALID, "frame->batch", vxc_plan_run(plan, &frame));
}

static vxc_plan *fitted(const vxc_model *model, vxc_plan_options options, const vxc_frame *frames,
                        double margin) {
    vxc_plan *plan = NULL;
    OK(vxc_plan_fit(fx.ctx, model, &options, (const vxc_frame *const[]){&frames[0], &frames[1]}, 2, margin,
                    &plan));
    defer(release_plan, plan);
    OK(vxc_plan_bind(plan, NULL, 0));
    return plan;
}

TEST(capacities_fit_the_largest_frame_of_each_stage, ON_BOTH) {
    const vxc_model *model = small_decoder();
    const matrix dense = random_points(900, 6), wide = random_points(300, 30);
    const vxc_frame frames[] = {frame_of(input(dense, VXC_F32), NULL), frame_of(input(wide, VXC_F32), NULL)};
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(0);
    options.dtype = VXC_F64;
    vxc_plan *plan = fitted(model, options, frames, 0.5);
    int64_t most[8] = {0};
    for (int f = 0; f < 2; f++) {
        const matrix points = f ? wide : dense;
        const vxc_frame frame = run_frame(plan, frames[f], points.rows);
        const stepwise run = run_stepwise(model, points, points, (matrix){0}, 1, VXC_F64);
        assert_every_output(plan, &frame, &run);
        for (int s = 0; s < plan_info(plan).stages; s++)
            if (stage_info(plan, s).rows > most[s]) most[s] = stage_info(plan, s).rows;
    }
    ck_assert_int_gt(most[3], 900); /* more than the first layout has room for */
    for (int s = 0; s < plan_info(plan).stages; s++)
        ck_assert_int_eq(stage_info(plan, s).capacity, (3 * most[s] + 1) / 2 + 128);

    options.max_points = 1000;
    options.capacity_count = 2;
    options.capacities = (const int64_t[]){1, 5000};
    plan = fitted(model, options, frames, 0);
    ck_assert_int_eq(stage_info(plan, 0).capacity, 1000);
    ck_assert_int_eq(stage_info(plan, 1).capacity, most[1] + 128);
    ck_assert_int_eq(stage_info(plan, 2).capacity, 5000);
}

TEST(fitting_names_the_frame_at_fault, ON_BOTH) {
    const vxc_model *model = small_unet();
    vxc_frame good = frame_of(input(zeros(0, 4), VXC_F32), NULL),
              bad = frame_of(input(random_points(9, 4), VXC_F32), NULL);
    const vxc_frame *const frames[] = {&good, &bad};
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(8);
    vxc_plan *plan = NULL;
    REFUSED(VXC_ERR_OVERFLOW, "frames[1]", vxc_plan_fit(fx.ctx, model, &options, frames, 2, 0, &plan));
    options.max_points = 0;
    bad.batch = input(filled(9, 1, 1), VXC_I32);
    REFUSED(VXC_ERR_RANGE, "frames[1]", vxc_plan_fit(fx.ctx, model, &options, frames, 2, 0, &plan));
    REFUSED(VXC_ERR_INVALID, "count", vxc_plan_fit(fx.ctx, model, &options, frames, 0, 0, &plan));
    REFUSED(VXC_ERR_INVALID, "margin", vxc_plan_fit(fx.ctx, model, &options, frames, 1, NAN, &plan));
    ck_assert_ptr_null(plan);
}
