/* Each optimizer of tinycudann/optimizers.json against tiny-cuda-nn 2.0's Optimizer<float>. That made the run
 * of support/optimizers.h on an H100. The recording has a tensor for each: the weights, and the inference
 * weights. */
#include <jansson.h>

#include "support/optimizers.h"
#include "support/recorded.h"

static const char *const names[] = {
    "adam",     "adam_decaying", "adam_clipping", "adam_tables", "adam_only_tables", "adam_only_matrices",
    "adabound", "sgd",           "ema",           "average",     "lookahead",        "batched",
    "decay",    "composite",     "instant_ngp"};

static const char *config_of(const char *name) {
    json_t *all = json_load_file(reference_file("tinycudann/optimizers.json"), 0, NULL);
    char *optimizer = scratch(1024);
    ck_assert_uint_eq(json_object_size(all), COUNT(names));
    ck_assert_uint_gt(json_dumpb(json_object_get(all, name), optimizer, 1023, 0), 0);
    json_decref(all);
    return optimizer;
}

TEST_EACH(an_optimizer_moves_as_the_original, ON_BOTH, COUNT(names), names[item]) {
    vxc_safetensors *file = NULL;
    OK(vxc_safetensors_open(reference_file("tinycudann/optimizers.safetensors"), &file));
    defer(close_safetensors, file);
    assert_near_largest("the moves", moves_of(config_of(names[item])),
                        moved_by(recorded_matrix(file, names[item])), 1e-3);
}
