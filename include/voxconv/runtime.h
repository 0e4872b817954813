/* voxconv_runtime: point-cloud files, model files and plans. Link it together with voxconv. */
#ifndef VOXCONV_RUNTIME_H
#define VOXCONV_RUNTIME_H

#include "runtime/cloud.h"
#include "runtime/las.h"
#include "runtime/model.h"
#include "runtime/plan.h"
#include "voxconv.h"

#endif
