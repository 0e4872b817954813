"""Runs one operator on a case. The function of each is `op_` and its name."""

import MinkowskiEngine as ME
import numpy as np
import torch

F64 = torch.float64
QUANT = {
    "average": ME.SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE,
    "sum": ME.SparseTensorQuantizationMode.UNWEIGHTED_SUM,
    "max": ME.SparseTensorQuantizationMode.MAX_POOL,
    "first": ME.SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
}


def blank(coords, ts, manager=None):
    return ME.SparseTensor(torch.zeros(len(coords), 1), coords, tensor_stride=ts, coordinate_manager=manager)


def given_target(c, x, ts):
    """Output coordinates near the input, plus some with no input in reach."""
    base = x.C.numpy()[c.rng.randint(0, len(x), c.p.get("targets", 200))].astype(np.int64)
    step = c.rng.randint(-2, 3, (len(base), c.D))
    step[:5] += 40
    base[:, 1:] = (base[:, 1:] // ts + step) * ts
    base = np.unique(base, axis=0)
    coords = torch.from_numpy(base[c.rng.permutation(len(base))].astype(np.int32))
    c.put("target_coords", coords)
    return blank(coords, ts, x.coordinate_manager)


def op_conv(c):
    how = c.p.get("output", "strided")  # strided | given | expand
    c.note(output=how)
    x = c.sparse()
    layer = c.weights(
        ME.MinkowskiConvolution(
            c.cin,
            c.p.get("cout", 3),
            bias=c.p.get("bias", False),
            expand_coordinates=how == "expand",
            **c.kernel(),
        )
    )
    if how == "given":
        c.finish(layer(x, given_target(c, x, [a * b for a, b in zip(c.ts, c.axes("s"), strict=True)])))
    else:
        c.finish(layer(x))


def upsampling_input(c, how):
    """(input, target or None) of a transposed op. `ts` is the input's tensor stride."""
    c.note(output=how, tensor_stride=c.ts)
    fine_ts = [a // b for a, b in zip(c.ts, c.axes("s"), strict=True)]
    if how != "cached":
        x = c.sparse()
        return x, given_target(c, x, fine_ts) if how == "given" else None
    coords = c.cloud(ts=fine_ts)
    c.put("target_coords", coords)
    fine = blank(coords, fine_ts)
    manager = fine.coordinate_manager
    return c.on_map(manager.stride(fine.coordinate_map_key, c.axes("s")), manager), None


def op_conv_transpose(c):
    how = c.p.get("output", "cached")  # cached | given | generate | uncached
    x, target = upsampling_input(c, how)
    kind = (
        ME.MinkowskiGenerativeConvolutionTranspose if how == "generate" else ME.MinkowskiConvolutionTranspose
    )
    layer = c.weights(kind(c.cin, c.p.get("cout", 3), bias=c.p.get("bias", False), **c.kernel()))
    c.finish(layer(x, target))


def op_channelwise_conv(c):
    c.note(output="strided")
    x = c.sparse()
    c.finish(
        c.weights(ME.MinkowskiChannelwiseConvolution(c.cin, bias=c.p.get("bias", False), **c.kernel()))(x)
    )


def op_pool(c):
    c.note(mode=c.p["mode"], output="strided")
    kind = {"sum": ME.MinkowskiSumPooling, "avg": ME.MinkowskiAvgPooling, "max": ME.MinkowskiMaxPooling}
    y = kind[c.p["mode"]](**c.kernel())(c.sparse())
    assert y.F.min() > -1e30, "empty max window: ME's backward would write out of bounds"
    c.finish(y)


def op_pool_transpose(c):
    how = c.p.get("output", "cached")
    x, target = upsampling_input(c, how)
    c.finish(ME.MinkowskiPoolingTranspose(**c.kernel(expand_coordinates=how == "generate"))(x, target))


def op_global_pool(c):
    c.note(mode=c.p["mode"])
    # The *_KERNEL modes: ME's default sum and avg modes can mix up batch items on the CPU.
    mode = getattr(ME.PoolingMode, f"GLOBAL_{c.p['mode'].upper()}_POOLING_KERNEL")
    c.finish(ME.MinkowskiGlobalPooling(mode)(c.sparse(shift=c.p.get("mean", 0.0))))


def op_broadcast(c):
    mode = c.p["mode"]
    assert mode in ("add", "mul") or c.batch == 2, "ME's concat and copy can mix up 3 or more batch items"
    c.note(mode=mode)
    x = c.sparse()
    key = ME.MinkowskiGlobalMaxPooling()(x).coordinate_map_key
    g = c.on_map(
        key,
        x.coordinate_manager,
        ("global_coords", "global_feats", "grad_global"),
        c.p.get("cglobal"),
        shuffle=False,
    )
    kind = {
        "add": ME.MinkowskiBroadcastAddition,
        "mul": ME.MinkowskiBroadcastMultiplication,
        "concat": ME.MinkowskiBroadcastConcatenation,
        "copy": ME.MinkowskiBroadcast,
    }
    c.finish(kind[mode]()(x, g))


def op_prune(c):
    x = c.sparse()
    keep = c.rng.rand(len(x)) < c.p.get("keep", 0.6)
    if "drop_batch" in c.p:
        keep &= x.C[:, 0].numpy() != c.p["drop_batch"]
    c.put("mask", keep.astype(np.uint8))
    c.finish(ME.MinkowskiPruning()(x, torch.from_numpy(keep)))


def op_union(c):
    c.note(num_inputs=c.p.get("inputs", 2))
    xs = [c.sparse("_0")]
    xs += [c.sparse(f"_{i}", xs[0].coordinate_manager) for i in range(1, c.p.get("inputs", 2))]
    y = ME.MinkowskiUnion()(*xs)
    assert len(y) < sum(len(x) for x in xs), "the inputs do not overlap"
    c.finish(y)


def op_interpolate(c):
    x = c.sparse()
    q = x.C.numpy()[c.rng.randint(0, len(x), c.p.get("points", 300))].astype(np.float64)
    step = c.rng.randint(-1280, 1281, (len(q), c.D)) / 1024.0
    step[:10] = 0  # exactly on a voxel
    step[10:15] += 50  # far from all
    q[:, 1:] += step * c.ts
    c.put("query_coords", q)
    c.finish(x.features_at_coordinates(torch.from_numpy(q)))


def field(c, mode):
    pts = c.points()
    c.put("field_coords", pts)
    f = c.normal(len(pts), c.cin)
    if mode == "max":  # ME's CPU code starts the maximum at 0: stay clear of that
        f = (f.abs() + 0.125).float().double()
    return ME.TensorField(c.leaf("in_feats", "grad_in", f), pts, quantization_mode=QUANT[mode])


def op_field_sparse(c):
    c.note(mode=c.p["mode"])
    c.finish(field(c, c.p["mode"]).sparse(tensor_stride=c.ts))


def op_field_splat(c):
    c.finish(field(c, "average").splat())


def op_field_slice(c):
    pts = c.points()
    c.put("field_coords", pts)
    c.note(tensor_stride=c.ts)
    tf = ME.TensorField(torch.zeros(len(pts), 1, dtype=F64), pts)
    # Quantize straight to the stride: on the CPU, ME mis-slices a map that was strided afterwards.
    s = tf.sparse(tensor_stride=c.ts)
    c.finish(c.on_map(s.coordinate_map_key, s.coordinate_manager).slice(tf).F)


def op_quantize(c):
    c.note(mode=c.p["mode"], tensor_stride=c.ts)
    coords = c.cloud()
    coords = coords[c.rng.randint(0, len(coords), c.p.get("points", 400))]
    c.put("in_coords", coords)
    f = c.leaf("in_feats", "grad_in", c.normal(len(coords), c.cin))
    c.finish(ME.SparseTensor(f, coords, tensor_stride=c.ts, quantization_mode=QUANT[c.p["mode"]]))


def op_batch_norm(c):
    train, eps, momentum = c.p["train"], c.p.get("eps", 1e-5), c.p.get("momentum", 0.1)
    c.note(training=train, eps=eps, momentum=momentum)
    x = c.sparse(scale=1.7, shift=0.6)
    layer = ME.MinkowskiBatchNorm(c.cin, eps=eps, momentum=momentum).double().train(train)
    c.param(layer.bn, "weight", "weight", c.normal(c.cin, scale=0.4, shift=1.0))
    c.param(layer.bn, "bias", "bias", c.normal(c.cin))
    layer.bn.running_mean.copy_(c.normal(c.cin))
    layer.bn.running_var.copy_(c.normal(c.cin, scale=0.5).exp().float())
    c.put("running_mean", layer.bn.running_mean)
    c.put("running_var", layer.bn.running_var)
    c.finish(layer(x))
    c.put("out_running_mean", layer.bn.running_mean)
    c.put("out_running_var", layer.bn.running_var)


def op_instance_norm(c):
    c.note(eps=1e-8)
    scale = c.p.get("scale", 1.7)
    x = c.sparse(scale=scale, shift=0.4 * scale)
    layer = ME.MinkowskiInstanceNorm(c.cin)
    c.param(layer, "weight", "weight", c.normal(1, c.cin, scale=0.4, shift=1.0))
    c.param(layer, "bias", "bias", c.normal(1, c.cin))
    c.finish(layer(x))


def op_dense(c):
    x = c.sparse()
    contract, low, shape = c.p.get("contract", True), None, None
    if not c.p.get("nonnegative"):
        low = (x.C[:, 1:].min(0)[0] - torch.tensor(c.ts) * c.p.get("margin", 0)).int()
    origin = [0] * c.D if low is None else low.tolist()
    if "pad" in c.p:
        span = (x.C[:, 1:].max(0)[0].numpy() - origin) // (c.ts if contract else 1) + 1 + c.p["pad"]
        shape = torch.Size([c.batch, c.cin, *span.tolist()])
    c.note(
        contract_stride=contract,
        min_coordinate=origin,
        min_coordinate_given=low is not None,
        shape_given=shape is not None,
    )
    c.finish(x.dense(shape=shape, min_coordinate=low, contract_stride=contract)[0], "out_dense")


def op_to_sparse(c):
    size, keep_zeros = c.axes("size"), c.p.get("keep_zeros", False)
    c.note(keep_zeros=keep_zeros)
    a = c.normal(c.batch, c.cin, *size).numpy()
    a = a * (c.rng.rand(c.batch, 1, *size) < 0.3) * (c.rng.rand(*a.shape) < 0.8) + 0.0
    t = c.leaf("in_dense", "grad_in", torch.from_numpy(a))
    c.finish(ME.to_sparse_all(t) if keep_zeros else ME.to_sparse(t))
