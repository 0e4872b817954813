/* Writes a simulated street scan as a KITTI .bin, and on request each point's true class and the vehicles'
 * boxes. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "scans/scan.h"

static bool parse_seed(const char *text, uint64_t *seed) {
    char *end = NULL;
    errno = 0;
    *seed = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && *end == '\0' && errno == 0;
}

int main(int argc, char **argv) {
    uint64_t seed = 0;
    if (argc < 2 || argc > 5 || argv[1][0] == '-' || (argc >= 3 && !parse_seed(argv[2], &seed))) {
        fprintf(
            stderr,
            "usage: simulate_scan OUT.bin [SEED [CLASSES [BOXES]]]\nEach SEED, a whole number, is another "
            "street.\n"
            "The file CLASSES gets a byte for each point: 0 ground, 1 building, 2 vehicle, 3 pole, 4 "
            "vegetation.\nBOXES gets seven float32 for each vehicle: x, y, z, length, width, height, yaw.\n");
        return 2;
    }

    lidar_scan scan;
    vxc_status status = scan_simulate(seed, &scan);
    if (status == VXC_OK) status = scan_write(argv[1], &scan);
    if (status == VXC_OK && argc >= 4) status = scan_write_labels(argv[3], &scan);
    if (status == VXC_OK && argc == 5) status = scan_write_vehicles(argv[4], &scan);
    if (status == VXC_OK)
        printf("wrote %" PRId64 " simulated points to %s\n", scan.count, argv[1]);
    else
        fprintf(stderr, "simulate_scan: %s\n", vxc_last_error());
    scan_free(&scan);
    return status != VXC_OK;
}
