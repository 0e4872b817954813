/* A folder of LAS and LAZ files that are one cloud. */
#ifndef CLI_SURVEY_H
#define CLI_SURVEY_H

#include "tiled.h"

typedef struct member {
    const char *path;
    json_t *description; /* from before it was read */
    int64_t points;
    area reach; /* its claimed bounds, with their halo */

    bool pending; /* it is in this part, and has no finished output */
    exit_code code;
    json_t *report;

    pthread_mutex_t lock; /* guards the rest */
    border border;
    int64_t readers; /* pending files that still need the border */
} member;

typedef struct survey {
    options o; /* with the folder's files, by name, in its place */
    runner *runner;
    json_t *model; /* its description */
    int count;
    member *members;
    int *order;     /* in which neighbours are close */
    int first, end; /* of this part, in that order */
    double origin[3];
} survey;

static inline bool is_survey(const options *o) { return o->file_count == 2 && is_folder(o->files[1]); }

/* Lists the files. Free the survey after a failure too. */
vxc_status survey_list(const options *o, survey *out);

/* Reads their headers, and puts them in order. */
vxc_status survey_map(survey *s);
void survey_free(survey *s);

static inline bool needs(const member *m, const member *other) {
    return m != other && areas_meet(&m->reach, &other->border.claimed);
}

/* survey_run.c. It leaves each member of the part its report and its code. */
exit_code survey_run(survey *s, const destinations *d, json_t *report);

#endif
