/* The runtime: models and clouds, which are in host memory and belong to no context, and plans. */
#ifndef VOXCONV_BINDING_MODEL_H
#define VOXCONV_BINDING_MODEL_H

#include "binding.h"

#include <voxconv/runtime.h>

/* A converter for "O&". */
int vxp_to_model(PyObject *object, void *model);

/* A copy of a tensor in host memory, as (bytes, rows, channels, vxc_dtype). */
PyObject *vxp_matrix_tuple(const vxc_tensor *tensor);

extern PyMethodDef vxp_model_reading_methods[], vxp_plan_methods[], vxp_cloud_methods[];

#endif
