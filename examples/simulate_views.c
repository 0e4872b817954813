/* Photographs a block of a simulated street from all around, in the format of NeRF's synthetic scenes.
 *
 *   simulate_views FOLDER
 *
 * The folder must exist. The block fills the cube from -1.5 to 1.5, and all outside it is transparent. */
#include <errno.h>
#include <limits.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "scans/street.h"

enum { SIDE = 160, TRAINING_VIEWS = 60, TEST_VIEWS = 4 };
static const double METRES_PER_UNIT = 8, DISTANCE = 4.6, FIELD_OF_VIEW = 0.8;
static const solid BLOCK = {SOLID_BOX, SCAN_GROUND, {0, 0, 0.5}, {11.5, 11.5, 3}, 0, 0};

static _Noreturn void die(const char *subject, const char *cause) {
    fprintf(stderr, "simulate_views: %s: %s\n", subject, cause);
    exit(1);
}

static bool cross(solid object, const double *eye, const double *direction, ray_span *span) {
    for (int d = 0; d < 3; d++) object.center[d] -= eye[d];
    return solid_intersect(&object, direction, span);
}

/* A solid has its class's colour, in a chequer of two metres. */
static void shade(const street *scene, const double *eye, const double *direction, uint8_t *rgba) {
    static const double COLORS[SCAN_CLASSES][3] = {
        {120, 120, 128}, {226, 178, 128}, {226, 52, 44}, {250, 226, 70}, {70, 176, 70}};
    ray_span inside, span;
    memset(rgba, 0, 4);
    if (!cross(BLOCK, eye, direction, &inside)) return;
    for (const solid *object = scene->solids; object < scene->solids + scene->count; object++) {
        if (!cross(*object, eye, direction, &span) || span.enter >= inside.leave ||
            span.leave <= inside.enter)
            continue;
        inside.leave = fmax(span.enter, inside.enter);
        long squares = 0;
        for (int d = 0; d < 3; d++) squares += lround((eye[d] + direction[d] * inside.leave) / 2);
        for (int c = 0; c < 3; c++) rgba[c] = (uint8_t)(COLORS[object->label][c] * (squares % 2 ? 0.75 : 1));
        rgba[3] = 255;
    }
}

/* The rows of `pose` turn the camera's right, up and back into the world's axes, and end with its place. */
static void photograph(const street *scene, double pose[3][4], const char *path) {
    static uint8_t pixels[SIDE][SIDE][4];
    const double focal = SIDE / (2 * tan(FIELD_OF_VIEW / 2));
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) {
            const double x = (column + 0.5 - SIDE / 2.0) / focal, y = (SIDE / 2.0 - row - 0.5) / focal;
            double eye[3], direction[3];
            for (int d = 0; d < 3; d++) {
                eye[d] = pose[d][3] * METRES_PER_UNIT;
                direction[d] = (pose[d][0] * x + pose[d][1] * y - pose[d][2]) / sqrt(x * x + y * y + 1);
            }
            shade(scene, eye, direction, pixels[row][column]);
        }
    png_image png = {.version = PNG_IMAGE_VERSION, .width = SIDE, .height = SIDE, .format = PNG_FORMAT_RGBA};
    if (!png_image_write_to_file(&png, path, 0, pixels, 0, NULL)) die(path, png.message);
}

static void write_split(const street *scene, random_stream *random, const char *folder, const char *split,
                        int views) {
    char list[PATH_MAX], path[PATH_MAX];
    (void)snprintf(list, sizeof list, "%s/transforms_%s.json", folder, split);
    FILE *file = fopen(list, "w");
    if (!file) die(list, strerror(errno));
    fprintf(file, "{\"camera_angle_x\": %g, \"frames\": [", FIELD_OF_VIEW);
    for (int view = 0; view < views; view++) {
        const double turn = random_uniform(random, 0, 2 * M_PI), rise = random_uniform(random, 0.4, 1.3);
        double pose[3][4] = {{-sin(turn), -sin(rise) * cos(turn), cos(rise) * cos(turn)},
                             {cos(turn), -sin(rise) * sin(turn), cos(rise) * sin(turn)},
                             {0, cos(rise), sin(rise)}};
        fprintf(file, "%s\n{\"file_path\": \"%s_%d\", \"transform_matrix\": [", view ? "," : "", split, view);
        for (int d = 0; d < 3; d++) {
            pose[d][3] = DISTANCE * pose[d][2];
            fprintf(file, "[%.9g, %.9g, %.9g, %.9g], ", pose[d][0], pose[d][1], pose[d][2], pose[d][3]);
        }
        fprintf(file, "[0, 0, 0, 1]]}");
        (void)snprintf(path, sizeof path, "%s/%s_%d.png", folder, split, view);
        photograph(scene, pose, path);
    }
    if (fprintf(file, "]}\n") < 0 || fclose(file)) die(list, strerror(errno));
}

int main(int argc, char **argv) {
    static street scene;
    random_stream random = {1, 0};
    if (argc != 2) die("usage", "simulate_views FOLDER");
    street_build(&random, &scene);
    write_split(&scene, &random, argv[1], "train", TRAINING_VIEWS);
    write_split(&scene, &random, argv[1], "test", TEST_VIEWS);
    return 0;
}
