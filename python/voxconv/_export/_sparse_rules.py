"""Export rules for the operators that move rows between sets, and how a model file names those sets."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._core.graph import Graph, Node, Rows, Sliced, Unsupported, features_first
from .._core.maps import Axes, Combination, KernelMap, KernelShape, Reduction, Region, RowMap
from .._core.ops.convolution import convolve
from .._core.ops.rows import combine, gather, reduce
from .._core.sets import PointSet, VoxelSet
from .._core.store import Store, output_stride

_UNKNOWN_MAP = "it moves rows in a way that a model file lacks, such as pruning, splatting or interpolation"


class SparseRules:
    """`rules` are as for `export_rule`. A note takes a new set or map, then the arguments that made it."""

    def __init__(self, graph: Graph, input: Node) -> None:
        self.graph = graph
        self.input = input
        self.reduction: Reduction | None = None  # with which a field became voxels
        self._input_sets: list[VoxelSet] = []
        self._input_points = [input.rows] if isinstance(input.rows, PointSet) else []
        self._carriers: dict[Rows, Node] = {input.rows: input}
        self._unions: dict[Rows, Sequence[VoxelSet]] = {}
        self._windows: dict[object, tuple[VoxelSet, VoxelSet, KernelShape, bool]] = {}
        self._matches: dict[object, tuple[VoxelSet, VoxelSet]] = {}
        self.rules: dict[object, Callable[..., Node]] = {
            convolve: self._convolve,
            reduce: self._reduce,
            gather: self._gather,
            combine: self._combine,
        }
        self.notes: dict[object, Callable[..., None]] = {
            VoxelSet.kernel_map: self._note_window,
            VoxelSet.match: self._note_match,
            Store.union: self._note_union,
            Store.quantize: self._note_voxels,
            Store.as_points: self._note_points,
        }

    def _note_window(
        self, pairs: KernelMap, source: VoxelSet, target: VoxelSet, shape: KernelShape, transposed: bool
    ) -> None:
        self._windows[pairs.handle] = source, target, shape, transposed

    def _note_match(self, along: RowMap, target: VoxelSet, other: VoxelSet) -> None:
        self._matches[along.handle] = target, other

    def _note_union(self, merged: VoxelSet, store: Store, sets: Sequence[VoxelSet]) -> None:
        self._unions[merged] = list(sets)

    def _note_voxels(
        self, made: tuple[VoxelSet, RowMap], store: Store, points: PointSet, stride: Axes, string_id: str = ""
    ) -> None:
        if points is self.input.rows and max(stride) == 1:
            self._input_sets.append(made[0])

    def _note_points(self, points: PointSet, store: Store, voxels: VoxelSet, merged: RowMap) -> None:
        if voxels is self.input.rows:
            self._input_points.append(points)

    def _on(self, node: Node, rows: Rows) -> Node:
        node.rows = rows
        self._carriers.setdefault(rows, node)
        return node

    def _carrier(self, voxels: VoxelSet) -> Node:
        """Some node on the set, since a file names a set by a node. One is added if need be."""
        if voxels in self._carriers:
            return self._carriers[voxels]
        if voxels in self._unions:
            members = [self._carrier(member) for member in self._unions[voxels]]
            join = self.graph.combine
            return self._on(
                functools.reduce(lambda a, b: join(Combination.CONCATENATE, a, b, voxels), members), voxels
            )
        if voxels.base is None:
            raise Unsupported(
                "it uses coordinates that do not follow from the input's by the layers of a file"
            )
        ones = (1,) * len(voxels.stride)
        kernel = KernelShape(
            Region.CUBE, ones, tuple(map(int.__floordiv__, voxels.stride, voxels.base.stride)), ones
        )
        return self._on(
            self.graph.add("pool", self._carrier(voxels.base), kernel=kernel, reduction=Reduction.SUM), voxels
        )

    def _window(self, op: str, input: Node, pairs: KernelMap, **fields: Any) -> Node:
        if pairs.handle not in self._windows or self._windows[pairs.handle][0] is not input.rows:
            raise Unsupported("its features were put on other coordinates than those they were computed on")
        source, target, shape, transposed = self._windows[pairs.handle]
        if not transposed and target is source.level(output_stride(source, shape.stride, False)):
            fields["output"] = "strided"
        elif target is source.reached.get((shape, transposed)):
            fields["output"] = "reached"
        else:
            fields.update(output="target", other=self._carrier(target))
        return self._on(self.graph.add(op, input, kernel=shape, transposed=transposed, **fields), target)

    def _convolve(
        self,
        graph: Graph,
        features: Node,
        weights: Tensor,
        bias: Tensor | None,
        pairs: KernelMap | _native.Context,
        groups: int = 1,
    ) -> Node:
        features_first(features, weights, bias)
        matrix = weights.flatten(0, -2)
        if not isinstance(pairs, KernelMap):
            return graph.linear(features, matrix, bias)
        return self._window(
            "conv", features, pairs, channels=matrix.shape[1], weights=matrix, bias=bias, groups=groups
        )

    def _reduce(self, graph: Graph, features: Node, along: KernelMap | RowMap, reduction: Reduction) -> Node:
        if isinstance(along, KernelMap):
            return self._window("pool", features, along, reduction=reduction)
        if isinstance(features.rows, VoxelSet) and along is features.rows.batch_map:
            return self._on(graph.add("global_pool", features, reduction=reduction), None)
        if not isinstance(features.rows, PointSet | Sliced):
            raise Unsupported(_UNKNOWN_MAP)
        voxels = self._located(along)
        if isinstance(features.rows, Sliced) or voxels not in self._input_sets:
            raise Unsupported("a model file merges only the input's points, into voxels of tensor stride 1")
        if self.reduction not in (None, reduction):
            raise Unsupported("it merges the points with two quantization modes")
        self.reduction = reduction
        return self._on(Node(graph.place, {}, voxels, features.channels), voxels)

    def _located(self, along: RowMap) -> VoxelSet | None:
        """The set in which this map finds the input's points."""
        maps = (item for points in self._input_points for item in points.voxel_maps.items())
        return next((voxels for voxels, known in maps if known is along), None)

    def _destination(self, features: Node, along: RowMap | None) -> Rows:
        """The rows that the map spreads the features over: a union, or the set of a broadcast."""
        if along is None:
            return features.rows
        if along.handle in self._matches:
            merged, member = self._matches[along.handle]
            if member is features.rows and member in self._unions.get(merged, (merged,)):
                return merged
        elif features.rows is None:
            for rows in self._carriers:
                if isinstance(rows, VoxelSet) and along is rows.batch_map:
                    return rows
        raise Unsupported(_UNKNOWN_MAP)

    def _gather(self, graph: Graph, features: Node, along: RowMap | None) -> Node:
        if along and isinstance(features.rows, VoxelSet) and self._located(along) is features.rows:
            return Node(graph.place, {"input": features}, Sliced(features.rows), features.channels)
        rows = self._destination(features, along)
        if rows is features.rows or not isinstance(rows, VoxelSet):
            return features
        carrier = self._carrier(rows)
        zeros = graph.linear(carrier, torch.zeros(carrier.channels, features.channels))
        return graph.combine(Combination.ADD, zeros, features, rows)

    def _combine(
        self,
        graph: Graph,
        context: _native.Context,
        combination: Combination,
        a: Node,
        a_map: RowMap | None,
        b: Node,
        b_map: RowMap | None,
    ) -> Node:
        if a_map and self._located(a_map):
            raise Unsupported(
                "cat_slice() needs the features of each point, but a model file starts at the voxels"
            )
        if not isinstance(a, Node) or not isinstance(b, Node):
            raise Unsupported("it combines features with a tensor that does not follow from the input")
        rows = self._destination(a, a_map)
        if rows != self._destination(b, b_map):
            raise Unsupported("it combines the rows of features that are not on the same voxels")
        # The file puts the result on the union of the operands' own sets.
        if rows not in (a.rows, b.rows) and set(self._unions.get(rows, ())) != {a.rows, b.rows}:
            a = self._gather(graph, a, a_map)
        return self._on(graph.combine(combination, a, b, rows), rows)
