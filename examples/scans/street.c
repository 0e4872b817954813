/* Lays out a road with pavements, gardens, houses, cars, lamps and trees. Lengths are in metres. */
#include "street.h"

#define SENSOR_HEIGHT 1.73
#define STREET_END 90.0 /* on either side of the sensor, past the lidar's range */

typedef struct builder {
    street *street;
    random_stream *random;
    double side; /* +1 on the left of the sensor and -1 on the right; y below is the distance to that side */
} builder;

static double between(const builder *b, double low, double high) {
    return random_uniform(b->random, low, high);
}

/* The footprint is centred on (x, y); `bottom` and `top` are heights above the road. */
typedef struct placement {
    double x, y, length, width, bottom, top;
} placement;

static solid placed(const builder *b, placement at) {
    return (solid){.center = {at.x, b->side * at.y, (at.bottom + at.top) / 2 - SENSOR_HEIGHT},
                   .radius = {at.length / 2, at.width / 2, (at.top - at.bottom) / 2}};
}

static void add(const builder *b, solid_shape shape, scan_class label, placement at, double free_path) {
    /* The ranges overlap, so that intensity alone does not give the class away. */
    static const double reflectance[SCAN_CLASSES][2] = {[SCAN_GROUND] = {0.2, 0.35},
                                                        [SCAN_BUILDING] = {0.2, 0.5},
                                                        [SCAN_VEHICLE] = {0.05, 0.45},
                                                        [SCAN_POLE] = {0.25, 0.6},
                                                        [SCAN_VEGETATION] = {0.25, 0.5}};
    if (b->street->count == STREET_MAX_SOLIDS) return;
    solid *added = &b->street->solids[b->street->count++];
    *added = placed(b, at);
    added->shape = shape;
    added->label = label;
    added->reflectance = between(b, reflectance[label][0], reflectance[label][1]);
    added->free_path = free_path;
}

/* Each of the next five adds one thing that starts at x, and returns the length of street it takes. */

static double add_vehicle(const builder *b, double x, double y) {
    bool van = between(b, 0, 1) < 0.15;
    double length = van ? between(b, 5, 6.5) : between(b, 3.8, 4.8);
    double width = between(b, 1.65, 1.9);
    double roof = van ? between(b, 2, 2.6) : between(b, 1.4, 1.6);
    x += length / 2;
    y += between(b, -0.2, 0.2);
    add(b, SOLID_BOX, SCAN_VEHICLE, (placement){x, y, length, width, 0.25, 0.9}, 0);
    /* Some rays get through a car's windows. */
    placement cabin = {x - 0.1 * length, y, (van ? 0.8 : 0.55) * length, width - 0.2, 0.9, roof};
    add(b, SOLID_BOX, SCAN_VEHICLE, cabin, van ? 0 : 0.15);
    for (int wheel = 0; wheel < 4; wheel++) {
        double wheel_x = x + (wheel & 1 ? 0.3 : -0.3) * length;
        double wheel_y = y + (wheel & 2 ? 0.45 : -0.45) * width;
        add(b, SOLID_ELLIPSOID, SCAN_VEHICLE, (placement){wheel_x, wheel_y, 0.65, 0.3, 0, 0.65}, 0);
    }
    if (b->street->vehicle_count < SCAN_MAX_VEHICLES)
        b->street->vehicles[b->street->vehicle_count++] =
            placed(b, (placement){x, y, length, width, 0, roof});
    return length;
}

static double add_building(const builder *b, double x, double y) {
    double length = between(b, 9, 24);
    double depth = between(b, 8, 14);
    double height = between(b, 5, 16);
    x += length / 2;
    y += between(b, 0, 3);
    add(b, SOLID_BOX, SCAN_BUILDING, (placement){x, y + depth / 2, length, depth, 0, height}, 0);
    double porch_x = x + between(b, -0.3, 0.3) * length;
    add(b, SOLID_BOX, SCAN_BUILDING, (placement){porch_x, y, 3, 1.6, 0, 3}, 0);
    return length;
}

static double add_pole(const builder *b, double x, double y) {
    bool lamp = between(b, 0, 1) < 0.6;
    double width = lamp ? 0.2 : 0.09, height = lamp ? 7 : 2.6;
    add(b, SOLID_CYLINDER, SCAN_POLE, (placement){x, y, width, width, 0, height}, 0);
    if (!lamp) add(b, SOLID_BOX, SCAN_POLE, (placement){x, y, 0.04, 0.6, height - 0.6, height}, 0);
    return width;
}

static double add_tree(const builder *b, double x, double y) {
    double trunk = between(b, 0.25, 0.55);
    double crown = between(b, 3, 6);
    double fork = between(b, 1.5, 2.6);
    x += crown / 2;
    y += between(b, 0, 1.5);
    add(b, SOLID_CYLINDER, SCAN_VEGETATION, (placement){x, y, trunk, trunk, 0, fork + 1}, 0);
    add(b, SOLID_ELLIPSOID, SCAN_VEGETATION, (placement){x, y, crown, crown, fork, fork + crown}, 0.6);
    return crown;
}

static double add_bush(const builder *b, double x, double y) {
    double length = between(b, 1.5, 6);
    double width = between(b, 0.8, 1.8);
    double height = between(b, 0.7, 1.9);
    solid_shape shape = between(b, 0, 1) < 0.5 ? SOLID_BOX : SOLID_ELLIPSOID;
    add(b, shape, SCAN_VEGETATION, (placement){x + length / 2, y, length, width, -0.3, height}, 0.12);
    return length;
}

/* A row of things along the whole street, with a random gap before each. */
static void add_row(const builder *b, double (*add_one)(const builder *, double, double), double y,
                    double least_gap, double most_gap) {
    double x = -STREET_END;
    while (x < STREET_END) {
        x += between(b, least_gap, most_gap);
        x += add_one(b, x, y);
    }
}

static void add_side(const builder *b, double kerb) {
    double pavement = between(b, 1.8, 3);
    double garden = between(b, 2.5, 7);
    double fence = kerb + pavement, length = 2 * STREET_END;
    add(b, SOLID_BOX, SCAN_GROUND, (placement){0, kerb + pavement / 2, length, pavement, -1, 0.12}, 0);
    /* Grass lets a ray in a little way. */
    add(b, SOLID_BOX, SCAN_GROUND, (placement){0, fence + STREET_END / 2, length, STREET_END, -1, 0.18}, 0.1);
    add_row(b, add_vehicle, kerb - 1.1, 0.8, 14);
    add_row(b, add_pole, kerb + 0.4, 6, 22);
    add_row(b, add_bush, fence + 0.9, 1, 14);
    add_row(b, add_tree, fence + 0.5, 2, 20);
    add_row(b, add_building, fence + garden, 1, 9);
    add_row(b, add_building, fence + garden + 25, 0, 5);
}

void street_build(random_stream *random, street *out) {
    builder left = {out, random, 1}, right = {out, random, -1};
    out->count = out->vehicle_count = 0;
    add(&left, SOLID_BOX, SCAN_GROUND, (placement){0, 0, 2 * STREET_END, 2 * STREET_END, -1, 0}, 0);
    add_side(&left, between(&left, 8, 10));
    add_side(&right, between(&right, 5.5, 7.5));
    add_row(&left, add_vehicle, 4, 20, 70); /* oncoming traffic */
    add_vehicle(&left, between(&left, 9, 40), 0);
}
