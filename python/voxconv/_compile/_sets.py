"""The sets that a module leaves in its input's store, made again after a plan has run in its place.

Later layers find them by their names and by how they are related, so both are as in the trace.
"""

from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from .._core.graph import Node, Rows
from .._core.maps import Axes, Reduction
from .._core.sets import GONE, PointSet, VoxelSet
from .._core.store import Store
from .._export._example import opened
from .._export._outputs import Leaf
from .._export._trace import Trace
from ._call import Eager, Refusal


@dataclass(eq=False)
class Recipe:
    """For a level of `base`, or the voxels of a plan's `output`, or else the input's own voxels."""

    stride: Axes
    string_id: str
    levels: list[Axes]
    reduction: Reduction | None
    base: "Recipe | None" = None
    output: int | None = None
    homes: "dict[Axes, Recipe]" = field(default_factory=dict)


class Recipes:
    """The plan needs `extra_outputs` after the trace's, for the coordinates of sets that no output is on."""

    def __init__(self, trace: Trace) -> None:
        given, graph = trace.tracer.input, trace.tracer.graph
        store = given.placing().store
        self.extra_outputs: list[Node] = []
        self.used_history = store.used_history
        made: dict[VoxelSet, Recipe] = {}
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

        def recipe_of(voxels: VoxelSet) -> Recipe:
            if voxels not in made:
                recipe = made[voxels] = Recipe(*voxels.name, list(voxels.levels), voxels.reduction)
                if voxels.base:
                    recipe.base = recipe_of(voxels.base)
                elif voxels is not given.rows and quantized.get(voxels.stride) is not graph.rows_of(voxels):
                    recipe.output = output_on(graph.rows_of(voxels))
                    recipe.homes = {stride: recipe_of(home) for stride, home in voxels.homes.items()}
            return made[voxels]

        def of_output(leaf: Leaf) -> Recipe | None:
            rows = leaf.node.rows if leaf.is_split else opened(leaf.value)[1]
            return recipe_of(rows) if isinstance(rows, VoxelSet) and any(rows.stride) else None

        self.input = recipe_of(given.rows) if isinstance(given.rows, VoxelSet) else None
        self.of_outputs = [of_output(leaf) for leaf in trace.leaves]
        self.named = [recipe_of(voxels) for voxels in store.voxel_sets.named if any(voxels.stride)]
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
        self, recipes: Recipes, input: VoxelSet | PointSet, coordinates: list[Tensor | None]
    ) -> None:
        self._recipes, self._input, self._coordinates = recipes, input, coordinates
        self._made: dict[Recipe, VoxelSet] = {}

    def of_outputs(self, store: Store) -> list[VoxelSet | None]:
        if self._recipes.input:
            self._make(store, self._recipes.input)
        return [self._make(store, recipe) if recipe else None for recipe in self._recipes.of_outputs]

    def promise_the_rest(self, store: Store) -> None:
        """Few callers use the others, so they are made when the store is next asked for a set."""
        is_named = "#" not in self._input.name[1]  # Else its levels have no lasting names either.
        rest = [r for r in self._recipes.named if r not in self._made and (is_named or not r.base)]
        if rest:
            needed = {recipe.output for recipe in self._recipes.all if recipe not in self._made}
            self._coordinates = [
                rows.clone() if rows is not None and index in needed else None
                for index, rows in enumerate(self._coordinates)
            ]
            store.promise(partial(self._make_all, rest))

    def _make_all(self, recipes: list[Recipe], store: Store) -> None:
        for recipe in recipes:
            self._make(store, recipe)

    def _make(self, store: Store, recipe: Recipe) -> VoxelSet:
        if recipe in self._made:
            return self._made[recipe]
        if recipe.base:
            base = self._make(store, recipe.base)
            voxels = store.strided(base, tuple(map(int.__floordiv__, recipe.stride, base.stride)))
        elif recipe.output is not None:
            homes = {stride: self._make(store, home) for stride, home in recipe.homes.items()}
            rows = self._coordinates[recipe.output]
            assert rows is not None
            voxels, _ = store.add_rows(rows, self._input.batch_size, recipe.stride, recipe.string_id)
            voxels.homes, voxels.reduction = homes, recipe.reduction
        elif isinstance(self._input, PointSet):
            voxels, _ = store.quantize(self._input, recipe.stride)
            voxels.reduction = recipe.reduction
        else:
            voxels = self._input
        for stride in recipe.levels:
            voxels.levels.setdefault(stride, GONE)
        return self._made.setdefault(recipe, voxels)
