"""The tensors, as far as the two versions agree."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from .._core.deferred import Deferred
from .._core.sites.coordinates import Coordinates
from .._core.sites.links import Trail
from .._core.sites.sites import Sites
from .._core.sites.tensor import Maker, SiteTensor
from ._sizes import Sizes, make_ntuple

if TYPE_CHECKING:
    from typing_extensions import Self

AnyTensor = TypeVar("AnyTensor", bound="SparseTensorBase")
Device = torch.device | str | int


class _InPlace:
    """As in TorchSparse, these change the tensor itself."""

    F: Any
    C: Any

    def _change(self, change: Callable[[Tensor], Tensor]) -> "Self":
        self.F, self.C = change(self.F), change(self.C)
        return self

    def to(self, device: Device, non_blocking: bool = False) -> "Self":
        return self._change(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def cuda(self) -> "Self":
        return self._change(Tensor.cuda)

    def cpu(self) -> "Self":
        return self._change(Tensor.cpu)

    def pin_memory(self) -> "Self":
        return self._change(Tensor.pin_memory)

    def detach(self) -> "Self":
        return self._change(lambda tensor: tensor.detach() if tensor.requires_grad else tensor)

    def half(self) -> "Self":
        self.F = self.F.half()
        return self


class SparseTensorBase(SiteTensor, _InPlace):
    """Until a layer takes it, the features and the coordinates may be anything, such as arrays."""

    _SHARED: tuple[str, ...]  # the attributes that a layer's output has from its input
    _OF_THE_GRID: tuple[str, ...] = ("_steps",)

    @property
    def feats(self) -> Any:
        return self._F

    @feats.setter
    def feats(self, feats: Any) -> None:
        self._set_features(feats)

    @property
    def coords(self) -> Any:
        return self._rows.tensor()

    @coords.setter
    def coords(self, coords: Any) -> None:
        self._rows = Coordinates.of(coords, self._SPELLING)

    @property
    def stride(self) -> tuple[int, ...]:
        return self._steps

    @stride.setter
    def stride(self, stride: Sizes) -> None:
        self._steps = make_ntuple(stride, 3)

    s = stride
    F = feats
    C = coords

    def __add__(self, other: "SparseTensorBase") -> "Self":
        return self._plus(other)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "feats" in state:  # It is TorchSparse's, with maps of its own.
            self._links().clear()

    def _with(self, features: Tensor | Deferred) -> "Self":
        made, own = object.__new__(self._plain_type()), vars(self)
        made._rows, made._steps = self._rows, self._steps
        for name in self._SHARED:
            vars(made)[name] = own[name]
        return made._take(features)

    def _anew(self, features: Any, coords: Any) -> "Self":
        """One with the same stride, and nothing else."""
        return self._plain_type()(features, coords, self.stride)

    def _afresh(self, features: Tensor, sites: Sites) -> "Self":
        made = self._with(features)
        made._rows = Coordinates(self._SPELLING, sites)
        made._forget()
        return made

    def _plain_type(self) -> type[Any]:
        """A layer's output is no instance of the user's subclass."""
        raise NotImplementedError

    def _forget(self) -> None:
        """Gives it caches of its own."""
        raise NotImplementedError

    def _links(self) -> dict[Hashable, Any]:
        raise NotImplementedError

    def _like(self) -> Maker:
        trail = Trail(self._links(), self._sites())
        own = {name: vars(self)[name] for name in self._OF_THE_GRID}

        def make(input: SparseTensorBase, features: Tensor, rows: Coordinates, _: object) -> SparseTensorBase:
            made = input._with(features)
            vars(made).update(own, _rows=rows)
            made._links().update(trail.links_from(input._rows, input._sites()))
            made._note_level()
            return made

        return make

    def _note_level(self) -> None:
        """Adds its coordinates to the cache, unless that has some at its stride."""
        raise NotImplementedError


class PointTensor(_InPlace):
    """Features of points, with room for their links to voxels."""

    def __init__(
        self,
        feats: Any,
        coords: Any,
        idx_query: dict[Any, Any] | None = None,
        weights: dict[Any, Any] | None = None,
    ) -> None:
        self.F, self.C = feats, coords
        self.idx_query = {} if idx_query is None else idx_query
        self.weights = {} if weights is None else weights
        self.additional_features: dict[str, Any] = {"idx_query": {}, "counts": {}}

    def __add__(self, other: "PointTensor") -> "PointTensor":
        total = PointTensor(self.F + other.F, self.C, self.idx_query, self.weights)
        total.additional_features = self.additional_features
        return total


def cat(inputs: Sequence[AnyTensor]) -> AnyTensor:
    """Joins the channels row by row."""
    return inputs[0]._with(torch.cat([input._F for input in inputs], 1))


def fapply(input: AnyTensor, fn: Callable[..., Tensor], *args: Any, **kwargs: Any) -> AnyTensor:
    if isinstance(input, PointTensor):
        raise TypeError("this takes a SparseTensor, not a PointTensor")
    return input._with(fn(input._F, *args, **kwargs))
