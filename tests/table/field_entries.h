/* The table's entries for voxconv_fields. */
#ifndef VOXCONV_TESTS_FIELD_ENTRIES_H
#define VOXCONV_TESTS_FIELD_ENTRIES_H

#include "support/fields.h"
#include "table/trial.h"

/* The mode is whether to march through the trial's set, and not a grid. */
void march_rays(trial *t);

/* These three take ragged rows. The mode is a vxc_ray_scan, or whether the samples have densities. */
void scan_along_rays(trial *t);
void composite_rays(trial *t);
void search_along_rays(trial *t);

/* The mode picks one of sample_fields. */
void run_field(trial *t);
void differentiate_field(trial *t);
void smooth_grid(trial *t);
void train_field(trial *t);

#endif
