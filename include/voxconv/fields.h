/* The whole API of voxconv_fields: rays, neural fields and their training. */
#ifndef VOXCONV_FIELDS_H
#define VOXCONV_FIELDS_H

#include "fields/field.h"
#include "fields/rays.h"
#include "fields/trainer.h"
#include "voxconv.h"

#endif
