/* A random street along the x axis, with the sensor at the origin. */
#ifndef SCANS_STREET_H
#define SCANS_STREET_H

#include "random.h"
#include "raycast.h"

enum { STREET_MAX_SOLIDS = 1024 };

typedef struct street {
    int count;
    solid solids[STREET_MAX_SOLIDS];
    int vehicle_count;
    solid vehicles[SCAN_MAX_VEHICLES]; /* the box around each */
} street;

void street_build(random_stream *random, street *out);

#endif
