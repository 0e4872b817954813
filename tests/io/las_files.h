/* Small LAS files, written byte by byte. */
#ifndef VOXCONV_TESTS_LAS_FILES_H
#define VOXCONV_TESTS_LAS_FILES_H

#include "io/cloud_files.h"

enum { POINT_FORMATS = 11 };

/* Where the extra bytes are described, if there are any. */
enum { PLAIN, IN_VLR, IN_EVLR };

/* A file of LAS 1.`minor`. */
draft *survey(int minor, int format, int extras, int points);

/* Asserts that a cloud has the fields of such a file of two points. */
void assert_survey(const vxc_cloud *cloud, int format);

#endif
