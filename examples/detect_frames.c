/* A detector in a robot's loop: each frame's bytes, laid out as in a sensor_msgs/PointCloud2, go through one
 * recorded graph, and boxes come out. It runs on the GPU if there is one, and else on the CPU. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scans/scan.h"
#include "street_model.h"

enum { MAX_POINTS = 130000, SHOWN = 3 };

/* A point as a Velodyne's driver publishes it. The plan ignores the fields that its model does not name. */
typedef struct sensor_point {
    float x, y, z, padding, intensity;
    uint16_t ring, unused;
} sensor_point;

static const vxc_point_field fields[] = {
    {"x", offsetof(sensor_point, x), VXC_FIELD_FLOAT32, sizeof(sensor_point), 0},
    {"y", offsetof(sensor_point, y), VXC_FIELD_FLOAT32, sizeof(sensor_point), 0},
    {"z", offsetof(sensor_point, z), VXC_FIELD_FLOAT32, sizeof(sensor_point), 0},
    {"intensity", offsetof(sensor_point, intensity), VXC_FIELD_FLOAT32, sizeof(sensor_point), 0},
    {"ring", offsetof(sensor_point, ring), VXC_FIELD_UINT16, sizeof(sensor_point), 0}};

/* The simulated street of each frame; -1 is a frame with no points. The last repeats the first. */
static const int streets[] = {0, 1, -1, 0};

enum { FRAMES = sizeof streets / sizeof streets[0] };

/* Stands for the driver. Returns the number of points. */
static int64_t receive(int street, sensor_point *message) {
    lidar_scan scan = {0};
    if (street >= 0) must(scan_simulate((uint64_t)street, &scan));
    const int64_t count = scan.count < MAX_POINTS ? scan.count : MAX_POINTS;
    for (int64_t i = 0; i < count; i++) {
        const float *p = scan.points + i * SCAN_COLUMNS;
        message[i] = (sensor_point){.x = p[0], .y = p[1], .z = p[2], .intensity = p[3]};
    }
    scan_free(&scan);
    return count;
}

static void print_frame(const vxc_plan *plan, int64_t points, const vxc_tensor *boxes, const float *values) {
    vxc_dropped dropped = VXC_DROPPED_INIT;
    must(vxc_plan_get_dropped(plan, &dropped));
    printf("%6" PRId64 " points, %" PRId64 " out of range, %" PRId64 " past a cap: %" PRId64 " boxes\n",
           points, dropped.cropped, dropped.surplus_points + dropped.points_of_voxels, boxes->rows);
    for (int64_t i = 0; i < boxes->rows && i < SHOWN; i++) {
        const float *box = values + i * boxes->channels;
        printf("    score %.2f at (%.1f, %.1f), %.1f x %.1f m\n", box[VXC_BOX_SCORE], box[0], box[1], box[3],
               box[4]);
    }
}

int main(int argc, char **argv) {
    if (argc != 2 || argv[1][0] == '-') {
        fprintf(stderr, "usage: %s MODEL, such as examples/street_detector.safetensors\n", argv[0]);
        return 2;
    }
    vxc_model *model = model_from_arguments(argc, argv);

    /* All memory is taken here. A stage of this backbone has at most as many voxels as there are points. */
    const int64_t capacities[] = {MAX_POINTS, MAX_POINTS, MAX_POINTS, MAX_POINTS};
    vxc_plan_options options = VXC_PLAN_OPTIONS_INIT(MAX_POINTS);
    options.capacities = capacities;
    options.capacity_count = sizeof capacities / sizeof capacities[0];
    vxc_context *ctx = NULL;
    vxc_plan *plan = NULL;
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    vxc_tensor bytes, boxes;
    must(vxc_context_create(NULL, &ctx));
    must(vxc_plan_create(ctx, model, &options, &plan));
    must(vxc_plan_get_info(plan, &info));
    confirm(info.out_rows == VXC_PER_BOX, "the model gives boxes");
    must(vxc_plan_bind(plan, NULL, info.workspace_bytes));
    must(vxc_tensor_alloc(ctx, MAX_POINTS, sizeof(sensor_point), VXC_U8, &bytes));
    must(vxc_tensor_alloc(ctx, info.out_capacity, info.out_channels, VXC_F32, &boxes));

    const vxc_point_buffer buffer = {sizeof buffer,
                                     bytes.data,
                                     MAX_POINTS * sizeof(sensor_point),
                                     MAX_POINTS,
                                     sizeof fields / sizeof fields[0],
                                     fields,
                                     0};
    vxc_frame frame = VXC_FRAME_INIT;
    frame.buffer = &buffer;
    frame.out = &boxes;
    must(vxc_plan_capture(plan, &frame));

    const size_t room = (size_t)(boxes.rows * boxes.channels);
    sensor_point *message = calloc(MAX_POINTS, sizeof *message);
    float *found = calloc(FRAMES * room, sizeof *found);
    if (!message || !found) exit(1);
    for (size_t i = 0; i < FRAMES; i++) {
        bytes.rows = receive(streets[i], message);
        must(vxc_tensor_upload(ctx, message, &bytes));
        must(vxc_plan_replay(plan, bytes.rows));
        must(vxc_plan_wait(plan, NULL));

        vxc_stage_info stage = VXC_STAGE_INFO_INIT;
        must(vxc_plan_get_stage(plan, info.out_stage, &stage));
        boxes.rows = stage.rows;
        must(vxc_tensor_download(ctx, &boxes, found + i * room));
        print_frame(plan, bytes.rows, &boxes, found + i * room);
        confirm((boxes.rows == 0) == (bytes.rows == 0), "only the empty frame has no boxes");
    }
    const void *first = found, *last = found + (FRAMES - 1) * room;
    confirm(memcmp(first, last, room * sizeof *found) == 0, "the repeated frame gave the same boxes");
    puts("the repeated frame gave the first boxes, bit for bit");

    free(message);
    free(found);
    vxc_plan_release(plan);
    vxc_context_release(ctx);
    vxc_model_release(model);
    return 0;
}
