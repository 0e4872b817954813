"""Each test as a call to time, and the results that show whether it computes the right thing."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .cases import Case
from .engines.base import Engine, Window
from .network import CLASSES, IN_CHANNELS, MinkUNet34C

_LOSS_SCALE = 1024
Statistics = list[dict[str, Tensor]]  # of a network's batch norms


@dataclass(frozen=True)
class Values:
    per_voxel: list[Tensor]
    weight_gradients: list[Tensor]


@dataclass(frozen=True)
class Workload:
    run: Callable[[], object]
    values: Callable[[], Values]  # before any run()


def _layer(engine: Engine, case: Case, dtype: torch.dtype) -> Workload:
    scene, channels = engine.scene, case.channels
    features = scene.features(1, channels).to(dtype)
    weights = scene.random(2, 3, 3, 3, channels, channels, scale=(4 * channels) ** -0.5)
    layer = engine.convolution(weights.to(dtype), Window(3))
    if case.test == "backward":
        return _gradients(engine, layer, features)
    engine.tune(layer.eval().requires_grad_(False), features)
    cached = None if case.test == "fresh" else engine.with_map(engine.tensor(features), layer)

    def run() -> Tensor:
        return engine.features(layer(engine.tensor(features) if cached is None else cached))

    return Workload(run, lambda: Values([run()], []))


def _gradients(engine: Engine, layer: nn.Module, features: Tensor) -> Workload:
    leaves = features.clone().requires_grad_(), *layer.parameters()
    x = engine.with_map(engine.with_features(engine.tensor(features), leaves[0]), layer)
    incoming = engine.scene.features(3, features.shape[1]).to(features.dtype)

    def run() -> Values:
        out = engine.features(layer(x))
        of_input, of_weights = torch.autograd.grad(out, leaves, incoming)
        return Values([out, of_input], [of_weights])

    return Workload(run, run)


def _network_input(engine: Engine, dtype: torch.dtype) -> Tensor:
    return engine.scene.features(4, IN_CHANNELS).to(dtype)


@torch.no_grad()
def gather_statistics(engine: Engine) -> Statistics:
    """The scene's own, which keep a seeded network's activations within the range of fp16."""
    network = MinkUNet34C(engine)
    for norm in network.norms():
        norm.momentum = 1.0
    network(engine.tensor(_network_input(engine, torch.float32)))
    return [norm.state_dict() for norm in network.norms()]


def _inference(engine: Engine, dtype: torch.dtype, statistics: Statistics) -> Workload:
    network, features = MinkUNet34C(engine), _network_input(engine, dtype)
    for norm, state in zip(network.norms(), statistics, strict=True):
        norm.load_state_dict(state)
    model = engine.wrapped(network.to(dtype).eval())
    engine.tune(model, features)

    def run() -> Tensor:
        return model(engine.tensor(features))

    return Workload(run, lambda: Values([run()], []))


def _training(engine: Engine, dtype: torch.dtype) -> Workload:
    """The parameters are fp32. The input has the narrow type, since TorchSparse++ goes by that."""
    network, features = MinkUNet34C(engine), _network_input(engine, dtype)
    model = engine.wrapped(network)
    labels = engine.scene.features(5, CLASSES).argmax(1)
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-3 / _LOSS_SCALE, momentum=0.9)

    def values() -> Values:
        optimizer.zero_grad()
        with torch.autocast(features.device.type, dtype) if dtype == torch.float16 else nullcontext():
            scores = model(engine.tensor(features))
            loss = nn.functional.cross_entropy(scores, labels)
        (loss * _LOSS_SCALE).backward()
        gradients = [p.grad for layer in network.first_with_window.values() for p in layer.parameters()]
        return Values([scores], [gradient for gradient in gradients if gradient is not None])

    def run() -> None:
        values()
        optimizer.step()
        optimizer.zero_grad()

    return Workload(run, values)


def needs_gradients(case: Case) -> bool:
    return case.test in ("backward", "training")


def prepare(engine: Engine, case: Case, dtype: torch.dtype, statistics: Statistics) -> Workload:
    """Gradients must be enabled, here and in the workload's calls, if and only if needs_gradients(case)."""
    if case.test == "network":
        return _inference(engine, dtype, statistics)
    return _training(engine, dtype) if case.test == "training" else _layer(engine, case, dtype)
