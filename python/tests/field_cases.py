"""Seeded cases that run alike on nerfacc, tiny-cuda-nn and the two encoders, and on our packages for them.

A case takes the package and a device, and gives tensors by name. tests/reference/record_cases.py stores a
peer's, and test_field_cases.py compares ours with those.
"""

from functools import partial

import numpy as np
import torch


def uniform(seed, device, *shape, low=0.0, high=1.0):
    return torch.from_numpy(np.random.default_rng(seed).uniform(low, high, shape)).float().to(device)


def summary(vector):
    """A large gradient as 64 sums with random signs, which one entry out of place would change."""
    signs = uniform(9, vector.device, vector.numel(), low=-1).sign()
    terms = vector.flatten().double() * signs
    return torch.nn.functional.pad(terms, (0, -len(terms) % 64)).view(-1, 64).sum(0).float()


def through(module, parameter, x, second, by_x=True):
    out = module(x.requires_grad_())
    grad_out = uniform(3, x.device, *out.shape, low=-1).half().to(out.dtype).requires_grad_(second)
    grad_x, grad_parameter = torch.autograd.grad(
        out, (x, parameter), grad_out, create_graph=second, allow_unused=True
    )
    found = {"out": out, "grad_x": grad_x}
    if parameter.numel():
        found["grad_parameters"] = summary(grad_parameter)
    if second:
        sources = (parameter, grad_out, x)[: 2 + by_x]
        again = torch.autograd.grad(grad_x, sources, uniform(4, x.device, *x.shape, low=-1))
        found |= dict(
            zip(
                ("second_parameters", "second_grad_out", "second_x"),
                (summary(again[0]), *again[1:]),
                strict=False,
            )
        )
    return found


def tcnn_field(inputs, encoding, network, tcnn, device, second=False, dtype=torch.float32):
    if network is None:
        module = tcnn.Encoding(inputs, encoding, seed=5, dtype=dtype)
    elif encoding is None:
        module = tcnn.Network(inputs, 5, network, seed=5)
    else:
        module = tcnn.NetworkWithInputEncoding(inputs, 5, encoding, network, seed=5)
    params = module.to(device).params
    found = (
        {"initial": summary(params.detach()), "initial_end": params.detach()[-64:].clone()}
        if len(params)
        else {}
    )
    params.data = params.data.where(params.data.abs() > 1e-4, params.data * 1e4)
    return found | through(module, params, uniform(1, device, 48, inputs), second)


def grid(**changes):
    return {
        "otype": "HashGrid",
        "n_levels": 6,
        "base_resolution": 4,
        "per_level_scale": 1.7,
        "log2_hashmap_size": 10,
        **changes,
    }


def mlp(width, hidden, activation="ReLU", output="None", kind="FullyFusedMLP"):
    return {
        "otype": kind,
        "n_neurons": width,
        "n_hidden_layers": hidden,
        "activation": activation,
        "output_activation": output,
    }


def composite(*parts, **more):
    return {"otype": "Composite", "nested": list(parts), **more}


