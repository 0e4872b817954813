/* One turn of a spinning lidar, read from a KITTI file or simulated. Failures set vxc_last_error(). */
#ifndef SCANS_SCAN_H
#define SCANS_SCAN_H

#include <voxconv/status.h>

enum { SCAN_COLUMNS = 4 }; /* x forward, y left, z up, in metres from the sensor; intensity in [0, 1] */

enum { SCAN_MAX_VEHICLES = 128 };

/* The centre's x, y and z; length, width, height, yaw. */
typedef float scan_box[7];

typedef enum scan_class {
    SCAN_GROUND,
    SCAN_BUILDING,
    SCAN_VEHICLE,
    SCAN_POLE,
    SCAN_VEGETATION,
    SCAN_CLASSES
} scan_class;

typedef struct lidar_scan {
    int64_t count;
    float *points;     /* [count, SCAN_COLUMNS] */
    uint8_t *labels;   /* a scan_class for each point; NULL for a scan read from a file */
    int vehicle_count; /* of a simulated street, hidden and far ones too */
    scan_box vehicles[SCAN_MAX_VEHICLES];
} lidar_scan;

/* A KITTI .bin is the points as float32 and nothing else. One with no points is refused. */
vxc_status scan_read(const char *path, lidar_scan *out);
vxc_status scan_write(const char *path, const lidar_scan *scan);

/* A byte for each point of a simulated scan. */
vxc_status scan_write_labels(const char *path, const lidar_scan *scan);

/* Its vehicles, as float32. */
vxc_status scan_write_vehicles(const char *path, const lidar_scan *scan);

/* About 120,000 points of a random street, as KITTI's 64-beam sensor would see it. Each seed is one street.
 */
vxc_status scan_simulate(uint64_t seed, lidar_scan *out);

/* Clears the struct. A call that fails leaves nothing to free. */
void scan_free(lidar_scan *scan);

#endif
