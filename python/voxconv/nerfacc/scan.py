"""Running sums and products along rays: over packed samples, or with no description along the last axis."""

import torch
from torch import Tensor

from .._core.ops.rays import Scan, scan
from .pack import rows_of


def _scan(kind: Scan, inputs: Tensor, packed_info: Tensor | None, indices: Tensor | None) -> Tensor:
    if packed_info is not None and indices is not None:
        raise ValueError("give packed_info or indices, and not both")
    if (rows := rows_of(packed_info, indices)) is not None:
        return scan(inputs, rows, kind)
    product = kind >= Scan.INCLUSIVE_PRODUCT
    if kind in (Scan.EXCLUSIVE_SUM, Scan.EXCLUSIVE_PRODUCT):
        inputs = torch.nn.functional.pad(inputs, (1, 0), value=int(product))[..., :-1]
    return inputs.cumprod(-1) if product else inputs.cumsum(-1)


def inclusive_sum(inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
    return _scan(Scan.INCLUSIVE_SUM, inputs, packed_info, indices)


def exclusive_sum(inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None) -> Tensor:
    return _scan(Scan.EXCLUSIVE_SUM, inputs, packed_info, indices)


def inclusive_prod(
    inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None
) -> Tensor:
    return _scan(Scan.INCLUSIVE_PRODUCT, inputs, packed_info, indices)


def exclusive_prod(
    inputs: Tensor, packed_info: Tensor | None = None, indices: Tensor | None = None
) -> Tensor:
    return _scan(Scan.EXCLUSIVE_PRODUCT, inputs, packed_info, indices)