HARMONICS = {"otype": "SphericalHarmonics", "degree": 3, "n_dims_to_encode": 3}
PLANES = [grid(n_dims_to_encode=2, dims_to_encode_begin=first, n_levels=3) for first in (0, 1)]
ENCODINGS = {
    "nearest": (3, grid(interpolation="Nearest")),
    "dense": (2, {"otype": "DenseGrid", "n_levels": 3, "n_features_per_level": 1}),
    "tiled": (3, grid(type="Tiled", n_features_per_level=8, n_levels=3)),
    "tiled_and_fine": (3, grid(type="Tiled", base_resolution=8, per_level_scale=16, n_levels=3)),
    "four_axes": (4, grid(n_features_per_level=4, n_levels=4)),
    "defaults": (3, {"otype": "HashGrid", "log2_hashmap_size": 12}),
    "harmonics": (3, {**HARMONICS, "degree": 8}),
    "frequency": (2, {"otype": "Frequency", "n_frequencies": 5}),
    "triangle": (2, {"otype": "TriangleWave"}),
    "one_blob": (2, {"otype": "OneBlob", "n_bins": 8}),
    "identity": (3, {"otype": "Identity", "scale": 2, "offset": -1}),
    "composite": (
        8,
        composite(
            HARMONICS, grid(n_dims_to_encode=3, n_features_per_level=4), {"otype": "OneBlob", "n_bins": 4}
        ),
    ),
    "sum": (3, composite(*PLANES, reduction="Sum")),
    "product": (3, composite(*PLANES, reduction="Product")),
    "nrc": (9, {"otype": "NRC"}),
}
ACTIVATIONS = ("LeakyReLU", "Exponential", "Sigmoid", "Tanh", "Softplus", "Squareplus")
NETWORKS = {
    **{f"width_{width}": (7, None, mlp(width, 2)) for width in (16, 32, 64, 128)},
    **{name: (7, None, mlp(32, 1, name, "Sigmoid")) for name in ACTIVATIONS},
    **{name: (20, None, mlp(48, 2, name, kind="CutlassMLP")) for name in ("SiLU", "Sine")},
    "linear": (20, None, mlp(64, 0, kind="CutlassMLP")),
    "after_grid": (3, grid(), mlp(64, 2, "Tanh")),
    "after_harmonics": (3, HARMONICS, mlp(16, 1, "Tanh")),
    "after_composite": (18, composite({**HARMONICS, "degree": 4}, {"otype": "Identity"}), mlp(64, 2, "Tanh")),
}
TINYCUDANN = {
    **{
        name: partial(tcnn_field, 3, grid(interpolation=name), None, second=True)
        for name in ("Linear", "Smoothstep")
    },
    **{name: partial(tcnn_field, *case, None) for name, case in ENCODINGS.items()},
    "fp16/grid": partial(tcnn_field, 3, grid(), None, dtype=torch.float16),
    **{f"fp16/{name}": partial(tcnn_field, *case) for name, case in NETWORKS.items()},
}


def encoder(kind, package, device, **options):
    sizes = {"num_levels": 5, "base_resolution": 4, "log2_hashmap_size": 10, "desired_resolution": 50}
    module = getattr(package, kind)(**{**sizes, **options}).to(device)
    table = module.embeddings
    table.data = uniform(0, device, *table.shape, low=-1)
    x = uniform(1, device, 48, module.input_dim, low=-1.6, high=1.6)
    found = {
        "offsets": module.offsets,
        **through(lambda x: module(x, 1.5), table, x, kind == "HashEncoder", by_x=False),
    }
    if kind == "GridEncoder":
        table.grad = torch.zeros_like(table)
        module.grad_total_variation(0.5, x.detach(), 1.5)
        found["variation"] = summary(table.grad)
    return found


FINE = {"desired_resolution": None, "base_resolution": 16, "num_levels": 14, "log2_hashmap_size": 17}
GRIDENCODER = {
    "plain": partial(encoder, "GridEncoder"),
    "aligned": partial(encoder, "GridEncoder", align_corners=True, interpolation="smoothstep", level_dim=4),
    "tiled": partial(encoder, "GridEncoder", gridtype="tiled", level_dim=1),
    "five_axes": partial(encoder, "GridEncoder", input_dim=5),
    "overflowing": partial(encoder, "GridEncoder", **FINE, align_corners=True),
}
HASHENCODER = {
    "plain": partial(encoder, "HashEncoder"),
    "two_axes": partial(encoder, "HashEncoder", input_dim=2, level_dim=4),
    "overflowing": partial(encoder, "HashEncoder", **FINE),
}


def scene(nerfacc, device, levels):
    estimator = nerfacc.OccGridEstimator([-1.0, -1, -1, 1, 1.5, 1], [8, 5, 6], levels).to(device)
    estimator.binaries = uniform(0, device, *estimator.binaries.shape) < 0.4
    estimator.occs.fill_(0.05)
    origins = uniform(1, "cpu", 24, 3, low=-3, high=3)
    directions = torch.nn.functional.normalize(uniform(2, "cpu", 24, 3, low=-1) - origins)
    return estimator, origins.to(device), directions.to(device)


def sampling(levels, nerfacc, device, **options):
    estimator, *rays = scene(nerfacc, device, levels)
    limits = {"t_min": uniform(3, device, 24), "t_max": uniform(4, device, 24, low=3, high=9)}
    found = estimator.sampling(*rays, **{"render_step_size": 0.07, "near_plane": 0.3, **limits, **options})
    return dict(zip(("rays", "starts", "ends"), found, strict=True))


