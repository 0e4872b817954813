/* Which files a run writes. All are settled before the first cloud is read. */
#ifndef CLI_DESTINATIONS_H
#define CLI_DESTINATIONS_H

#include "options.h"

typedef struct destination {
    char *data, *picture; /* NULL if not asked for */
} destination;

typedef struct destinations {
    output_format format;
    const char *folder; /* NULL unless -o names one */
    int count;
    destination *of_cloud;
} destinations;

/* The `usual` format serves where the options name none. Refuses a file that is an input, or that two clouds
 * would share. Writes nothing, and leaves something for destinations_free() even if it fails. */
vxc_status destinations_choose(const options *o, output_format usual, destinations *out);

/* Creates the folder, with its parents. */
vxc_status destinations_prepare(const destinations *d);
void destinations_free(destinations *d);

#endif
