"""A traced module as a plan: from a front end's tensor to what the module would return."""

import re
from functools import cache
from typing import Any, TypeAlias

import torch

from .. import _native
from .._core.maps import Reduction, VoxelGrid
from .._core.model import Matrix, ModelInput
from .._core.precision import allows_tf32
from .._core.sets import PointSet, VoxelSet
from .._export._example import Example
from .._export._file import Listing, build, listing_of
from .._export._memory import storage_of
from .._export._outputs import Leaf, filled, hollow
from .._export._trace import Trace
from .._export._unseen import tracing
from ._call import NEEDS_GRADIENTS, Call, Eager, Refusal
from ._extents import Extents, without_upper_bounds
from ._forms import formed, forms_of
from ._frames import Frames
from ._sets import Derivations, Sets
from ._snapshot import Snapshot

Outline: TypeAlias = list[object]
_FOR_EXPORT = re.compile("^cannot export |; choose the outputs with forward=|, which forward= can leave out")


class Stale(Exception):
    """The module has changed since it was traced."""


def _outline(listing: Listing) -> Outline:
    """All but the values of the weights."""
    entries = [
        {key: value[1:] if isinstance(value, Matrix) else value for key, value in entry.fields.items()}
        for entry in listing.entries
    ]
    return [*entries, *listing.outputs]


def _one_dtype(trace: Trace) -> torch.dtype:
    """A plan has one precision, which must be the module's in every step."""
    computed = trace.tracer.translator.computed_in
    ends = [leaf.node for leaf in trace.leaves]
    dtypes = {computed[node] for node in trace.tracer.graph.leading_to(ends) if node in computed}
    if not all(node.original for node in ends) or not dtypes:
        dtypes.add(trace.example.features.dtype)
    least = max(torch.finfo(dtype).eps for dtype in dtypes)
    dtypes |= {dtype for dtype in trace.tracer.translator.dtypes if torch.finfo(dtype).eps > least}
    if len(dtypes) > 1:
        raise Refusal(f"it computes in {' and '.join(sorted(map(str, dtypes)))}, but a plan in one type")
    return dtypes.pop()


def _check(trace: Trace, snapshot: Snapshot, is_whole: bool) -> None:
    """Only the caller's own input has been through the module so far, so its state is as it should be."""
    tracer = trace.tracer
    given, sets = tracer.input, tracer.graph.sets
    if tracer.has_changed_input() or given.placing().attributes:
        raise Refusal("it changes its input in place")
    if tracer.written & set(map(storage_of, snapshot.tensors)):
        raise Refusal("it writes to a buffer, which a plan would not")
    containers = tracer.outputs.containers
    if len(set(map(id, containers))) < len(containers) or snapshot.has_any_of(containers):
        raise Refusal("it gives a list or a dictionary that something else holds too")
    if not all(held.count for held in sets):
        raise Eager("a layer's output was empty")
    if isinstance(given.rows, VoxelSet) and any(isinstance(held, PointSet) for held in sets):
        raise Refusal("it uses the points that its input was made from")
    if not is_whole and len({rows for rows in sets.values() if isinstance(rows, VoxelSet)}) < 2:
        raise Refusal("it works on one set of voxels, whose maps it shares with other modules")


