"""A tensor of coordinates in the user's hands, and the sites that it stands for now."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..building import building, unwrapped
from ..caches import capture_on
from ..maps import Axes
from ..observed import observed, unobserved
from ..undo import outside_inference_mode
from ..weak import WeakValues
from .sites import Sites, in_cells


class Spelling(NamedTuple):
    """How a front end writes a row."""

    batch_last: bool
    in_cells: bool  # divided by the tensor stride

    def written(self, rows: Tensor, stride: Axes) -> Tensor:
        """It may overwrite `rows`, which are as a set has them."""
        rows = in_cells(rows, stride) if self.in_cells else rows
        return rows.roll(-1, 1) if self.batch_last else rows


_OWNERS: "WeakValues[int, Coordinates]" = WeakValues()


@unobserved
def _stamp(tensor: Tensor) -> tuple[int, int, bool]:
    """Differs after an edit by PyTorch. The last says that no other edit is likely.

    An inference tensor does not count its edits, and an array may share the memory of one on the CPU.
    """
    plain = unwrapped(tensor)
    return (0, 0, False) if plain.is_inference() else (plain._version, plain.data_ptr(), plain.is_cuda)


@dataclass(frozen=True)
class Unread:
    """Rows as a set has them, which nothing else holds. Neither their sites nor their tensor is made."""

    rows: Tensor
    stride: Axes

    def __call__(self) -> Sites:
        return Sites.of(self.rows, self.stride)


class Coordinates:
    """Either of the tensor and the sites is made from the other when it is first needed.

    All the sparse tensors that have one tensor of coordinates share this, and so their maps.
    """

    def __init__(self, spelling: Spelling, sites: Sites | Callable[[], Sites] | None) -> None:
        self.spelling = spelling
        self._sites = sites
        self._tensor: Any = None
        self._stamp = (0, 0, False)  # when the sites last agreed with the tensor
        self._is_doubted = False
        self._values: Tensor | None = None  # of the sites, once they have been compared

    @staticmethod
    def of(tensor: Any, spelling: Spelling) -> "Coordinates":
        """It reads nothing yet, so a data loader may give anything."""
        owner = _OWNERS.get(id(tensor))
        if owner and owner._tensor is tensor and owner.spelling == spelling:
            owner._is_doubted = True  # A kernel of the user's may have written to it unseen.
            return owner
        return Coordinates(spelling, None)._holding(tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return Coordinates.of, (self.tensor(), self.spelling)

    def _holding(self, tensor: Any) -> "Coordinates":
        self._tensor = tensor
        _OWNERS[id(tensor)] = self
        return self

    def tensor(self) -> Any:
        if self._tensor is not None:
            return self._tensor
        if isinstance(self._sites, Unread):
            with outside_inference_mode():
                tensor, self._sites = (
                    self.spelling.written(self._sites.rows.clone(), self._sites.stride),
                    None,
                )
            return self._holding(tensor)._tensor
        sites = self._made()
        with outside_inference_mode():
            tensor = self._written(sites)
        if not capture_on(sites.voxels.device):
            self._holding(tensor)._stamp = _stamp(tensor)
        return tensor

    def device(self) -> torch.device | None:
        if self._tensor is None:
            return self._made().voxels.device
        return self._tensor.device if isinstance(self._tensor, Tensor) else None

    def _made(self) -> Sites:
        if callable(self._sites):
            self._sites = self._sites()
        assert self._sites
        return self._sites

    @building("read_coordinates")
    def _written(self, sites: Sites) -> Tensor:
        return self.spelling.written(sites.rows(), sites.voxels.stride)

    def sites(self, stride: Axes | None = None) -> Sites:
        """`stride` is for coordinates that are not in cells."""
        sites: Any = self._sites
        if type(sites) is Sites and (stride is None or stride == sites.voxels.stride):
            if self._tensor is None or (
                self._stamp[2] and not self._is_doubted and self._stamp == _stamp(self._tensor)
            ):
                return sites
        elif self._tensor is None and stride in (None, self._made().voxels.stride):
            return self._made()
        return self._read(stride)

    @observed
    @building("read_coordinates")
    def _read(self, stride: Axes | None) -> Sites:
        tensor = self.tensor()
        if not isinstance(tensor, Tensor):
            raise TypeError(f"a layer needs coordinates in a torch.Tensor, not in a {type(tensor).__name__}")
        tensor = unwrapped(tensor)
        if tensor.ndim != 2 or tensor.shape[1] < 2:
            raise ValueError(
                f"coordinates must be a matrix with a batch index, not of shape {list(tensor.shape)}"
            )
        stamp = _stamp(tensor)
        known = self._sites
        if not (isinstance(known, Sites) and stamp == self._stamp and self._agrees(known, tensor, stride)):
            rows = tensor.roll(1, 1) if self.spelling.batch_last else tensor
            self._sites = known = Sites.of(rows, stride or (1,) * (tensor.shape[1] - 1))
            self._values = None
        self._stamp, self._is_doubted = stamp, False
        return known

    def _agrees(self, sites: Sites, tensor: Tensor, stride: Axes | None) -> bool:
        if stride not in (None, sites.voxels.stride):
            return False
        if capture_on(tensor.device):  # which allows no wait
            return True
        if self._values is None:
            self._values = self._written(sites)
        return torch.equal(
            tensor.floor() if tensor.is_floating_point() else tensor, self._values.to(tensor.dtype)
        )
