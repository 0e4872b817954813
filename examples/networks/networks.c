#include "networks/layers.h"

vxc_status build_minkunet(const vxc_model_input *input, const network_shape *shape, weight_source source,
                          vxc_model **out) {
    enum { LEVELS = MINKUNET_STAGES / 2 };
    static const char *const resampling[MINKUNET_STAGES] = {"conv1p1s2",   "conv2p2s2",    "conv3p4s2",
                                                            "conv4p8s2",   "convtr4p16s2", "convtr5p8s2",
                                                            "convtr6p4s2", "convtr7p2s2"};
    builder b;
    value x = builder_start(input, source, &b), skips[LEVELS];
    x = net_batch_norm_relu(&b, "bn0", net_conv(&b, "conv0p1s1", x, shape->init_dim, 5, 1));
    for (int i = 0; i < LEVELS; i++) {
        skips[i] = x;
        x = net_conv(&b, resampling[i], x, x.channels, 2, 2);
        x = net_batch_norm_relu(&b, numbered("bn", i + 1).text, x);
        x = net_stage(&b, numbered("block", i + 1).text, x, shape->planes[i], shape->layers[i], 1);
    }
    for (int i = LEVELS; i < MINKUNET_STAGES; i++) {
        int level = MINKUNET_STAGES - 1 - i;
        x = net_upsampling(&b, resampling[i], x, shape->planes[i], skips[level]);
        x = net_batch_norm_relu(&b, numbered("bntr", i).text, x);
        x = net_combination(&b, numbered("cat", i).text, x, skips[level], VXC_COMBINE_CONCATENATE);
        x = net_stage(&b, numbered("block", i + 1).text, x, shape->planes[i], shape->layers[i], 1);
    }
    net_conv_head(&b, "final", x, shape->out_channels);
    return builder_finish(&b, out);
}

vxc_status build_resnet(const vxc_model_input *input, const network_shape *shape, weight_source source,
                        vxc_model **out) {
    builder b;
    value x = builder_start(input, source, &b);
    x = net_instance_norm(&b, "conv1.1", net_conv(&b, "conv1.0", x, shape->init_dim, 3, 2));
    x = net_max_pool(&b, "conv1", net_activation(&b, "conv1.2", x, VXC_ACTIVATION_RELU), 2);
    for (int i = 0; i < RESNET_STAGES; i++)
        x = net_stage(&b, numbered("layer", i + 1).text, x, shape->planes[i], shape->layers[i], 2);
    x = net_instance_norm(&b, "conv5.2", net_conv(&b, "conv5.1", x, x.channels, 3, 3));
    x = net_global_max_pool(&b, "glob_pool", net_activation(&b, "conv5", x, VXC_ACTIVATION_GELU));
    net_linear_head(&b, "final.linear", x, shape->out_channels);
    return builder_finish(&b, out);
}
