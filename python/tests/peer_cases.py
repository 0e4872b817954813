"""Seeded layers, networks and functions that run alike on a peer and on our front end for it.

A case takes the package and a device, and gives tensors by name. tests/reference/record_cases.py stores a
peer's, and test_peer_cases.py compares ours with those.
"""

from functools import partial
from importlib import import_module

import numpy as np
import torch
from torch import nn


def normal(random, *shape):
    return torch.from_numpy(random.standard_normal(shape)).float()


def cells_in(random, shape, rows):
    """Distinct and shuffled, in two batch items that interleave."""
    every = np.indices((2, *shape)).reshape(1 + len(shape), -1).T
    return torch.from_numpy(every[random.permutation(len(every))[:rows]]).int().contiguous()


def seeded(random, module, device):
    for _, parameter in sorted(module.named_parameters()):
        parameter.data = normal(random, *parameter.shape) * (0.2 if parameter.ndim > 1 else 0.5)
    return module.to(device)


def with_gradients(random, results, features, module):
    """Those of a random linear function of results["features"]."""
    out = results["features"]
    (out * normal(random, *out.shape).to(out.device)).sum().backward()
    return {**results, "grad": features.grad, **{f"grad.{n}": p.grad for n, p in module.named_parameters()}}


# spconv


def through_spconv(spconv, device, random, module, shape, keeps_rows, rows=45, gradients=True):
    features = (normal(random, rows, 3).abs() + 0.1).to(device).requires_grad_()
    x = spconv.SparseConvTensor(features, cells_in(random, shape, rows).to(device), list(shape), 2)
    y = seeded(random, module, device)(x)
    order = np.arange(rows) if keeps_rows else np.lexsort(y.indices.cpu().numpy().T[::-1])
    results = {
        "indices": y.indices[order],
        "features": y.features[order],
        "shape": torch.tensor(y.spatial_shape),
    }
    return with_gradients(random, results, features, module) if gradients else results


