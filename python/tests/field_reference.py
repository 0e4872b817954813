"""tiny-cuda-nn's encodings and MLP in plain PyTorch, which differentiates them to any order."""

import itertools
import math

import numpy as np
import torch
from torch.nn import functional

PRIMES = (1, 2654435761, 805459861, 3674653429, 2097192037)
ACTIVATIONS = {
    "None": lambda x: x,
    "ReLU": torch.relu,
    "LeakyReLU": functional.leaky_relu,
    "SiLU": functional.silu,
    "Exponential": torch.exp,
    "Sine": torch.sin,
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Softplus": lambda x: functional.softplus(x, beta=10, threshold=500),
    "Squareplus": lambda x: (10 * x + (100 * x * x + 4).sqrt()) / 20,
}


class Parameters:
    """Hands out a vector piece by piece."""

    def __init__(self, vector):
        self.rest = vector

    def take(self, rows, columns):
        piece, self.rest = self.rest[: rows * columns], self.rest[rows * columns :]
        return piece.view(rows, columns)


def grid(config, x, parameters):
    """The growth must be a power of two, so that no rounding decides a level's size."""
    dims, base, kind = x.shape[1], config["base_resolution"], config.get("type", "Hash")
    levels = []
    for level in range(config["n_levels"]):
        side = base * config["per_level_scale"] ** level
        cap = {"Hash": 2 ** config.get("log2_hashmap_size", 19), "Tiled": base**dims, "Dense": math.inf}[kind]
        rows = min(-(-(side**dims) // 8) * 8, cap)
        table = parameters.take(rows, config.get("n_features_per_level", 2))
        position = x * (side - 1) + 0.5
        cell = position.floor().long()
        f = position - cell
        f = {"Linear": f, "Smoothstep": f * f * (3 - 2 * f), "Nearest": 0 * f}[
            config.get("interpolation", "Linear")
        ]
        total = 0
        for corner in itertools.product((0, 1), repeat=dims):
            index, weight = 0, 1
            for axis, up in enumerate(corner):
                at = cell[:, axis] + up
                index = (
                    index ^ at * PRIMES[axis]
                    if kind == "Hash" and side**dims > rows
                    else index + at * side**axis
                )
                weight = weight * (f[:, axis] if up else 1 - f[:, axis])
            total = total + weight[:, None] * table[index % 2**32 % rows]
        levels.append(total)
    return torch.cat(levels, 1)


def harmonics(degree, x):
    x, y, z = (2 * x - 1).unbind(1)
    columns = []
    for band in range(degree):
        for m in range(-band, band + 1):
            k = abs(m)
            coefficients = (
                np.polynomial.Legendre.basis(band).deriv(k).convert(kind=np.polynomial.Polynomial).coef
            )
            polar = sum(float(c) * z**power for power, c in enumerate(coefficients))
            around = sum(
                math.comb(k, j) * (-1) ** (j // 2) * x ** (k - j) * y**j for j in range(m < 0, k + 1, 2)
            )
            square = (2 * band + 1) / (4 * math.pi) * math.factorial(band - k) / math.factorial(band + k)
            columns.append((-1) ** k * math.sqrt(square * (2 if m else 1)) * polar * around)
    return torch.stack(columns, 1)


def one_blob(bins, x):
    borders = torch.arange(bins + 1).to(x) / bins - x[..., None]
    u = torch.stack([(borders + wrap) * bins for wrap in (-1, 0, 1)]).clamp(-1, 1)
    return (15 / 16 * (u - 2 / 3 * u**3 + u**5 / 5)).sum(0).diff().flatten(1)


def unpadded(config, x, parameters):
    kind, k = config["otype"], torch.arange(config.get("n_frequencies", 12)).to(x)
    if kind == "Grid":
        return grid(config, x, parameters)
    if kind == "SphericalHarmonics":
        return harmonics(config["degree"], x)
    if kind == "OneBlob":
        return one_blob(config["n_bins"], x)
    if kind == "Frequency":
        angles = x[..., None] * 2**k * math.pi
        return torch.stack((angles.sin(), angles.cos()), -1).flatten(1)
    if kind == "TriangleWave":
        return (4 * ((x[..., None] * 2 ** (k - 1) + k / 4) % 1 - 0.5).abs() - 1).flatten(1)
    return x * config.get("scale", 1) + config.get("offset", 0)


def encode(config, x, parameters, multiple=1, before=0):
    """Pads so that `before` plus the width is a multiple."""
    if config["otype"] != "Composite":
        y = unpadded(config, x, parameters)
        padding = -(before + y.shape[1]) % multiple
        sides = (padding, 0) if config["otype"] == "SphericalHarmonics" else (0, padding)
        return functional.pad(y, sides, value=config["otype"] != "Grid")
    parts, first, reduction = [], 0, config.get("reduction")
    for part, following in itertools.zip_longest(config["nested"], config["nested"][1:]):
        first = part.get("dims_to_encode_begin", first)
        own = x[:, first:][:, : part.get("n_dims_to_encode")]
        if reduction:
            parts.append(encode(part, own, parameters, multiple, before))
        else:
            aligned = following.get("n_features_per_level", 1) if following else multiple
            parts.append(encode(part, own, parameters, aligned, sum(p.shape[1] for p in parts)))
        first += own.shape[1]
    return {"Sum": sum, "Product": math.prod, None: lambda parts: torch.cat(parts, 1)}[reduction](parts)


def field(encoding, network, outputs, x, vector, between=lambda values: values, sums=None):
    """`between` rounds what goes into each matrix. The list `sums` gets what each activation is given."""
    if network is None:
        return encode(encoding, x, Parameters(vector))
    encoding, sums = encoding or {"otype": "Identity"}, [] if sums is None else sums
    inputs = encode(encoding, x[:0], Parameters(vector), 16).shape[1]
    block = network.get("n_matrices_per_block")
    hidden = 1 + block * network["n_blocks"] if block else network["n_hidden_layers"]
    sizes = [inputs, *[network["n_neurons"]] * hidden, -(-outputs // 16) * 16]
    parameters = Parameters(vector)
    first, *matrices = [parameters.take(after, before) for before, after in itertools.pairwise(sizes)]
    fire = ACTIVATIONS[network.get("activation", "ReLU")]
    stream = h = between(encode(encoding, x, parameters, 16)) @ first.T
    assert not len(parameters.rest)
    for index, matrix in enumerate(matrices, 1):
        sums.append(h)
        h = between(h if block and index == len(matrices) else fire(h)) @ matrix.T
        if block and index % block == 0 and index < len(matrices):
            stream = h = stream + h
    sums.append(h[:, :outputs])
    return ACTIVATIONS[network.get("output_activation", "None")](h[:, :outputs])
