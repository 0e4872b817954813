/* One cloud on its way through: whole, or in tiles. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "outputs.h"

typedef struct counts {
    int64_t voxels, withheld, non_finite, cropped, uncovered;
} counts;

typedef struct job {
    const options *o;
    runner *runner;
    const char *path;
    const destination *to;
    const char *temporary; /* as in whole_file_open() */
    bool in_survey;        /* which has judged its unit and its features already */
    json_t *report;
    source source;
    placement place;

    result result; /* of a cloud that ran whole; else only its caps */
    counts counts;
    int64_t *tally; /* the points or boxes of each label */
    int64_t tiles;  /* 0 if it ran whole */
    double seconds;
} job;

/* Opens the source and checks it. A NULL `origin` stands for that of the options, or this cloud's mean. */
exit_code job_open(job *j, const double *origin);
void job_free(job *j);

/* Runs the cloud, in tiles if it is too large, and writes its files. */
exit_code job_run(job *j);

/* Counts a part's labels. */
void job_tally(job *j, const result *part);
exit_code job_draw(const job *j, const labelled_cloud *shown);

/* summary.c: puts the outcome in j->report, and says it. */
void job_record(const job *j);
void job_print(const job *j, bool with_labels);

static inline bool has_boxes(const runner *r) { return r->output.rows == VXC_PER_BOX; }

double now(void);

#endif