def spconv_layer(kind, dims, seed, package, device):
    spconv, random = import_module(f"{package.__name__}.pytorch"), np.random.RandomState(100 * seed + dims)
    shape = {1: (60,), 2: (11, 8), 3: (7, 6, 5), 4: (4, 5, 3, 4)}[dims]
    size, stride = (random.randint(1, 4, dims).tolist() for _ in range(2))
    if dims == 4:
        size[seed % 4] = size[(seed + 1) % 4] = 1
    padding = [int(random.randint(side)) for side in size]
    dilation = [int(random.randint(1, 3)) if 2 * k - 1 <= n else 1 for k, n in zip(size, shape, strict=True)]
    layer = getattr(spconv, f"{kind}{dims}d")
    if kind == "SubMConv":
        module = layer(3, 2, [side | 1 for side in size], dilation=dilation)
    elif kind == "SparseConv":
        module = layer(3, 2, size, stride, padding, dilation)
    elif kind == "SparseConvTranspose":
        module = layer(3, 2, size, [min(step, 2) for step in stride], [p // 2 for p in padding])
    elif kind == "SparseInverseConv":
        size[-1] = max(size[-1], 2)
        down = getattr(spconv, f"SparseConv{dims}d")(3, 4, size, stride, padding, indice_key="down")
        module = spconv.SparseSequential(down, layer(4, 2, size, "down"))
    else:
        module = layer(size, stride, padding)
    keeps_rows = kind in ("SubMConv", "SparseInverseConv")
    return through_spconv(
        spconv, device, random, module, shape, keeps_rows, gradients=kind != "SparseAvgPool"
    )


def spconv_unet(spconv):
    def block(convolution):
        return spconv.SparseSequential(convolution, nn.BatchNorm1d(convolution.out_channels), nn.ReLU())

    inner = spconv.SparseSequential(
        block(spconv.SparseConv3d(4, 6, 3, 2, 1, bias=False, indice_key="down")),
        block(spconv.SubMConv3d(6, 6, 3, bias=False, indice_key="coarse")),
        spconv.SubMConv3d(6, 5, 1, bias=False),
        block(spconv.SparseInverseConv3d(5, 4, 3, "down", bias=False)),
    )
    return spconv.SparseSequential(
        block(spconv.SubMConv3d(3, 4, 3, bias=False, indice_key="fine")),
        spconv.ConcatTable().add(inner).add(spconv.SparseIdentity()),
        spconv.JoinTable(),
        spconv.SubMConv3d(8, 2, 3, indice_key="fine"),
    )


def spconv_network(package, device):
    spconv = import_module(f"{package.__name__}.pytorch")
    return through_spconv(spconv, device, np.random.RandomState(1), spconv_unet(spconv), (9, 8, 7), True, 200)


def spconv_sum(package, device):
    spconv, random = import_module(f"{package.__name__}.pytorch"), np.random.RandomState(2)
    terms = [
        spconv.SparseConvTensor(
            normal(random, n, 2).to(device), cells_in(random, (4, 5), n).to(device), [4, 5], 2
        )
        for n in (20, 9, 14)
    ]
    total = spconv.functional.sparse_add(*terms)
    again = spconv.SparseConvTensor.from_dense(terms[0].dense(False))
    return {"indices": total.indices, "sum": total.features, "dense": total.dense(), "again": again.indices}


def spconv_voxels(most_voxels, package, device):
    """On the CPU, where their order is the input's. Whole centimetres put many points on borders."""
    points = (normal(np.random.RandomState(3), 300, 4) * 0.3).round(decimals=2)
    settings = [0.1, 0.2, 0.3], [-0.5, -0.6, -0.3, 0.5, 0.45, 0.6], 4, most_voxels, 3
    generator = import_module(f"{package.__name__}.pytorch.utils").PointToVoxel(*settings)
    return dict(
        zip(("points", "indices", "counts", "ids"), generator.generate_voxel_with_id(points), strict=True)
    )


SPCONV = {
    **{
        f"{kind}{dims}d-{seed}": partial(spconv_layer, kind, dims, seed)
        for kind in ("SubMConv", "SparseConv", "SparseConvTranspose", "SparseInverseConv", "SparseMaxPool")
        for dims in (1, 2, 3, 4)
        for seed in (1, 2)
    },
    "network": spconv_network,
    "sum": spconv_sum,
    "voxels": partial(spconv_voxels, 1000),
    "capped-voxels": partial(spconv_voxels, 40),
}
# spconv's CPU package has no average.
SPCONV_ON_A_GPU = {
    f"SparseAvgPool{dims}d": partial(spconv_layer, "SparseAvgPool", dims, 1) for dims in (1, 2, 3)
}


# TorchSparse


def through_torchsparse(ts, device, random, module, shape=(8, 7, 9), shift=0, rows=90, **options):
    cells = cells_in(random, shape, rows)
    cells[:, 1:] += shift
    features = normal(random, rows, 4).to(device).requires_grad_()
    x = ts.SparseTensor(
        features, (cells.roll(-1, 1) if ts.__version__ < "2" else cells).to(device), **options
    )
    y = seeded(random, module, device)(x)
    y = y[-1] if isinstance(y, list) else y
    described = torch.tensor([*y.s, *(getattr(y, "spatial_range", None) or ())])
    return with_gradients(random, {"coords": y.C, "features": y.F, "grid": described}, features, module)


def configuration(spnn, changes):
    default = spnn.functional.conv_config.get_default_conv_config()
    return type(default)({**default, **changes})


def torchsparse_layer(size, stride, returns, ts, device, config=None, padding=None, **options):
    spnn, settings = import_module(f"{ts.__name__}.nn"), {} if padding is None else {"padding": padding}
    if config:
        settings["config"] = configuration(spnn, config)
    layers = [spnn.Conv3d(4, 4, size, stride, bias=True, **settings)]
    if returns:  # TorchSparse notes the input's coordinates only in a layer of stride 1.
        layers = [spnn.Conv3d(4, 4, 1), *layers, spnn.Conv3d(4, 4, size, stride, transposed=True, **settings)]
    return through_torchsparse(ts, device, np.random.RandomState(4), nn.Sequential(*layers), **options)


def torchsparse_network(ts, device):
    spnn = import_module(f"{ts.__name__}.nn")
    down = [
        spnn.Conv3d(4, 4, 3),
        spnn.BatchNorm(4),
        spnn.ReLU(True),
        spnn.Conv3d(4, 8, 2, 2),
        spnn.GroupNorm(2, 8),
    ]
    deep = [spnn.Conv3d(8, 8, 2, 2), spnn.LeakyReLU(0.2), spnn.Conv3d(8, 4, 3), spnn.Conv3d(4, 8, 1)]
    up = [spnn.Conv3d(8, 4, 2, 2, transposed=True), spnn.Conv3d(4, 4, 2, 2, transposed=True)]
    return through_torchsparse(
        ts, device, np.random.RandomState(5), nn.Sequential(*down, *deep, *up), (12, 11, 9)
    )


def torchsparse_points(ts, device):
    functional, random = import_module(f"{ts.__name__}.nn.functional"), np.random.RandomState(6)
    offsets = import_module(f"{ts.__name__}.nn.utils").get_kernel_offsets(2, 2, device=device)
    points = torch.cat((normal(random, 80, 3) * 2, torch.from_numpy(random.randint(2, size=(80, 1)))), 1).to(
        device
    )
    cells = torch.cat(((points[:, :3] / 2).floor() * 2, points[:, 3:]), 1).int()
    hashes, corner_hashes = functional.sphash(cells), functional.sphash(cells, offsets)
    voxels = hashes.unique()[3:].contiguous()
    index, corners = functional.sphashquery(hashes, voxels), functional.sphashquery(corner_hashes, voxels)
    counts = functional.spcount(index.int(), len(voxels))
    is_old = ts.__version__ < "2"
    weights = functional.calc_ti_weights(points, corners if is_old else corners.T, 2)
    features = normal(random, 80, 3).to(device).requires_grad_()
    means = functional.spvoxelize(features, index, counts)
    back = functional.spdevoxelize(
        means, corners.T.contiguous(), (weights.T if is_old else weights).contiguous()
    )
    results = {"hashes": corner_hashes, "index": index, "counts": counts, "weights": weights, "means": means}
    return with_gradients(random, {**results, "features": back}, features, nn.Identity())


def torchsparse_loader(ts, device):
    utils = import_module(f"{ts.__name__}.utils")
    if not hasattr(utils, "sparse_quantize"):
        quantize = import_module(f"{utils.__name__}.quantize").sparse_quantize
        collate = import_module(f"{utils.__name__}.collate").sparse_collate_fn
    else:
        quantize, collate = utils.sparse_quantize, utils.sparse_collate_fn
    samples = []
    for seed in (7, 8):
        points = np.random.RandomState(seed).standard_normal((50, 3)).astype(np.float32)
        cells, firsts, inverse = quantize(points, 0.7, return_index=True, return_inverse=True)
        samples.append({"x": ts.SparseTensor(points[firsts], cells), "inverse": inverse})
    batch = collate(samples)
    return {"coords": batch["x"].C, "features": batch["x"].F, "inverse": batch["inverse"]}


def torchsparse_table(ts, device):
    cells = cells_in(np.random.RandomState(9), (5, 4, 6), 70).roll(-1, 1).to(device)
    keys, values = (torch.zeros(140, dtype=dtype, device=device) for dtype in (torch.int64, torch.int32))
    table = import_module(f"{ts.__name__}.backend").GPUHashTable(keys, values)
    table.insert_coords(cells)
    sizes = {"one": (1, 1, 1), "even": (2, 2, 2), "odd": (3, 1, 3)}
    strides = cells.new_tensor((1, 2, 1))
    return {
        name: table.lookup_coords(cells, cells.new_tensor(k), strides, np.prod(k))
        for name, k in sizes.items()
    }


def torchsparse_generative(ts, device):
    spnn = import_module(f"{ts.__name__}.nn")
    config = configuration(spnn, {"kmap_mode": "hashmap"})
    layer = spnn.Conv3d(4, 4, 3, 2, transposed=True, generative=True, config=config)
    options = {"stride": 2, "spatial_range": (2, 64, 64, 64), "rows": 12}
    results = through_torchsparse(ts, device, np.random.RandomState(10), layer, **options)
    return {**results, "grid": results["grid"][:3]}  # TorchSparse shrinks the range, as for a strided layer.


def torchsparse_backbone(name, ts, device):
    module = getattr(import_module(f"{ts.__name__}.backbones"), name)(width_multiplier=0.25).eval()
    cells = cells_in(np.random.RandomState(11), (64, 64, 64), 1000)
    features = normal(np.random.RandomState(12), len(cells), 4).to(device)
    with torch.no_grad():
        outputs = seeded(np.random.RandomState(13), module, device)(
            ts.SparseTensor(features, cells.to(device))
        )
    return {"rows": torch.tensor([len(out.F) for out in outputs]), "features": outputs[-1].F[:40]}


_KERNELS = [
    (3, 1),
    (2, 1),
    ((3, 1, 3), 1),
    ((1, 3, 2), 1),
    (2, 2),
    (3, 2),
    (3, 3),
    (4, 2),
    ((3, 1, 2), (2, 1, 2)),
]
_SHARED = {
    **{f"k{size}-s{stride}": partial(torchsparse_layer, size, stride, False) for size, stride in _KERNELS},
    **{f"back-k{size}": partial(torchsparse_layer, size, 2, True) for size in (2, 3)},
    "network": torchsparse_network,
    "points": torchsparse_points,
    "loader": torchsparse_loader,
}
_HASHMAP = {"kmap_mode": "hashmap"}
TORCHSPARSE_14 = {
    **_SHARED,
    **{f"negative-k{size}": partial(torchsparse_layer, size, 2, False, shift=-3) for size in (2, 3)},
}
TORCHSPARSE_21 = {
    **_SHARED,
    **{f"hashmap-k{k}-s{s}": partial(torchsparse_layer, k, s, False, config=_HASHMAP) for k, s in _KERNELS},
    "minkowski": partial(torchsparse_layer, 3, 2, True, config={**_HASHMAP, "downsample_mode": "minkowski"}),
    "padded": partial(torchsparse_layer, 3, 2, False, padding=1),
    "in-range": partial(torchsparse_layer, 3, 2, False, padding=1, spatial_range=(2, 9, 7, 12)),
    "table": torchsparse_table,
    "generative": torchsparse_generative,
    **{name: partial(torchsparse_backbone, name) for name in ("SparseResUNet42", "SparseResNet21D")},
}