def traversal(nerfacc, device):
    estimator, *rays = scene(nerfacc, device, 2)
    edges, samples, stops = nerfacc.traverse_grids(
        *rays, estimator.binaries, estimator.aabbs, step_size=0.1, traverse_steps_limit=9, over_allocate=True
    )
    boxes = nerfacc.ray_aabb_intersect(*rays, estimator.aabbs / 2, 0.5, 4, -1)
    return {
        "starts": edges.vals[edges.is_left],
        "ends": edges.vals[edges.is_right],
        "middles": samples.vals[samples.is_valid],
        "counts": samples.packed_info[:, 1],
        "stops": stops,
        **dict(zip(("enter", "leave", "hits"), boxes, strict=True)),
    }


def with_gradients(results, sources):
    total = sum((value * uniform(7, value.device, *value.shape)).sum() for value in results.values())
    return results | {f"grad_{i}": grad for i, grad in enumerate(torch.autograd.grad(total, sources))}


def packed(device):
    rays = (uniform(0, device, 200).square() * 12).long().sort().values
    return rays, uniform(1, device, 200, low=0.01, high=0.05).cumsum(0)


def rendering(kind, nerfacc, device):
    rays, starts = packed(device)
    given = [
        t.requires_grad_()
        for t in (starts, starts + 0.04, uniform(2, device, 200, 3), uniform(3, device, 200, high=0.3))
    ]
    *pixels, extras = nerfacc.rendering(
        *given[:2], rays, 14, **{kind: lambda *_: given[2:]}, render_bkgd=uniform(4, device, 3)
    )
    results = dict(zip(("colors", "opacity", "depth"), pixels, strict=True))
    return with_gradients(results | {key: extras[key] for key in ("weights", "trans", "alphas")}, given)


def scans(nerfacc, device):
    info, values = (
        nerfacc.pack_info(packed(device)[0], 14),
        uniform(2, device, 200, low=0.8, high=1.2).requires_grad_(),
    )
    names = ("inclusive_sum", "exclusive_sum", "inclusive_prod", "exclusive_prod")
    return {
        "info": info,
        **with_gradients({name: getattr(nerfacc, name)(values, info) for name in names}, [values]),
    }


def search(nerfacc, device):
    keys, values = uniform(0, device, 5, 6).sort().values, uniform(1, device, 5, 9, low=-0.2, high=1.2)
    found = nerfacc.searchsorted(nerfacc.RayIntervals(keys), nerfacc.RayIntervals(values))
    return dict(zip(("left", "right"), found, strict=True))


def proposals(nerfacc, device):
    peaks = uniform(0, device, 2, 6, 1, low=1, high=3).requires_grad_()
    estimator = nerfacc.PropNetEstimator().to(device)
    networks = [lambda a, b, peak=peak: 2 / (1 + (a + b - 2 * peak).square()) for peak in peaks]
    starts, ends = estimator.sampling(networks, [24, 12], 8, 6, 0.5, 6.0, requires_grad=True)
    loss = estimator.compute_loss(nerfacc.render_transmittance_from_density(starts, ends, starts)[0], 10)
    return {"starts": starts, "ends": ends, "loss": loss, "grad": torch.autograd.grad(loss, peaks)[0]}


NERFACC = {
    "one_level": partial(sampling, 1),
    "three_levels": partial(sampling, 3),
    "cone": partial(sampling, 3, cone_angle=0.04),
    "by_cell": partial(sampling, 2, render_step_size=0.0),
    "visible": partial(
        sampling,
        2,
        sigma_fn=lambda a, b, rays: 9 * (a + rays).sin().square(),
        alpha_thre=0.1,
        early_stop_eps=0.01,
    ),
    "traversal": traversal,
    "densities": partial(rendering, "rgb_sigma_fn"),
    "alphas": partial(rendering, "rgb_alpha_fn"),
    "scans": scans,
    "search": search,
    "proposals": proposals,
}
BY_PEER = {
    "nerfacc": NERFACC,
    "tinycudann": TINYCUDANN,
    "gridencoder": GRIDENCODER,
    "hashencoder": HASHENCODER,
}
