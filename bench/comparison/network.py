"""MinkUNet34C from any engine's layers, with seeded weights."""

import itertools
from collections.abc import Callable

from torch import Tensor, nn

from .engines.base import Engine, Sparse, Window

IN_CHANNELS, CLASSES, LEVELS = 4, 20, 5
# By level: the channels of the way down and of the way up, and the blocks of the way down.
_DOWN, _UP, _DEPTHS = (32, 32, 64, 128, 256), (96, 96, 128, 256, 256), (0, 2, 3, 4, 6)


class Unit(nn.Module):
    """A convolution, batch norm, the residual if one is given, and perhaps ReLU."""

    def __init__(self, convolution: nn.Module, finish: nn.Module) -> None:
        super().__init__()
        self.convolution, self.finish = convolution, finish

    def forward(self, x: Sparse, residual: Sparse = None) -> Sparse:
        return self.finish(self.convolution(x), residual)


class Block(nn.Module):
    def __init__(
        self, unit: Callable[[int, int, Window], Unit], inputs: int, outputs: int, level: int
    ) -> None:
        super().__init__()
        self.first = unit(inputs, outputs, Window(3, level, level))
        self.second = unit(outputs, outputs, Window(3, level, level))
        self.shortcut = None if inputs == outputs else unit(inputs, outputs, Window(1, level, level))

    def forward(self, x: Sparse) -> Sparse:
        return self.second(self.first(x), x if self.shortcut is None else self.shortcut(x))


class MinkUNet34C(nn.Module):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.first_with_window: dict[Window, nn.Module] = {}  # of the layers that have a map
        self._seeds = itertools.count(100)
        down, up = range(1, LEVELS), range(LEVELS - 2, -1, -1)
        self.stem = self._unit(IN_CHANNELS, _DOWN[0], Window(5))
        self.downs = nn.ModuleList(self._unit(_DOWN[n - 1], _DOWN[n - 1], Window(2, n - 1, n)) for n in down)
        self.encoders = nn.ModuleList(self._stage(_DOWN[n - 1], _DOWN[n], _DEPTHS[n], n) for n in down)
        self.ups = nn.ModuleList(self._unit(_UP[n + 1], _UP[n], Window(2, n + 1, n)) for n in up)
        self.decoders = nn.ModuleList(self._stage(_UP[n] + _DOWN[n], _UP[n], 2, n) for n in up)
        self.head = self._convolution(_UP[0], CLASSES, Window(1))
        self.to(engine.scene.coordinates.device)

    def _convolution(self, inputs: int, outputs: int, window: Window) -> nn.Module:
        shape = *[window.size] * 3, inputs, outputs
        weights = self.engine.scene.random(next(self._seeds), *shape, scale=(inputs * window.size) ** -0.5)
        if window.size == 1:
            return self.engine.pointwise(weights)
        layer = self.engine.convolution(weights, window)
        self.first_with_window.setdefault(window, layer)
        return layer

    def _unit(self, inputs: int, outputs: int, window: Window) -> Unit:
        return Unit(self._convolution(inputs, outputs, window), self.engine.finish(outputs, window.size > 1))

    def _stage(self, inputs: int, outputs: int, blocks: int, level: int) -> nn.Sequential:
        return nn.Sequential(
            *(Block(self._unit, outputs if i else inputs, outputs, level) for i in range(blocks))
        )

    def norms(self) -> list[nn.BatchNorm1d]:
        return [module for module in self.modules() if isinstance(module, nn.BatchNorm1d)]

    def forward(self, x: Sparse) -> Tensor:
        x = self.stem(x)
        skips = []
        for down, encoder in zip(self.downs, self.encoders, strict=True):
            skips.append(x)
            x = encoder(down(x))
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            x = decoder(self.engine.concatenate(up(x), skips.pop()))
        return self.engine.features(self.head(x))
