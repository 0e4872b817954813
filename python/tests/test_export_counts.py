"""A branch on a count of rows is refused, and other uses of a count do no harm."""

import builtins
import copy
import json
import math

import numpy as np
import pytest
import torch
from clouds import random_tensor, with_features
from export_models import Net, check, conv, refuse
from torch import nn

import voxconv
import voxconv.minkowski as ME


def has_row(x, row):
    try:
        x.F[row]
    except IndexError:
        return False
    return True


def branching(condition):
    return nn.Sequential(conv(), Net(lambda x, a, b: a(x) if condition(x) else b(x), conv(), conv()))


# No input of export's own would take the other side of any of these.
BRANCHES = {
    "len": lambda x: len(x) > 1_000_000,
    "equal": lambda x: len(x) == 4096,
    "window": lambda x: 50_000 < len(x) < 60_000,
    "one row": lambda x: len(x) > 1,
    "member": lambda x: len(x) in {4096, 8192},
    "shape": lambda x: x.F.shape[0] > 1e6,
    "whole shape": lambda x: x.shape == (4096, 4),
    "size": lambda x: x.size()[0] > 1e6,
    "size of an axis": lambda x: x.F.size(dim=-2) > 1e6,
    "numel": lambda x: x.F.numel() > 1e7,
    "coordinates": lambda x: x.C.shape[0] > 1e6,
    "transposed": lambda x: x.F.t().shape[1] > 1e6,
    "arithmetic": lambda x: (len(x) + 5) // 1_000_000,
    "ratio": lambda x: len(x) / 1000 > 1000,
    "minimum": lambda x: min(len(x), 1_000_000) == len(x),
    "mask": lambda x: len(x.F[x.F[:, 0] > 1e9]) > 10,
    "empty mask": lambda x: len(x.F[x.F[:, 0] > 1e9]) == 0,
    "full mask": lambda x: len(x.F[x.F[:, 0] < 1e9]) == len(x),
    "full mask's size": lambda x: x.F[x.F[:, 0] < 1e9].numel(),
    "nonzero": lambda x: len((x.F[:, 0] < 1e9).nonzero()) > 0,
    "tail": lambda x: len(x.F[1_000_000:]) > 0,
    "new tensor": lambda x: len(torch.zeros(len(x))) > 1e6,
    "manager": lambda x: x.coordinate_manager.size(x.coordinate_map_key) > 1e6,
    "rows of an item": lambda x: len(x.decomposed_features[0]) > 1e6,
    "indices of an item": lambda x: len(x.decomposition_permutations[0]) > 1e6,
    "items": lambda x: len(x.decomposed_features) > 100,
    "items by the manager": lambda x: x.coordinate_manager.number_of_unique_batch_indices() > 100,
    "pooled rows": lambda x: len(ME.MinkowskiGlobalAvgPooling()(x)) > 100,
    "two sets": lambda x: len(ME.MinkowskiSumPooling(2, 2, dimension=3)(x)) <= len(x),
    "int": lambda x: int(x.F.shape[0]) > 1e6,
    "float first": lambda x: 0.5 * len(x) > 1e6,
    "logarithm": lambda x: math.log10(len(x)) > 6,
    "NumPy": lambda x: np.prod(x.shape) > 1e7,
    "numel of a shape": lambda x: x.shape.numel() > 1e7,
    "band through int": lambda x: int(x.shape[0]) // 1000 == 37,
    "band through float": lambda x: 20_000 < float(len(x)) < 20_010,
    "int of a ratio": lambda x: int(len(x) / 1000) == 37,
    "int of an empty mask": lambda x: int(x.F[x.F[:, 0] > 1e9].shape[0]) == 0,
    "int of a full mask": lambda x: int(x.F[x.F[:, 0] < 1e9].shape[0]) == 0,
    "band of floats": lambda x: 2e4 < 1.0 * len(x) < 2.001e4,
    "band in a variable": lambda x, band=(20_000, 20_010): band[0] < np.prod(x.shape[:1]) < band[1],
    "band of logarithms": lambda x: round(math.log10(len(x))) == 5,
    "index": lambda x: [True, True, False, True][len(x) // 5000],
    "digits": lambda x: len(str(len(x))) == 5,
    "formatted digits": lambda x: len(f"{len(x):d}") > 5,
    "split": lambda x: len(x.F.split(5000)) > 1,
    "rest of a split": lambda x: torch.split(x.F.t(), 5000, dim=1)[1:],
    "split of a row": lambda x: x.F[None].split(5000, -2)[1:],
    "chunks": lambda x: len(x.F.chunk(5000)) == 5000,
    "unbind": lambda x: len(x.F.unbind()) > 5000,
    "list": lambda x: len(list(x.F)) > 5000,
    "missing row": lambda x: has_row(x, 5000),
    "present row": lambda x: has_row(x, 1),
    "stride": lambda x: x.F.t().contiguous().stride(0) > 5000,
    "strides": lambda x: x.F[None].stride()[0] > 50_000,
    "every so many rows": lambda x: x.F[::5000].t().shape[1] > 1,
    "multiple": lambda x: x.F.numel() == len(x) * len(x),
    "multiples of a mask": lambda x: (n := len(x.F[x.F[:, 0] > 1e9])) * 2 == n,
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_on_a_count_is_refused(device, tmp_path, name):
    model = branching(BRANCHES[name]).to(device)
    refuse(model, random_tensor(device, 4), tmp_path, r"module '1.*count of rows")


def repeated(x, layer, times):
    for _ in range(times):
        x = layer(x)
    return x


STEERED = {
    "loop": lambda x, a, b: repeated(a(x), b, len(x) // 5000),
    "loop for huge inputs": lambda x, a, b: repeated(a(x), b, len(x) // 50_000_000),
    "loop over items": lambda x, a, b: repeated(a(x), b, len(x.decomposed_features) // 8),
    "loop after one on the side": lambda x, a, b: (
        [x.features_at(i) for i in range(len(x.decomposed_features))] and repeated(a(x), b, len(x) // 5000)
    ),
    "loop over rows": lambda x, a, b: b(x) if [x.F[i] for i in range(len(x))][5000:] else a(x),
    "choice": lambda x, *layers: layers[len(x) // 5000](x),
    "choice by items": lambda x, *layers: layers[len(x.decomposed_features) // 8](x),
}


@pytest.mark.parametrize("name", STEERED)
def test_a_count_that_picks_or_repeats_layers_is_refused(tmp_path, name):
    refuse(Net(STEERED[name], conv(), conv()), random_tensor("cpu", 4), tmp_path, "count of rows")


def test_the_line_of_the_branch_is_named(tmp_path):
    line = BRANCHES["len"].__code__.co_firstlineno
    refuse(
        branching(BRANCHES["len"]), random_tensor("cpu", 4), tmp_path, rf"at test_export_counts.py:{line}\)"
    )


def test_a_tensor_made_from_a_count_is_no_constant(tmp_path):
    model = Net(lambda x: x * torch.tensor(len(x)).gt(1e6).add(1))
    refuse(model, random_tensor("cpu", 4), tmp_path, r"count of rows.* tensor\(\)")


def test_a_model_that_needs_the_examples_count_is_refused(tmp_path):
    x = random_tensor("cpu", 4)
    rows = len(x)
    refuse(Net(lambda x: x.F.view(rows, 4)), x, tmp_path, "fails on a test input")


HARMLESS = {
    "no rows": lambda x: len(x) == 0,
    "some rows": lambda x: x.F.shape[0] > 0 and len(x.C) >= 1 and x.F.numel() != 0 and len(x.F.tanh()) > 0,
    "truth": lambda x: not len(x) or not x,
    "int": lambda x: int(x.F.size(0)) == 0,
    "conversions": lambda x: str([int(x.shape[0]), float(len(x))]).isalpha(),
    "channels": lambda x: x.F.shape[1] == x.F.size(-1) == x.C.shape[1] == x.F[:, :4].shape[1] == 4,
    "axes": lambda x: len(x.shape) == x.F.dim() == 2,
    "same rows": lambda x: len(x) == len(x.C) == len(x.F[:, 0]) and x.shape == (x * 2).shape == (len(x), 4),
    "mean on the side": lambda x: (x.F.sum() / max(len(x), 1)).ndim,
    "loop over items": lambda x: [x.features_at(i) for i in range(len(x.decomposed_features))] == [],
    "elements": lambda x: x.F.numel() == len(x) * 4 == x.shape[1] * x.shape[0],
    "columns": lambda x: len(x.C.unbind(1)) == len(x.F.split(1, dim=-1)) == len(x.F.chunk(4, 1)),
    "stride": lambda x: x.F.stride() == (4, 1) and x.F.stride(-1) == 1,
    "needs rows on the side": lambda x: x.F.topk(5, dim=0).values.ndim,
    "text": lambda x: f"{len(x):6d} {x.shape} {len(x) / 2:.1f}".isalpha(),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_use_of_a_count_is_exported(device, tmp_path, name):
    check(branching(HARMLESS[name]), device, tmp_path)


def test_a_reshape_that_changes_nothing_is_exported(device, tmp_path):
    check(
        Net(lambda x, a: with_features(x, a(x).F.view(len(x), -1).reshape(-1, 4).flatten(1)), conv()),
        device,
        tmp_path,
    )


def test_counts_that_the_model_keeps_are_plain_numbers_afterwards(tmp_path):
    seen = []
    model = Net(lambda x: seen.append(len(x)) or x)
    x, length = random_tensor("cpu", 4), len
    voxconv.export(model, x, tmp_path / "model", voxel_size=1)
    assert builtins.len is length
    assert seen[0] > 10
    assert json.dumps([seen[0], seen[0] + 1]) == f"[{len(x)}, {len(x) + 1}]"
    assert {type(count) for count in copy.deepcopy(seen)} == {int}
