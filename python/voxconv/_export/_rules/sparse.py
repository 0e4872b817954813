"""Export rules for the operators that move rows between sets, and how a model file names those sets."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._core.graph import Graph, Node, Points, Rows, Sliced, Unsupported, features_first
from ..._core.maps import Axes, Combination, KernelMap, KernelShape, Reduction, Region, RowMap
from ..._core.ops.convolution import convolve
from ..._core.ops.rows import combine, gather, reduce
from ..._core.sets import PointSet, VoxelSet, interpolation_map
from ..._core.store import Store, output_stride
from .._meanings import Coordinates, Marked
from .._memory import Refused

_UNKNOWN_MAP = "it moves rows in a way that a model file lacks"
_ELSEWHERE = "its features were put on other coordinates than those they were computed on"


class Uncertain(Exception):
    """A set or a map is made in a way that may depend on the data."""


class SparseRules:
    """`rules` are as for `export_rule`. A note takes a new set or map, then the arguments that made it.

    A node's `rows` are always those that `graph.rows_of()` gives for a set.
    """

    def __init__(self, graph: Graph, rows: VoxelSet | PointSet, channels: int) -> None:
        self.graph = graph
        self.reduction: Reduction | None = None  # with which a field became voxels
        self.has_top_k = False
        self._given = rows
        self._voxel_input = Node(graph.place, {}, None, channels)
        self._carriers: dict[Rows, Node] = {}
        self.quantized: dict[Axes, VoxelSet] = {}  # the input's points, at each tensor stride
        self._unions: dict[Rows, Sequence[VoxelSet]] = {}
        self._windows: dict[object, tuple[VoxelSet, VoxelSet, KernelShape, bool]] = {}
        self.reaches: dict[VoxelSet, tuple[VoxelSet, KernelShape, bool]] = {}
        self._matches: dict[object, tuple[VoxelSet, VoxelSet]] = {}
        self._splats: dict[object, VoxelSet] = {}
        self._gathers: dict[object, Callable[[Node], Node]] = {}  # for maps that are made for one gather
        if isinstance(rows, VoxelSet):
            self.quantized[rows.stride] = rows
            self.input = self._on(self._voxel_input, self._voxels(rows))
        else:
            self.input = graph.add("points", self._voxel_input)
            self.input.rows = graph.sets[rows] = Points.ALL
        self.rules: dict[object, Callable[..., Node]] = {
            convolve: self._convolve,
            reduce: self._reduce,
            gather: self._gather,
            combine: self._combine,
        }
        self.notes: dict[object, Callable[..., None]] = {
            VoxelSet.kernel_map: self._note_window,
            VoxelSet.match: self._note_match,
            VoxelSet.match_equal: self._note_equal,
            Store.union: self._note_union,
            Store.reached: self._note_reach,
            Store.sorted: self._note_order,
            Store.quantize: self._note_voxels,
            Store.as_points: self._note_points,
            Store.insert: self._note_copy,
            Store.insert_points: self._note_copy,
            Store.splat: self._note_splat,
            Store.pruned: self._note_pruning,
            interpolation_map: self._note_interpolation,
        }

    @property
    def input_voxels(self) -> VoxelSet | None:
        """The set of the file's input, if the model has made it."""
        return self.quantized.get(self._given.stride)

    def _voxels(self, voxels: VoxelSet) -> VoxelSet:
        """For work that depends on the tensor stride."""
        rows = self.graph.rows_of(voxels)
        assert isinstance(rows, VoxelSet)
        if rows.stride != voxels.stride:
            raise Unsupported("it uses coordinates that were given another tensor stride")
        return rows

    def _note_window(
        self, pairs: KernelMap, source: VoxelSet, target: VoxelSet, shape: KernelShape, transposed: bool
    ) -> None:
        self._windows[pairs.handle] = source, target, shape, transposed

    def _note_reach(
        self, made: VoxelSet, store: Store, source: VoxelSet, shape: KernelShape, transposed: bool
    ) -> None:
        self.reaches[made] = source, shape, transposed

    def _note_order(self, made: VoxelSet, store: Store, source: VoxelSet) -> None:
        """A file's rows have an order of its own."""
        self.graph.sets[made] = self.graph.sets.setdefault(source, source)

    def _note_match(self, along: RowMap, target: VoxelSet, other: VoxelSet) -> None:
        self._matches[along.handle] = target, other

    def _note_equal(self, along: RowMap | None, target: VoxelSet, other: VoxelSet) -> None:
        if along is None or self.graph.rows_of(target) is not self.graph.rows_of(other):
            raise Uncertain("it needs two sets to have the same coordinates, which may depend on the data")
        self._note_match(along, target, other)

    def _note_union(self, merged: VoxelSet, store: Store, sets: Sequence[VoxelSet]) -> None:
        if len({self.graph.rows_of(member) for member in sets}) == 1:
            self.graph.sets[merged] = self.graph.sets[sets[0]]
        else:
            self._unions[merged] = list(sets)

    def _note_voxels(
        self, made: tuple[VoxelSet, RowMap], store: Store, points: PointSet, stride: Axes, string_id: str = ""
    ) -> None:
        if self.graph.rows_of(points):
            self.graph.sets[made[0]] = self.quantized.setdefault(stride, made[0])

    def _note_points(self, points: PointSet, store: Store, voxels: VoxelSet, merged: RowMap) -> None:
        if voxels is self._given:
            self.graph.sets[points] = Points.ALL
            self._gathers[merged.handle] = lambda features: self._slice(features, voxels)

    def _note_copy(self, made: Any, store: Store, coordinates: Any, *args: Any, **kwargs: Any) -> None:
        """A set that is made from another's coordinates has its rows."""
        held = made if isinstance(made, PointSet) else made[0]
        meaning = coordinates.meaning if isinstance(coordinates, Refused) else None
        if isinstance(meaning, Coordinates) and isinstance(meaning.rows, VoxelSet) == isinstance(
            held, VoxelSet
        ):
            self.graph.sets[held] = meaning.rows
        elif isinstance(coordinates, Node) or (
            isinstance(coordinates, Refused) and not coordinates.of_counts
        ):
            raise Uncertain

    def _are_true_points(self) -> bool:
        """The points that a sparse tensor is sliced at lie on corners, but the file's lie anywhere."""
        return isinstance(self._given, PointSet)

    def _note_splat(self, made: tuple[VoxelSet, RowMap], store: Store, points: PointSet) -> None:
        if self.graph.rows_of(points) and self._are_true_points():
            self._splats[made[1].handle] = made[0]

    def _note_pruning(self, made: tuple[VoxelSet, RowMap], store: Store, voxels: VoxelSet, mask: Any) -> None:
        self._gathers[made[1].handle] = functools.partial(self._prune, voxels, made[0], mask)

    def _note_interpolation(self, along: RowMap, voxels: VoxelSet, points: Any) -> None:
        self._gathers[along.handle] = functools.partial(self._interpolate, voxels, points)

    def _on(self, node: Node, rows: Rows) -> Node:
        node.rows = rows
        self._carriers.setdefault(rows, node)
        return node

    def _carrier(self, given: VoxelSet) -> Node:
        """Some node on the set, since a file names a set by a node. One is added if need be."""
        voxels = self._voxels(given)
        if voxels in self._carriers:
            return self._carriers[voxels]
        if voxels in self._unions:
            members = [self._carrier(member) for member in self._unions[voxels]]
            join = self.graph.combine
            return self._on(
                functools.reduce(lambda a, b: join(Combination.CONCATENATE, a, b, voxels), members), voxels
            )
        if voxels in self.reaches:
            origin, kernel, transposed = self.reaches[voxels]
            fields = {
                "kernel": kernel,
                "transposed": transposed,
                "output": "reached",
                "reduction": Reduction.SUM,
            }
            return self._on(
                self.graph.add("pool", self.graph.narrow(self._carrier(origin), 0, 1), None, **fields), voxels
            )
        if voxels is self.input_voxels:
            return self._on(self._voxel_input, voxels)
        if voxels is self.quantized.get(voxels.stride):
            source, stride = self._voxel_input, self._given.stride
        elif voxels.base is not None:
            source, stride = self._carrier(voxels.base), voxels.base.stride
        else:
            raise Unsupported(
                "it uses coordinates that do not follow from the input's by the layers of a file"
            )
        ones = (1,) * len(stride)
        kernel = KernelShape(Region.CUBE, ones, tuple(map(int.__floordiv__, voxels.stride, stride)), ones)
        return self._on(self.graph.add("pool", source, kernel=kernel, reduction=Reduction.SUM), voxels)

    def _check_on(self, features: Node, voxels: VoxelSet) -> None:
        if features.rows is not self._voxels(voxels):
            raise Unsupported(_ELSEWHERE)

    def _window(self, op: str, input: Node, pairs: KernelMap, **fields: Any) -> Node:
        if pairs.handle not in self._windows:
            raise Unsupported(_ELSEWHERE)
        source, target, shape, transposed = self._windows[pairs.handle]
        self._check_on(input, source)
        if pairs.in_rows or pairs.out_rows:
            raise Unsupported("its rows repeat coordinates, which those of a file cannot")
        unordered = target if target is source else target.unordered or target
        if not transposed and unordered is source.level(output_stride(source, shape.stride, False)):
            fields["output"] = "strided"
        elif unordered is source.reached.get((shape, transposed)):
            fields["output"] = "reached"
        else:
            fields.update(output="target", other=self._carrier(target))
        node = self.graph.add(op, input, kernel=shape, transposed=transposed, **fields)
        return self._on(node, self._voxels(target))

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
        if graph.splits_by_batch(along, features.rows):
            return self._on(graph.add("global_pool", graph.on_points(features), reduction=reduction), None)
        located = self._located(along)
        if not isinstance(features.rows, Points | Sliced) or not (located or along.handle in self._splats):
            raise Unsupported(_UNKNOWN_MAP)
        if located is None:
            return self._on(
                graph.add("splat", graph.on_points(features)), self._voxels(self._splats[along.handle])
            )
        voxels = self._voxels(located)
        is_input = features.original is self.input and voxels is self.input_voxels
        if is_input and self.reduction in (None, reduction):
            self.reduction = reduction
            return self._on(Node(graph.place, {}, voxels, features.channels), voxels)
        carrier = self._carrier(voxels)
        return self._on(
            graph.add("voxelize", graph.on_points(features), other=carrier, reduction=reduction), voxels
        )

    def _located(self, along: RowMap) -> VoxelSet | None:
        """The set in which this map finds the input's points."""
        maps = (
            item for held in self.graph.sets if isinstance(held, PointSet) for item in held.voxel_maps.items()
        )
        return next((voxels for voxels, known in maps if known is along), None)

    def _holds_every_point(self, given: VoxelSet) -> bool:
        voxels = self._voxels(given)
        return voxels in self.quantized.values() or bool(voxels.base and self._holds_every_point(voxels.base))

    def _slice(self, features: Node, voxels: VoxelSet) -> Node:
        self._check_on(features, voxels)
        sliced = Node(self.graph.place, {"input": features}, Sliced(self._voxels(voxels)), features.channels)
        return sliced if self._holds_every_point(voxels) else self.graph.on_points(sliced)

    def _interpolate(self, voxels: VoxelSet, points: Any, features: Node) -> Node:
        self._check_on(features, voxels)
        known = (
            points.meaning.rows
            if isinstance(points, Refused) and isinstance(points.meaning, Coordinates)
            else None
        )
        if isinstance(known, VoxelSet):
            return self._on(self.graph.add("interpolate", features, other=self._carrier(known)), known)
        own = any(isinstance(held, PointSet) and held.rows is points for held in self.graph.sets)
        if not (known or own) or not self._are_true_points():
            raise Unsupported(
                "a model file interpolates only at the input field's points, or at a tensor's voxels"
            )
        return self._on(self.graph.add("interpolate", features), Points.ALL)

    def _prune(self, voxels: VoxelSet, kept: VoxelSet, mask: Any, features: Node) -> Node:
        self._check_on(features, voxels)
        k = None
        if isinstance(mask, Refused):
            if not isinstance(mask.meaning, Marked):
                raise Unsupported(mask.error)
            mask, ks, items = mask.meaning
            k = min(ks.values())
            if len(ks) != items or not 0 < k == max(ks.values()):
                raise Unsupported("a model file keeps the top k of every batch item, with one positive k")
            self.has_top_k = True
        if not isinstance(mask, Node) or mask.rows is not features.rows:
            raise Unsupported("its mask does not follow from features on the same voxels")
        return self._on(self.graph.add("prune", features, other=mask, k=k), self._voxels(kept))

    def _destination(self, features: Node, along: RowMap | None) -> Rows:
        """The rows that the map spreads the features over: a union, or the set of a broadcast."""
        if along is None:
            return features.rows
        if along.handle in self._matches:
            merged, member = map(self._voxels, self._matches[along.handle])
            if member is features.rows and member in map(self._voxels, self._unions.get(merged, (merged,))):
                return merged
        elif features.rows is None:
            for rows in self._carriers:
                if isinstance(rows, VoxelSet) and self.graph.splits_by_batch(along, rows):
                    return rows
        raise Unsupported(_UNKNOWN_MAP)

    def _gather(self, graph: Graph, features: Node, along: RowMap | None) -> Node:
        if along and along.handle in self._gathers:
            return self._gathers[along.handle](features)
        if along and (located := self._located(along)):
            return self._slice(features, located)
        rows = self._destination(features, along)
        if rows is features.rows or not isinstance(rows, VoxelSet):
            return features
        zeros = graph.constant(self._carrier(rows), torch.zeros(features.channels))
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
        if not isinstance(a, Node) or not isinstance(b, Node):
            raise Unsupported("it combines features with a tensor that does not follow from the input")
        if a_map and not b_map and self._located(a_map):
            a, b = graph.aligned(self._gather(graph, a, a_map), b)
            return graph.combine(combination, a, b, a.rows)
        rows = self._destination(a, a_map)
        if rows != self._destination(b, b_map):
            raise Unsupported("it combines the rows of features that are not on the same voxels")
        # The file puts the result on the union of the operands' own sets.
        if rows not in (a.rows, b.rows) and set(map(self._voxels, self._unions.get(rows, ()))) != {
            a.rows,
            b.rows,
        }:
            a = self._gather(graph, a, a_map)
        return self._on(graph.combine(combination, a, b, rows), rows)
