"""The parameters of every recorded case."""


def reference_cases():
    cases = {}

    def add(op, name, **p):
        p.setdefault("batch", 2 + len(cases) % 2)
        cases[op + "_" + name if op != "network" else name] = dict(p, op=op)

    for k in (1, 2, 3, 4, 5):
        add("conv", f"k{k}", k=k, cin=3, cout=5)
    add("conv", "k1_bias", k=1, cin=19, cout=5, bias=True)
    add("conv", "k3_bias_c19", k=3, cin=19, cout=19, bias=True)
    add("conv", "k3_c32", k=3, cin=32, cout=16, n=150)
    add("conv", "k3_c1", k=3, cin=1, cout=1)
    add("conv", "k313", k=[3, 1, 3])
    add("conv", "k235", k=[2, 3, 5])
    for k, s in ((1, 2), (2, 2), (3, 2), (4, 2), (5, 2), (2, 3), (3, 3)):
        add("conv", f"k{k}_s{s}", k=k, s=s, n=340)
    add("conv", "k3_s212", k=3, s=[2, 1, 2], bias=True)
    add("conv", "k213_s213", k=[2, 1, 3], s=[2, 1, 3])
    add("conv", "k3_dil2", k=3, d=2)
    add("conv", "k2_dil2", k=2, d=2)
    add("conv", "k3_s2_dil2", k=3, s=2, d=2)
    add("conv", "k3_dil123", k=3, d=[1, 2, 3])
    add("conv", "k3_ts2", k=3, ts=2)
    add("conv", "k2_s2_ts2", k=2, s=2, ts=2)
    add("conv", "k3_s2_dil2_ts2", k=3, s=2, d=2, ts=2)
    add("conv", "k3_ts214", k=3, ts=[2, 1, 4])
    add("conv", "k3_s2_far", k=3, s=2, shift=[1000003, -2000001, 70001])
    for D in (1, 2, 4):
        add("conv", f"{D}d_k3", D=D, k=3, spread=40 if D == 1 else 6)
        add("conv", f"{D}d_k2_s2", D=D, k=2, s=2, spread=40 if D == 1 else 6)
    add("conv", "2d_k5_s3", D=2, k=5, s=3, bias=True)
    add("conv", "4d_k3331_s2221", D=4, k=[3, 3, 3, 1], s=[2, 2, 2, 1])
    add("conv", "cross_k3", region="cross", k=3)
    add("conv", "cross_k5", region="cross", k=5)
    add("conv", "cross_k537_s2_ts2", region="cross", k=[5, 3, 7], s=2, ts=2)
    add("conv", "cross_4d_k3_dil2", region="cross", D=4, k=3, d=2)
    add("conv", "given_k3", output="given", k=3, bias=True)
    add("conv", "given_k2_s2_ts2", output="given", k=2, s=2, ts=2)
    add("conv", "expand_k3", output="expand", k=3, n=130)
    add("conv", "expand_k3_s2", output="expand", k=3, s=2)
    add("conv", "expand_k2", output="expand", k=2, n=130)  # dropped below: an ME defect
    add("conv_transpose", "k2_s2", k=2, s=2, ts=2, n=380)
    add("conv_transpose", "k3_s2", k=3, s=2, ts=2, n=380, cin=19, cout=5, bias=True)
    add("conv_transpose", "k2_s2_ts4", k=2, s=2, ts=4, n=380)
    add("conv_transpose", "k3_s1", k=3)
    add("conv_transpose", "k3_s3", k=3, s=3, ts=3, n=380)
    add("conv_transpose", "k4_s2", k=4, s=2, ts=2, n=380)
    add("conv_transpose", "k3_s2_dil2", k=3, s=2, d=2, ts=2, n=380)
    add("conv_transpose", "2d_k3_s21", D=2, k=3, s=[2, 1], ts=[2, 1])
    add("conv_transpose", "given_k3_s2", output="given", k=3, s=2, ts=2)
    add("conv_transpose", "uncached_k2_s2", output="uncached", k=2, s=2, ts=2, n=120)
    add("conv_transpose", "generative_k2_s2", output="generate", k=2, s=2, ts=2, n=120, bias=True)
    add("conv_transpose", "generative_k3_s2", output="generate", k=3, s=2, ts=4, n=120)
    add("conv_transpose", "generative_k3_s1", output="generate", k=3, n=120)
    add("conv_transpose", "generative_2d_k4_s2", output="generate", D=2, k=4, s=2, ts=2, n=130)
    add("channelwise_conv", "k3", k=3, cin=19, bias=True)
    add("channelwise_conv", "k2_s2", k=2, s=2)
    add("channelwise_conv", "k3_s2_dil2_ts2", k=3, s=2, d=2, ts=2)
    for mode in ("sum", "avg", "max"):
        add("pool", f"{mode}_k2_s2", mode=mode, k=2, s=2)
        add("pool", f"{mode}_k3_s1", mode=mode, k=3, cin=3)
        add("pool", f"{mode}_k3_s2", mode=mode, k=3, s=2, ts=2)
        add("pool", f"{mode}_k3_s3", mode=mode, k=3, s=3)
        add("global_pool", mode, mode=mode, cin=19 if mode == "avg" else 5, batch=3)
    add("pool", "avg_k2_s3", mode="avg", k=2, s=3)
    add("pool", "avg_cross_k3_dil2", mode="avg", region="cross", k=3, d=2)
    add("global_pool", "max_negative", mode="max", mean=-8.0, ts=2)
    add("pool_transpose", "k2_s2", k=2, s=2, ts=2, n=380)
    add("pool_transpose", "k3_s2", k=3, s=2, ts=2, n=380)
    add("pool_transpose", "k3_s3", k=3, s=3, ts=3, n=380)
    add("pool_transpose", "generative_k2_s2", output="generate", k=2, s=2, ts=2, n=120, cin=3)
    add("broadcast", "add", mode="add", batch=3)
    add("broadcast", "mul", mode="mul", batch=3)
    add("broadcast", "concat", mode="concat", cglobal=3, batch=2)
    add("broadcast", "copy", mode="copy", cglobal=3, batch=2)
    add("prune", "random")
    add("prune", "whole_batch_item", ts=2, drop_batch=1, batch=3)
    add("union", "two")
    add("union", "three_ts2", inputs=3, ts=2, cin=3, n=160)
    add("interpolate", "3d")
    add("interpolate", "3d_ts2", ts=2, cin=3)
    add("interpolate", "2d_ts4", D=2, ts=4)
    for mode in ("average", "sum", "max", "first"):
        add("field_sparse", mode, mode=mode)
    add("field_sparse", "average_ts2", mode="average", ts=2)
    add("field_slice", "ts1")
    add("field_slice", "ts2", ts=2)
    add("field_splat", "3d", n=130, points=200, cin=3)
    add("field_splat", "2d", D=2, n=150, points=250)
    for mode in ("average", "sum", "first"):
        add("quantize", mode, mode=mode)
    add("batch_norm", "train", train=True, cin=19)
    add("batch_norm", "eval", train=False)
    add("instance_norm", "plain", batch=3)
    add("instance_norm", "tiny_variance", scale=2e-4)
    add("dense", "nonnegative", nonnegative=True, cin=3, n=130, spread=2, batch=2)
    add("dense", "min_coordinate_ts2", ts=2, cin=3, n=130, spread=2, batch=2)
    add(
        "dense",
        "2d_shape_uncontracted",
        D=2,
        ts=2,
        contract=False,
        margin=1,
        pad=2,
        cin=3,
        n=130,
        spread=2,
        batch=2,
    )
    add("to_sparse", "3d", size=[7, 6, 9], cin=3)
    add("to_sparse", "2d_all", D=2, size=[7, 9], keep_zeros=True)
    add(
        "network",
        "net_minkunet14",
        family="minkunet",
        arch="MinkUNet14",
        init_dim=8,
        planes=[8, 10, 12, 16, 16, 12, 9, 9],
        cin=3,
        cout=5,
        n=3100,
        batch=2,
        clusters=3,
        spread=24,
        taps=["block1", "block2", "block3", "block4", "block5", "block6", "block7"],
    )
    add(
        "network",
        "net_resnet14",
        family="resnet",
        arch="ResNet14",
        init_dim=8,
        planes=[8, 10, 12, 16],
        cin=3,
        cout=7,
        n=3100,
        batch=3,
        clusters=24,
        spread=230,
        taps=["conv1", "layer1", "layer2", "layer3", "layer4", "conv5"],
    )
    del cases["conv_expand_k2"]
    return {"seed": 1, "cases": cases}
