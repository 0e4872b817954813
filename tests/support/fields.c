#include "support/fields.h"

#include "support/harness.h"

const sample_field sample_fields[SAMPLE_FIELDS] = {
    {3, 0,
     "{\"otype\": \"Grid\", \"n_levels\": 3, \"base_resolution\": 3, \"log2_hashmap_size\": 6, "
     "\"interpolation\": \"Smoothstep\"}",
     NULL},
    {3, 3,
     "{\"otype\": \"Grid\", \"n_levels\": 3, \"base_resolution\": 3, \"log2_hashmap_size\": 6, "
     "\"interpolation\": \"Smoothstep\"}",
     "{\"n_neurons\": 32, \"n_hidden_layers\": 2, \"activation\": \"Tanh\"}"},
    {5, 20, NULL,
     "{\"n_neurons\": 128, \"n_hidden_layers\": 1, \"activation\": \"Sigmoid\", \"output_activation\": "
     "\"Tanh\"}"},
    {5, 0,
     "{\"otype\": \"Composite\", \"nested\": [{\"otype\": \"SphericalHarmonics\", \"degree\": 3, "
     "\"n_dims_to_encode\": 3}, {\"otype\": \"Composite\", \"reduction\": \"Product\", \"nested\": "
     "[{\"otype\": \"Grid\", \"n_levels\": 2, \"base_resolution\": 3, \"log2_hashmap_size\": 6, "
     "\"interpolation\": \"Smoothstep\", \"n_dims_to_encode\": 2}, {\"otype\": \"Frequency\", "
     "\"n_frequencies\": 1, \"dims_to_encode_begin\": 0, \"n_dims_to_encode\": 2}]}]}",
     NULL},
    {2, 2, "{\"otype\": \"OneBlob\", \"n_bins\": 2}",
     "{\"otype\": \"CutlassResNet\", \"n_neurons\": 6, \"n_blocks\": 1, \"activation\": \"Sine\"}"},
};

const char every_optimizer[] =
    "{\"otype\": \"Ema\", \"nested\": {\"otype\": \"ExponentialDecay\", \"decay_start\": 2, "
    "\"decay_interval\": 3, \"nested\": {\"otype\": \"Composite\", \"nested\": [{\"otype\": \"Lookahead\", "
    "\"n_steps\": 2, \"n_params_to_optimize\": 512, \"nested\": {\"otype\": \"Batched\", "
    "\"batch_size_multiplier\": 2, \"nested\": {\"otype\": \"Shampoo\"}}}, {\"otype\": \"Novograd\", "
    "\"n_params_to_optimize\": 512}, {\"otype\": \"Average\", \"n_samples\": 3, \"n_params_to_optimize\": "
    "16}, {\"otype\": \"SGD\", \"n_params_to_optimize\": 12}]}, \"decay_base\": 0.9}}";

const char *trainer_config(const char *loss, const char *optimizer) {
    return text("{\"encoding\": {\"otype\": \"DenseGrid\", \"n_levels\": 1, \"base_resolution\": 4}, "
                "\"network\": {\"n_neurons\": 32, \"n_hidden_layers\": 1, \"activation\": \"Tanh\", "
                "\"output_activation\": \"Sigmoid\"}, \"loss\": {\"otype\": \"%s\"}, \"optimizer\": %s}",
                loss, optimizer);
}

void release_field(void *field) { vxc_field_release(field); }

void release_trainer(void *trainer) { vxc_trainer_release(trainer); }

vxc_field_info field_info(const vxc_field *field) {
    vxc_field_info info = VXC_FIELD_INFO_INIT;
    (void)vxc_field_get_info(field, &info);
    return info;
}
