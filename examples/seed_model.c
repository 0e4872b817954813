/* Writes a model with seeded weights, for trying the voxconv tool before there is a trained one. */
#include <stdio.h>
#include <stdlib.h>

#include "street_model.h"

int main(int argc, char **argv) {
    char *end = NULL;
    double voxel_size = argc == 3 ? strtod(argv[2], &end) : 0.2;
    if (argc < 2 || argc > 3 || argv[1][0] == '-' || (end && *end) || !(voxel_size > 0)) {
        fprintf(stderr, "usage: seed_model OUT.safetensors [VOXEL_SIZE]\nThe default size is 0.2.\n");
        return 2;
    }
    vxc_model *model = seeded_model(voxel_size);
    must(vxc_model_save(model, argv[1]));
    vxc_model_release(model);
    printf("wrote %s; it is untrained, so its labels mean nothing\n", argv[1]);
    return 0;
}
