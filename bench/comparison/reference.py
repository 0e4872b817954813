"""What each case should give, by plain PyTorch in fp32. One process writes it for all the others."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from .cases import TESTS, Case, Setup
from .data import Scene, load_scene
from .engines.base import Engine
from .engines.plain import Reference
from .workloads import Statistics, Values, gather_statistics, needs_gradients, prepare

_SKETCH_COLUMNS = 4


def _sketch(scene: Scene, rows: Tensor) -> Tensor:
    """A few random sums of each row: small enough to keep, and every element counts."""
    return rows.detach().double() @ scene.random(6, rows.shape[1], _SKETCH_COLUMNS).double()


def _relative_error(found: Tensor, expected: Tensor) -> float:
    if found.shape != expected.shape:
        raise ValueError(f"a result has the shape {list(found.shape)}, not {list(expected.shape)}")
    return float(((found - expected).norm() / expected.norm()).nan_to_num(torch.inf, torch.inf))


@dataclass(frozen=True)
class Expected:
    sketches: list[Tensor]
    weight_gradients: list[Tensor]  # [x, y, z, in, out]
    statistics: Statistics

    def errors(self, engine: Engine, values: Values) -> tuple[float, float]:
        """The worst of the results per voxel, and of the weight gradients: relative, in norm."""
        per_voxel = [
            _relative_error(_sketch(engine.scene, found), engine.in_own_order(expected))
            for found, expected in zip(values.per_voxel, self.sketches, strict=True)
        ]
        of_weights = [
            _relative_error(found, engine.arrange(expected))
            for found, expected in zip(values.weight_gradients, self.weight_gradients, strict=True)
        ]
        return max(per_voxel), max(of_weights, default=0)


def limits(case: Case) -> tuple[float, float]:
    """On the two errors. They admit peers that accumulate in fp16.

    Rounding flips ReLUs all through a network, which moves its weight gradients far more than its scores.
    A gradient that is missing or belongs to another offset is off by 1 or more.
    """
    if case.channels:
        return (1e-4, 1e-4) if case.dtype == "f32" else (1e-2, 1e-2)
    return (1e-3, 0.1) if case.dtype == "f32" else (5e-2, 0.7)


def _canonical(case: Case) -> Case:
    test, dtype = "forward" if case.test == "fresh" else case.test, "f32" if case.dtype == "f32" else "f16"
    return replace(case, test=test, dtype=dtype)


def _path(setup: Setup, case: Case) -> Path:
    case = _canonical(case)
    return setup.folder / f"{case.scene.name}-{case.test}-{case.dtype}-{case.channels}.pt"


def _as_cube(weights: Tensor) -> Tensor:
    return weights.unflatten(0, [round(len(weights) ** (1 / 3))] * 3)


def write_references(setup: Setup) -> None:
    engine_on = functools.cache(Reference)
    for case in dict.fromkeys(_canonical(case) for case in setup.cases if not TESTS[case.test].only_from_c):
        engine = engine_on(load_scene(setup, case))
        statistics = gather_statistics(engine) if case.test == "network" else []
        with torch.set_grad_enabled(needs_gradients(case)):
            values = prepare(engine, case, torch.float32, statistics).values()
        sketches = [_sketch(engine.scene, rows) for rows in values.per_voxel]
        torch.save((sketches, list(map(_as_cube, values.weight_gradients)), statistics), _path(setup, case))


def read_reference(setup: Setup, case: Case) -> Expected:
    return Expected(*torch.load(_path(setup, case), weights_only=True))
