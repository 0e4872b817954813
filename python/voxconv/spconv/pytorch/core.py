"""spconv's tensor, and what a layer leaves under its key."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from ..._core.deferred import Deferred
from ..._core.front_ends import counts_batch_items, uses_extent
from ..._core.maps import Axes, KernelShape, Region
from ..._core.sites.coordinates import Coordinates, Spelling
from ..._core.sites.links import Link, Trail, resized
from ..._core.sites.sites import Sites
from ..._core.sites.tensor import Maker, SiteTensor, register
from ..core import ConvAlgo

__all__ = ["ImplicitGemmIndiceData", "IndiceData", "SparseConvTensor", "expand_nd"]

# Wrappers copy these from one tensor to the next. No layer reads them.
_CARRIED = (
    "grid",
    "voxel_num",
    "benchmark",
    "benchmark_record",
    "thrust_allocator",
    "_timer",
    "force_algo",
    "int8_scale",
)
_ESSENTIAL = ("_F", "_rows", "_shape", "_batch_size", "_keys")


def expand_nd(ndim: int, val: Any) -> list[int]:
    is_list = isinstance(val, Iterable) and getattr(val, "ndim", None) != 0
    values = list(map(int, val)) if is_list else [int(val)] * ndim
    if len(values) != ndim:
        raise ValueError(f"{val} must be one number, or one for each of the {ndim} axes")
    return values


class IndiceData(Link):
    """The kernel and the input of the layer that has a key."""

    algo = ConvAlgo.Native  # whose pairs are lists

    def __init__(
        self,
        input: "SparseConvTensor",
        sites: Sites,
        shape: KernelShape,
        transposed: bool,
        out_shape: list[int],
    ) -> None:
        super().__init__(input._rows, sites, shape, transposed)
        self._in_shape, self._out_shape = list(input._shape), out_shape

    def _resize(self, extent: Axes) -> None:
        super()._resize(extent)
        self._in_shape = list(extent)
        self._out_shape = list(extent if self.is_subm else self.shape.output_extent())

    @property
    def spatial_shape(self) -> list[int]:
        uses_extent()
        return self._in_shape

    @property
    def out_spatial_shape(self) -> list[int]:
        uses_extent()
        return self._out_shape

    @property
    def is_subm(self) -> bool:
        return self.shape.region == Region.CUBE

    @property
    def ksize(self) -> list[int]:
        return list(self.shape.size)

    @property
    def stride(self) -> list[int]:
        return list(self.shape.stride)

    @property
    def dilation(self) -> list[int]:
        return list(self.shape.dilation)

    @property
    def indices(self) -> Tensor:
        return self.source.tensor()

    def targets(self) -> Sites:
        """The layer's output."""
        if self.is_subm:
            return self.sites
        reached = self.sites.reached(self.shape, self.transposed)
        return reached.within(tuple(self._out_shape)) if self.transposed else reached

    @property
    def out_indices(self) -> Tensor:
        return self.indices if self.is_subm else self.targets().cells()

    def _sources(self) -> Tensor:
        """[K, outputs]: each one's input row or -1, with the offsets in the order of the weights."""
        sites, targets = self.sites, self.targets()
        table = sites.voxels.kernel_map(targets.voxels, self.shape, self.transposed).read()
        axes = range(len(self.ksize), -1, -1)
        table = table.view(len(table), *self.ksize[::-1]).permute(*axes).flatten(0, -2)
        if sites.copies:
            table = sites.copies.first_items().int()[table].where(table >= 0, -1)
        if targets.copies:
            table = table[:, targets.copies.read()]
            table[len(table) // 2] = torch.arange(targets.count, device=table.device)
        return table

    pair_fwd = property(_sources)

    @property
    def indice_pair_num(self) -> Tensor:
        return (self._sources() >= 0).sum(1).int()

    @property
    def indice_pairs(self) -> Tensor:
        """int32 [2, K, inputs]: the input and the output row of each pair, and then -1."""
        table = self._sources()
        offsets, outputs = (table >= 0).nonzero().unbind(1)
        places = (table >= 0).cumsum(1)[offsets, outputs] - 1
        pairs = table.new_full((2, len(table), self.sites.count), -1)
        pairs[:, offsets, places] = torch.stack((table[offsets, outputs], outputs.int()))
        return pairs


ImplicitGemmIndiceData = IndiceData


class SparseConvTensor(SiteTensor):
    """`features` [N, C] at the int32 `indices` [N, 1 + D], batch index first.

    Rows may repeat indices, and may lie outside `spatial_shape`. The next layer sees any edit of `indices`.
    """

    _SPELLING = Spelling(batch_last=False, in_cells=True)
    _OWN_ATTRIBUTES = frozenset((*_ESSENTIAL, "benchmark", "benchmark_record", "_timer", "force_algo"))
    _keys: dict[Hashable, Any] | Callable[[], dict[Hashable, Any]]
    is_quantized = False
    benchmark = False
    grid: Any = None
    voxel_num: Any = None
    benchmark_record: Any = None
    thrust_allocator: Any = None
    _timer: Any = None
    force_algo: Any = None
    int8_scale: Any = None

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Iterable[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Hashable, Any] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        self._F, self.indices = features, indices
        self.spatial_shape = list(spatial_shape)
        self.batch_size = batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        if features.ndim != 2 or indices.ndim != 2 or indices.shape[1] != 1 + len(self.spatial_shape):
            raise ValueError(
                f"a spatial_shape of {self.spatial_shape} needs features [N, C] and indices "
                f"[N, {1 + len(self.spatial_shape)}], not {list(features.shape)} and {list(indices.shape)}"
            )
        given = {
            "grid": grid,
            "voxel_num": voxel_num,
            "benchmark": benchmark or None,
            "force_algo": force_algo,
        }
        vars(self).update({name: value for name, value in given.items() if value is not None})

    @property
    def features(self) -> Tensor:
        return self._F

    @features.setter
    def features(self, features: Tensor) -> None:
        self._set_features(features)

    _features = features

    @property
    def indices(self) -> Tensor:
        return self._rows.tensor()

    @indices.setter
    def indices(self, indices: Tensor) -> None:
        if not isinstance(indices, Tensor):
            raise TypeError(f"indices must be a torch.Tensor, not a {type(indices).__name__}")
        self._rows = Coordinates.of(indices, self._SPELLING)

    @property
    def spatial_shape(self) -> list[int]:
        uses_extent()
        return self._shape

    @spatial_shape.setter
    def spatial_shape(self, sizes: Iterable[int]) -> None:
        uses_extent()
        self._shape = [int(size) for size in sizes]

    @property
    def indice_dict(self) -> dict[Hashable, Any]:
        if callable(self._keys):  # A plan's output puts off making them.
            self._keys = self._keys()
        return self._keys

    @indice_dict.setter
    def indice_dict(self, keys: dict[Hashable, Any]) -> None:
        self._keys = keys

    def __getstate__(self) -> dict[str, Any]:
        return {**self._attributes(), "_keys": self.indice_dict}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "indice_dict" in state:  # It is spconv's, with maps of its own.
            self._keys = {}

    @counts_batch_items
    def _count_items(self) -> int:
        return self._batch_size

    @property
    def batch_size(self) -> int:
        return self._count_items()

    @batch_size.setter
    def batch_size(self, batch_size: int) -> None:
        self._batch_size = int(batch_size)
        if self._batch_size < 0:
            raise ValueError(f"batch_size is negative: {batch_size}")

    @property
    def spatial_size(self) -> int:
        return prod(map(int, self.spatial_shape))

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._F.shape}]"

    def _with(self, features: Tensor | Deferred) -> "SparseConvTensor":
        made, own = object.__new__(SparseConvTensor), vars(self)
        made._rows, made._batch_size, made._keys = self._rows, self._batch_size, self._keys
        made._shape = self._shape.copy()
        if len(own) > len(_ESSENTIAL):
            vars(made).update({name: own[name] for name in _CARRIED if name in own})
        return made._take(features)

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        return self._with(feature)

    def shadow_copy(self) -> "SparseConvTensor":
        return self._with(self._F)

    def minus(self) -> "SparseConvTensor":
        return self._with(-self._F)

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """Some of the rows, with no keys."""
        made = self._with(self._F[valid_indices])
        made.indices, made.indice_dict = self.indices[valid_indices], {}
        return made

    def find_indice_pair(self, key: Hashable) -> IndiceData | None:
        return None if key is None else self.indice_dict.get(key)

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The cells of [B, *shape, C] in which some channel is not 0, in order."""
        indices = (x != 0).any(-1).nonzero()
        return cls(x[indices.unbind(1)], indices.int(), x.shape[1:-1], len(x))

    def dense(self, channels_first: bool = True) -> Tensor:
        """[B, C, *shape]. A cell with several rows has the first. A row outside the array is an error."""
        dense = self._sites().dense(self._F, self._batch_size, self.spatial_shape)
        return dense if channels_first else dense.movedim(1, -1).contiguous()

    def __add__(self, other: "SparseConvTensor | Tensor | float") -> "SparseConvTensor":
        return self._plus(other)

    __radd__ = __add__

    def __iadd__(self, other: "SparseConvTensor | Tensor | float") -> "SparseConvTensor":
        self._F.add_(other._F if isinstance(other, SparseConvTensor) else other)
        return self

    def _extent(self) -> Axes:
        return tuple(map(int, self._shape))

    def _spare_items(self) -> int:
        return self._batch_size - self._sites().voxels.batch_size

    def _settings(self) -> Hashable:
        return self._batch_size, self._spare_items()

    def _objection(self) -> str:
        return "has the keys of earlier layers" if self._keys else ""

    def _like(self) -> Maker:
        sites, shape, batch_size = self._sites(), self._extent(), self._batch_size
        trail, route = Trail(self.indice_dict, sites), sites.route or ()

        def make(
            input: SparseConvTensor, features: Tensor, rows: Coordinates, extent: Axes
        ) -> SparseConvTensor:
            made = input._with(features)
            made._rows, made._shape = rows, list(resized(route, extent)[1] if extent else shape)
            made._keys = cache(partial(trail.links_from, input._rows, input._sites(), extent))
            made._batch_size = batch_size
            return made

        return make

    def _afresh(self, features: Tensor, sites: Sites) -> "SparseConvTensor":
        made = self._with(features)
        made._rows, made.indice_dict = Coordinates(self._SPELLING, sites), {}
        made._batch_size = sites.voxels.batch_size + self._spare_items()
        return made


register(SparseConvTensor, "voxconv.spconv")
