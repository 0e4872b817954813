"""The base of networks."""

from abc import ABC, abstractmethod
from typing import Any

import torch

__all__ = ["MinkowskiNetwork"]


class MinkowskiNetwork(torch.nn.Module, ABC):
    """A module that knows `D`, its number of spatial axes."""

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D

    @abstractmethod
    def forward(self, x: Any) -> Any: ...
