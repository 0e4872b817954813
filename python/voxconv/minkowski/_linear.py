"""The linear layer."""

import torch

from ._common import MinkowskiModuleBase
from ._rowwise import AnyTensor, features_of

__all__ = ["MinkowskiLinear"]


class MinkowskiLinear(MinkowskiModuleBase):
    """PyTorch's linear layer, `linear`, on each row."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(in_features, out_features, bias)

    def forward(self, input: AnyTensor) -> AnyTensor:
        linear = self.linear
        features = linear(features_of(input, self, getattr(linear, "in_features", None)))
        return input._with(features)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.linear.extra_repr()})"
