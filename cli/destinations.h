/* Which files a run writes. All are settled before the first cloud is read. */
#ifndef CLI_DESTINATIONS_H
#define CLI_DESTINATIONS_H

#include "options.h"

typedef struct destination {
    char *data, *picture; /* NULL if not asked for */
    output_format format;
} destination;

typedef struct destinations {
    output_format format; /* OUTPUT_FORMATS for each cloud's own, LAS or LAZ */
    const char *folder;   /* NULL unless -o names one */
    int count;
    destination *of_cloud;
} destinations;

/* The `usual` format serves where the options name none. Refuses a file that is an input, or that two clouds
 * would share. Writes nothing, and leaves something for destinations_free() even if it fails. */
vxc_status destinations_choose(const options *o, output_format usual, destinations *out);

bool is_folder(const char *path);
const char *base_name(const char *path);

/* Whether both exist and are one file, however they are reached. */
bool is_same_file(const char *one, const char *other);

/* Creates the folder, with its parents. */
vxc_status destinations_prepare(const destinations *d);
void destinations_free(destinations *d);

#endif