class Program:
    """Unless its `outline` is the `verified` one, it is checked on other inputs first, as by export()."""

    def __init__(
        self, call: Call, input: Example, snapshot: Snapshot, is_whole: bool, verified: Outline | None
    ) -> None:
        device = input.features.device

        def make() -> None:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                self._make(call, input, snapshot, is_whole, verified)

        try:
            tracing(make, torch.is_grad_enabled())
        except (Eager, Refusal):
            raise
        except Exception as error:  # The module has just run, so the fault is the trace's.
            raise Refusal(_FOR_EXPORT.sub("", str(error))) from None
        self.served = 0

    def _make(
        self, call: Call, input: Example, snapshot: Snapshot, is_whole: bool, verified: Outline | None
    ) -> None:
        wide = torch.promote_types(input.features.dtype, torch.float32)
        trace = Trace(call.module, call.run_on, input, wide, dense_layers=False)
        _check(trace, snapshot, is_whole)
        dtype, given = _one_dtype(trace), trace.tracer.input
        self._derivations = derivations = Derivations(trace) if given.placing().store else None
        self._on_input = [leaf.node.rows is given.rows for leaf in trace.leaves]
        self._sorted = [index for index, leaf in enumerate(trace.leaves) if leaf.is_sorted]
        self._forms = forms_of(trace.leaves, given)
        self._tree = hollow(trace.tree)
        self._batch_size = input.rows.batch_size if trace.is_tied else None

        channels = input.features.shape[1]
        reduction = Reduction.FIRST if trace.reduction is None else trace.reduction  # Voxels are distinct.
        names = tuple(f"column{input.dims + index}" for index in range(channels))
        described = ModelInput(
            input.dims, VoxelGrid(), reduction, names, [1] * channels, tensor_stride=input.rows.stride
        )
        self.outline = _outline(trace.listing)
        if self.outline != verified:
            trace.verify(described, in_order=True)
        listing = trace.listing
        if derivations and derivations.extra_outputs:
            extra = [Leaf("", node, None) for node in derivations.extra_outputs]
            listing = listing_of(trace.tracer.graph, [*trace.leaves, *extra], wide)
        outputs = [output._replace(name=str(index)) for index, output in enumerate(listing.outputs)]
        tf32, listing = (
            allows_tf32(input.features) and dtype == torch.float32,
            Listing(listing.entries, outputs),
        )
        self._frames = Frames(build(described, listing), dtype, tf32)
        self._extents = Extents(trace)
        if self._extents.may_vary:
            self._unbounded = cache(
                lambda: Frames(build(described, without_upper_bounds(listing)), dtype, tf32)
            )

    def run(self, input: Example, snapshot: Snapshot) -> Any:
        """Raises Stale, or Eager for an input that the module must see to itself."""
        if self._batch_size not in (None, input.rows.batch_size):
            raise Eager(f"its plan is for batches of {self._batch_size}")
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in snapshot.tensors):
            raise Eager(NEEDS_GRADIENTS)
        placing, frames = input.placing(), self._frames
        store, is_resized = placing.store, placing.extent != self._extents.traced
        if is_resized:
            if not self._extents.may_vary:
                raise Eager(f"it uses the size of its grid, and its plan is for {list(self._extents.traced)}")
            frames = self._unbounded()
        if self._derivations and store:
            self._derivations.check(store, input.rows)

        def check() -> None:
            if not snapshot.holds():
                raise Stale
            if isinstance(input.rows, PointSet) and not input.rows.positions.isfinite().all():
                raise Eager("its input has a point that is not finite")
            if is_resized and isinstance(input.rows, VoxelSet):
                self._extents.check(placing.extent, input.rows)

        try:
            results = frames.run(input, check)
        except (_native.Error, torch.cuda.OutOfMemoryError) as error:
            raise Eager(f"its plan failed: {error}") from None
        for index in self._sorted:
            results[index] = results[index].sorted()
        outputs = list(zip(self._forms, results, strict=False))  # The rest are for their coordinates.
        if any(len(result.values) == 1 and form.shape[0] < 0 for form, result in outputs):
            raise Eager("an output has one row, and so may lose an axis")
        rows: list[Any] = [result.voxels for result in results]
        sets = Sets(self._derivations, input.rows, rows) if self._derivations else None
        if sets and store:
            rows = sets.of_outputs(store)
        else:
            rows = [None if on_input else own for on_input, own in zip(self._on_input, rows, strict=True)]
        values = [input.tensor]
        for (form, result), voxels in zip(outputs, rows, strict=True):
            values.append(
                formed(form, result.values, voxels, input, values, placing.extent if is_resized else ())
            )
        if sets and store:
            sets.promise_the_rest(store)
        self.served += 1
        return filled(self._tree, iter(values[1:]))
