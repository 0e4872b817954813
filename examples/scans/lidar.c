/* A 64-beam spinning lidar, with the geometry of KITTI's, in a random street. */
#include <stdlib.h>

#include "street.h"

enum { BEAMS = 64, STEPS = 2000, RAYS = BEAMS * STEPS };

#define DEGREE (M_PI / 180)
#define MAX_RANGE 80.0   /* metres */
#define RANGE_NOISE 0.02 /* standard deviation, in metres */
#define INTENSITY_NOISE 0.07
#define LOST_RETURNS 0.06

/* A ray's return; NULL for none. */
typedef struct echo {
    const solid *object;
    double range;
} echo;

/* The upper half of the beams is packed more tightly than the lower. */
static double beam_elevation(int beam) {
    return DEGREE * (beam < BEAMS / 2 ? 2 - beam / 3.0 : -8.83 - (2 * beam - BEAMS) / 4.0);
}

static void ray_direction(int beam, double azimuth, double direction[3]) {
    double elevation = beam_elevation(beam);
    direction[0] = cos(elevation) * cos(azimuth);
    direction[1] = cos(elevation) * sin(azimuth);
    direction[2] = sin(elevation);
}

static double step_azimuth(int step) { return 2 * M_PI * (step + 0.5) / STEPS; }

static echo cast(const solid *const *solids, int count, const double direction[3], random_stream *random) {
    echo nearest = {NULL, MAX_RANGE};
    for (int i = 0; i < count; i++) {
        ray_span span;
        if (!solid_intersect(solids[i], direction, &span) || span.enter >= nearest.range) continue;
        double range = span.enter + solids[i]->free_path * random_exponential(random);
        if (range < span.leave && range < nearest.range) nearest = (echo){solids[i], range};
    }
    return nearest;
}

/* Fills echoes[beam * STEPS + step]. The beams of one step share a heading, and so a short list of solids. */
static void sweep(const street *scene, double yaw, random_stream *random, echo *echoes) {
    for (int step = 0; step < STEPS; step++) {
        double azimuth = yaw + step_azimuth(step), heading_x = cos(azimuth), heading_y = sin(azimuth);
        const solid *near[STREET_MAX_SOLIDS];
        int count = 0;
        for (int i = 0; i < scene->count; i++)
            if (solid_near_heading(&scene->solids[i], heading_x, heading_y))
                near[count++] = &scene->solids[i];
        for (int beam = 0; beam < BEAMS; beam++) {
            double direction[3];
            ray_direction(beam, azimuth, direction);
            echoes[beam * STEPS + step] = cast(near, count, direction, random);
        }
    }
}

/* Turns echoes into noisy points, ring by ring from the top as in KITTI's files. */
static void measure(const echo *echoes, random_stream *random, lidar_scan *scan) {
    for (int ray = 0; ray < RAYS; ray++) {
        const solid *object = echoes[ray].object;
        if (!object || random_uniform(random, 0, 1) < LOST_RETURNS) continue;
        double direction[3];
        ray_direction(ray / STEPS, step_azimuth(ray % STEPS), direction);
        double range = echoes[ray].range + RANGE_NOISE * random_normal(random);
        double intensity = object->reflectance + INTENSITY_NOISE * random_normal(random);

        float *point = scan->points + scan->count * SCAN_COLUMNS;
        for (int axis = 0; axis < 3; axis++) point[axis] = (float)(range * direction[axis]);
        point[3] = (float)fmin(fmax(intensity, 0), 1);
        scan->labels[scan->count++] = (uint8_t)object->label;
    }
}

/* As a sensor that is turned by `yaw` sees them. */
static void list_vehicles(const street *scene, double yaw, lidar_scan *scan) {
    scan->vehicle_count = scene->vehicle_count;
    for (int i = 0; i < scene->vehicle_count; i++) {
        const double *at = scene->vehicles[i].center;
        float *box = scan->vehicles[i];
        box[0] = (float)(at[0] * cos(yaw) + at[1] * sin(yaw));
        box[1] = (float)(at[1] * cos(yaw) - at[0] * sin(yaw));
        box[2] = (float)at[2];
        for (int axis = 0; axis < 3; axis++) box[3 + axis] = (float)(2 * scene->vehicles[i].radius[axis]);
        box[6] = (float)-yaw;
    }
}

vxc_status scan_simulate(uint64_t seed, lidar_scan *out) {
    vxc_status status = VXC_OK;
    street *scene = malloc(sizeof *scene);
    echo *echoes = malloc(RAYS * sizeof *echoes);
    *out = (lidar_scan){.points = malloc(sizeof(float) * RAYS * SCAN_COLUMNS), .labels = malloc(RAYS)};
    if (scene && echoes && out->points && out->labels) {
        random_stream random = {random_at(1, seed), 0};
        street_build(&random, scene);
        /* The car is at an angle to the street, so that walls do not follow the voxel grid. */
        const double yaw = DEGREE * random_uniform(&random, -12, 12);
        sweep(scene, yaw, &random, echoes);
        list_vehicles(scene, yaw, out);
        measure(echoes, &random, out);
    } else {
        scan_free(out);
        status = vxc_fail(VXC_ERR_NO_MEMORY, "no memory for a simulated scan");
    }
    free(echoes);
    free(scene);
    return status;
}
