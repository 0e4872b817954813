"""The sets that a module leaves in its input's store, made again after a plan has run in its place.

Later layers find them by their names and by how they are related, so both are as in the trace.
"""

from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from .._core.graph import Node, Rows
from .._core.maps import Axes, Reduction
from .._core.sets import PointSet, VoxelSet
from .._core.store import Store
from .._export._example import opened
from .._export._outputs import Leaf
from .._export._trace import Trace
from ._call import Eager, Refusal


@dataclass(eq=False)
class Derivation:
    """For a level of `base`, or the voxels of a plan's `output`, or else the input's own voxels."""

    stride: Axes
    string_id: str
    levels: list[Axes]
    reduction: Reduction | None
    base: "Derivation | None" = None
    output: int | None = None
    homes: "dict[Axes, Derivation]" = field(default_factory=dict)


class Derivations:
    """The plan needs `extra_outputs` after the trace's, for the coordinates of sets that no output is on."""

    def __init__(self, trace: Trace) -> None:
        given, graph = trace.tracer.input, trace.tracer.graph
        store = given.placing().store
        assert store
        self.extra_outputs: list[Node] = []
        self.used_history = store.used_history
        made: dict[VoxelSet, Derivation] = {}
        outputs = {leaf.node.rows: index for index, leaf in enumerate(trace.leaves) if not leaf.grid}
        quantized = trace.tracer.sparse.quantized if isinstance(given.rows, PointSet) else {}

        def output_on(rows: Rows) -> int:
            if rows not in outputs:
                nodes = [node for node in graph.nodes if node.rows is rows]
                if not nodes:
                    raise Refusal("it makes coordinates that no layer of it writes to")
                outputs[rows] = len(trace.leaves) + len(self.extra_outputs)
                self.extra_outputs.append(graph.narrow(nodes[-1], 0, 1))
            return outputs[rows]

        def derivation_of(voxels: VoxelSet) -> Derivation:
            if voxels not in made:
                derivation = made[voxels] = Derivation(*voxels.name, list(voxels.levels), voxels.reduction)
                if voxels.base:
                    derivation.base = derivation_of(voxels.base)
                elif voxels is not given.rows and quantized.get(voxels.stride) is not graph.rows_of(voxels):
                    derivation.output = output_on(graph.rows_of(voxels))
                    derivation.homes = {stride: derivation_of(home) for stride, home in voxels.homes.items()}
            return made[voxels]

        def of_output(leaf: Leaf) -> Derivation | None:
            rows = leaf.node.rows if leaf.is_split else opened(leaf.value)[1]
            return derivation_of(rows) if isinstance(rows, VoxelSet) and any(rows.stride) else None

        self.input = derivation_of(given.rows) if isinstance(given.rows, VoxelSet) else None
        self.of_outputs = [of_output(leaf) for leaf in trace.leaves]
        self.named = [derivation_of(voxels) for voxels in store.voxel_sets.named if any(voxels.stride)]
        self.all = list(made.values())

    def check(self, store: Store, rows: VoxelSet | PointSet) -> None:
        """The trace's input had no history."""
        if self.used_history and (
            len(store.voxel_sets.sets) > isinstance(rows, VoxelSet)
            or (isinstance(rows, VoxelSet) and (rows.homes or len(rows.levels) > 1))
        ):
            raise Eager("a transposed layer of it may write to coordinates that earlier layers made")


class Sets:
    """Those of one call. `coordinates` has the voxels of each of the plan's outputs."""

    def __init__(
        self, derivations: Derivations, input: VoxelSet | PointSet, coordinates: list[Tensor | None]
    ) -> None:
        self._derivations, self._input, self._coordinates = derivations, input, coordinates
        self._made: dict[Derivation, VoxelSet] = {}

    def of_outputs(self, store: Store) -> list[VoxelSet | None]:
        if self._derivations.input:
            self._make(store, self._derivations.input)
        return [
            self._make(store, derivation) if derivation else None
            for derivation in self._derivations.of_outputs
        ]

    def promise_the_rest(self, store: Store) -> None:
        """Few callers use the others, so they are made when the store is next asked for a set."""
        is_named = "#" not in self._input.name[1]  # Else its levels have no lasting names either.
        rest = [r for r in self._derivations.named if r not in self._made and (is_named or not r.base)]
        if rest:
            needed = {
                derivation.output for derivation in self._derivations.all if derivation not in self._made
            }
            self._coordinates = [
                rows.clone() if rows is not None and index in needed else None
                for index, rows in enumerate(self._coordinates)
            ]
            store.promise(partial(self._make_all, rest))

    def _make_all(self, derivations: list[Derivation], store: Store) -> None:
        for derivation in derivations:
            self._make(store, derivation)

    def _make(self, store: Store, derivation: Derivation) -> VoxelSet:
        if derivation in self._made:
            return self._made[derivation]
        if derivation.base:
            base = self._make(store, derivation.base)
            voxels = store.strided(base, tuple(map(int.__floordiv__, derivation.stride, base.stride)))
        elif derivation.output is not None:
            homes = {stride: self._make(store, home) for stride, home in derivation.homes.items()}
            rows = self._coordinates[derivation.output]
            assert rows is not None
            voxels, _ = store.add_rows(rows, self._input.batch_size, derivation.stride, derivation.string_id)
            voxels.homes, voxels.reduction = homes, derivation.reduction
        elif isinstance(self._input, PointSet):
            voxels, _ = store.quantize(self._input, derivation.stride)
            voxels.reduction = derivation.reduction
        else:
            voxels = self._input
        voxels.note_levels(derivation.levels)
        return self._made.setdefault(derivation, voxels)
