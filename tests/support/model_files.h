/* Models and their files, which last until their scope unwinds. */
#ifndef VOXCONV_TESTS_MODEL_FILES_H
#define VOXCONV_TESTS_MODEL_FILES_H

#include "support/stepwise.h"

/* A path in a new, empty folder. */
const char *model_path(void);

/* Returns the path. */
const char *save_model(const vxc_model *model);
vxc_model *load_model(const char *path);

/* Starts the initialiser of a vxc_node whose other fields are 0 unless it names them. */
#define NODE_OF(kind, node, from)                                                                            \
    .struct_size = sizeof(vxc_node), .op = VXC_OP_##kind, .name = (node), .input = (from)

/* Adds a tensor whose values are small multiples of 1/8 around `middle`. */
void add_sample_tensor(vxc_model *model, const char *name, int64_t rows, int64_t cols, vxc_dtype dtype,
                       double middle);

/* Has every op, output rule and kernel region of format version 1. It is what net/version1.safetensors
 * holds, so it must not change. */
vxc_model *sample_model(void);

#endif
