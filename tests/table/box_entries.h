/* The table's operators on boxes. Random numbers serve as boxes, since the sign of a size is ignored. */
#ifndef VOXCONV_TESTS_BOX_ENTRIES_H
#define VOXCONV_TESTS_BOX_ENTRIES_H

#include "table/trial.h"

void overlap_boxes(trial *t);
void suppress_boxes(trial *t); /* soft if the mode is not 0 */
void decode_boxes(trial *t);

#endif
