"""The grid encoders of torch-ngp and ObjectSDF++, whose checkpoints load as they are. See docs/fields.md."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._core.compiling import run_uncompiled
from ._core.ops.fields import Field, as_json, evaluate_field
from ._core.precision import autocast_dtype

__all__ = ["GridEncoder", "HashEncoder"]


class _Encoder(torch.nn.Module):
    offsets: Tensor

    def __init__(
        self,
        input_dim: int,
        num_levels: int,
        level_dim: int,
        per_level_scale: float,
        base_resolution: int,
        log2_hashmap_size: int,
        desired_resolution: float | None,
        **config: Any,
    ) -> None:
        super().__init__()
        if desired_resolution is not None and num_levels > 1:
            # NumPy's last bit can decide the size of a table.
            per_level_scale = float(np.exp2(np.log2(desired_resolution / base_resolution) / (num_levels - 1)))
        self.input_dim, self.num_levels, self.level_dim = input_dim, num_levels, level_dim
        self.per_level_scale, self.base_resolution = per_level_scale, base_resolution
        self.log2_hashmap_size, self.max_params = log2_hashmap_size, 2**log2_hashmap_size
        self.output_dim = num_levels * level_dim
        config.update(
            otype="Grid",
            n_features_per_level=level_dim,
            per_level_scale=per_level_scale,
            base_resolution=base_resolution,
            log2_hashmap_size=log2_hashmap_size,
        )

        def grid(levels: int, dtype: torch.dtype) -> Field:
            return Field(input_dim, 0, as_json({**config, "n_levels": levels}), None, dtype)

        self._fields = {
            dtype: grid(num_levels, dtype)
            for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16)
        }
        ends = [grid(level + 1, torch.float32).parameters // level_dim for level in range(num_levels)]
        self.register_buffer("offsets", torch.tensor([0, *ends], dtype=torch.int32))
        self.n_params = ends[-1] * level_dim
        self.embeddings = torch.nn.Parameter(torch.empty(ends[-1], level_dim))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.uniform_(self.embeddings, -1e-4, 1e-4)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *more: Any) -> None:
        offsets = state_dict.get(f"{prefix}offsets", self.offsets)
        if offsets.tolist() != self.offsets.tolist():
            raise ValueError(
                f"{prefix}offsets is {offsets.tolist()} in the checkpoint, but {self.offsets.tolist()} "
                "in this encoder; make it with the settings that it was trained with"
            )
        super()._load_from_state_dict(state_dict, prefix, *more)

    def _in_unit_cube(self, inputs: Tensor, bound: float | Tensor) -> Tensor:
        if inputs.shape[-1:] != (self.input_dim,):
            raise ValueError(f"the inputs must be [..., {self.input_dim}], not {list(inputs.shape)}")
        shifted = (inputs + bound).reshape(-1, self.input_dim)
        # PyTorch on a GPU divides by a number in this way, and at fine levels the last bit shows.
        return shifted / (2 * bound) if isinstance(bound, Tensor) else shifted * (1 / (2 * bound))

    def _encode(self, inputs: Tensor, bound: float | Tensor, halves: bool) -> Tensor:
        table = self.embeddings
        dtype = torch.float16 if halves and table.is_cuda and autocast_dtype(table) else table.dtype
        features = evaluate_field(self._fields[dtype], self._in_unit_cube(inputs, bound), table.reshape(-1))
        return features.view(*inputs.shape[:-1], self.output_dim)

    def extra_repr(self) -> str:
        names = ("input_dim", "num_levels", "level_dim", "base_resolution", "per_level_scale", "n_params")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class GridEncoder(_Encoder):
    """torch-ngp's encoder. Under autocast on a GPU it gives fp16 if `level_dim` is even."""

    def __init__(
        self,
        input_dim: int = 3,
        num_levels: int = 16,
        level_dim: int = 2,
        per_level_scale: float = 2,
        base_resolution: int = 16,
        log2_hashmap_size: int = 19,
        desired_resolution: float | None = None,
        gridtype: str = "hash",
        align_corners: bool = False,
        interpolation: str = "linear",
    ) -> None:
        if gridtype not in ("hash", "tiled"):
            raise ValueError(f"gridtype must be 'hash' or 'tiled', not {gridtype!r}")
        sizes = input_dim, num_levels, level_dim, per_level_scale, base_resolution, log2_hashmap_size
        super().__init__(
            *sizes,
            desired_resolution,
            layout="torch-ngp",
            type=gridtype,
            align_corners=bool(align_corners),
            interpolation=interpolation,
        )
        self.gridtype, self.align_corners, self.interpolation = gridtype, align_corners, interpolation

    def forward(self, inputs: Tensor, bound: float | Tensor = 1) -> Tensor:
        """[..., input_dim] to [..., output_dim]. A point outside [-bound, bound] gives 0."""
        return self._encode(inputs, bound, self.level_dim % 2 == 0)

    @torch.no_grad()
    def grad_total_variation(
        self, weight: float = 1e-7, inputs: Tensor | None = None, bound: float = 1, B: int = 1000000
    ) -> None:
        """Adds the total variation's gradient to `embeddings.grad`, at `inputs` or at `B` random points."""
        table = self.embeddings
        if table.grad is None:
            raise ValueError(
                "embeddings.grad is None; call this after backward() and before the optimizer's step"
            )
        points = (
            torch.rand(B, self.input_dim, device=table.device)
            if inputs is None
            else self._in_unit_cube(inputs, bound)
        )
        gradient = self._fields[table.dtype].total_variation(points, table.reshape(-1))
        table.grad.add_(gradient.view_as(table), alpha=weight)


class HashEncoder(_Encoder):
    """ObjectSDF++'s encoder, which always uses smoothstep. Under autocast on a GPU it gives fp16."""

    def __init__(
        self,
        input_dim: int = 3,
        num_levels: int = 16,
        level_dim: int = 2,
        per_level_scale: float = 2,
        base_resolution: int = 16,
        log2_hashmap_size: int = 19,
        desired_resolution: float | None = None,
    ) -> None:
        sizes = input_dim, num_levels, level_dim, per_level_scale, base_resolution, log2_hashmap_size
        super().__init__(*sizes, desired_resolution, layout="ObjectSDF++")

    def forward(self, inputs: Tensor, size: float | Tensor = 1) -> Tensor:
        """[..., input_dim] to [..., output_dim]. A point outside [-size, size] gives 0."""
        return self._encode(inputs, size, True)


run_uncompiled(__name__)
