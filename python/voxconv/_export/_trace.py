"""Traces a model on several inputs, since the file must hold for all."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import zip_longest

import torch
from torch.nn import Module

from .._core.graph import STEPS
from .._core.maps import Reduction, VoxelGrid
from .._core.model import ModelInput
from .._core.precision import allows_tf32
from .._core.undo import Result, Undo, hold, set_eval_mode, undoing
from ._check import Mismatch, Output, Probe, compare
from ._counts import Counts, Decoy
from ._example import Example
from ._file import Listing, build, listing_of
from ._outputs import Leaf, leaves_of, values_in
from ._tracer import Forward, Tracer, Unfinished
from ._unseen import TRACING, tracing

_VARIES = "it computes differently on another input: it depends on a count of rows, or is random"


def _restore(buffer: torch.Tensor, values: torch.Tensor) -> None:
    once = tuple(slice(None if step else 1) for step in buffer.stride())  # An expanded axis has one element.
    buffer.data[once].copy_(values[once])  # unseen by autograd, which may have saved the buffer


def evaluating(model: Module, work: Callable[[], Result]) -> Result:
    """Runs `work()` in eval mode. Afterwards each buffer has its values again."""

    def in_eval_mode(undo: Undo) -> Result:
        hold(undo, TRACING)  # Another thread's export may have switched this model.
        dense = [buffer for buffer in model.buffers() if buffer.layout == torch.strided]
        undo += [partial(_restore, buffer, buffer.clone()) for buffer in dense]
        set_eval_mode(undo, model)
        return tracing(work, grad_mode=False)

    return undoing(in_eval_mode)


def for_probes(input: ModelInput) -> ModelInput:
    """Probes are in units of voxels, and nothing of them is cropped or capped."""
    return input._replace(grid=VoxelGrid(), classes=(), class_codes=(), max_points_per_voxel=0, max_voxels=0)


class Trace:
    """The steps of `forward` on the example. `listing` has its weights in `dtype`.

    Without `dense_layers`, a dense array can only be an output.
    """

    def __init__(
        self, model: Module, forward: Forward, example: Example, dtype: torch.dtype, dense_layers: bool = True
    ) -> None:
        self.example, self._forward, self._dtype = example, forward, dtype
        self._new_tracer = partial(Tracer, model, forward, dense_layers=dense_layers)
        self.tracer = tracer = self._new_tracer(example.copy(), Counts())
        self._always_draws = True  # Another thread may draw random numbers during some of the runs.
        try:
            self.tree = tracer.run()
        except Unfinished as unfinished:
            error = unfinished.__cause__ or unfinished
            raise error from error.__cause__
        self.leaves = list(leaves_of(self.tree))
        self.listing = listing_of(tracer.graph, self.leaves, dtype)
        self.reduction, self.input_voxels = tracer.sparse.reduction, tracer.sparse.input_voxels
        # The model's own constants may then fit only the example's batch and bounds.
        self.is_tied = tracer.sparse.has_top_k or any(leaf.grid or leaf.maps for leaf in self.leaves)
        # TF32 keeps as many digits as fp16.
        tf32 = allows_tf32(example.features) or tracer.graph.may_use_tf32
        self._dtypes = [*tracer.translator.dtypes, *[torch.float16] * tf32]

    def listing_in(self, dtype: torch.dtype) -> Listing:
        return self.listing if dtype == self._dtype else listing_of(self.tracer.graph, self.leaves, dtype)

    def checked_listing(self, dtype: torch.dtype) -> Listing:
        """With the maps in the place of their boxes, which rounding decides where a map is flat."""
        leaves = [part for leaf in self.leaves for part in leaf.maps or [leaf]]
        if len(leaves) == len(self.leaves):
            return self.listing_in(dtype)
        return listing_of(
            self.tracer.graph, [leaf._replace(name=str(n)) for n, leaf in enumerate(leaves)], dtype
        )

    def _tracer_on(self, input: Example, decoy: Decoy | None = None) -> Tracer:
        most_steps = 2 * self.tracer.steps + 1000 if decoy else float("inf")
        return self._new_tracer(input, Counts(self.tracer.counts, decoy), most_steps)

    def _repeat(self, tracer: Tracer) -> list[Leaf]:
        leaves = list(leaves_of(tracer.run()))
        self._always_draws &= tracer.has_drawn
        listing = listing_of(tracer.graph, leaves, self._dtype)
        for first, second in zip_longest(self.listing.entries, listing.entries):
            if first != second:
                raise (first or second).place.refusal(_VARIES)
        if listing.outputs != self.listing.outputs:
            raise tracer.graph.place.refusal(_VARIES)
        return leaves

    def _repeat_on(self, input: Example) -> list[Leaf]:
        try:
            return self._repeat(self._tracer_on(input))
        except Unfinished as unfinished:
            error = unfinished.__cause__
            reason = f"it fails on a test input of {input.rows.count} rows, but a file must take any: {error}"
            raise ValueError(f"cannot export the model: {reason}") from error

    def _repeat_with_decoy(self, input: Example, decoy: Decoy) -> None:
        tracer = self._tracer_on(input, decoy)
        try:
            self._repeat(tracer)
        except Unfinished as unfinished:
            # A loop over the batch items runs past them. Had it led to the output, the inputs' traces would
            # have differed. And a model need not work on an empty selection.
            if decoy.value and not decoy.of_items:
                raise (tracer.counts.reader or tracer.graph.place).refusal(_VARIES) from unfinished.__cause__

    def _probe(self, points: int, batch_size: int, seed: int = 0) -> Probe:
        if self.is_tied:
            return Probe.within(self.example, points, seed)
        generative = sum(entry.fields.get("output") == "reached" for entry in self.listing.entries)
        return Probe.unlike(self.example, points, batch_size, seed, compact=generative > 2)

    def _confirm(self, reduction: Reduction, points: int) -> None:
        """Raises unless other inputs, and other counts, give the same steps."""
        example, single = self.example, self._probe(points, 1)
        self._repeat_on(single.input_like(example, reduction))
        if not self.is_tied:
            with suppress(Unfinished):  # A model may need more than one row, but must not treat it otherwise.
                self._repeat(self._tracer_on(self._probe(1, 1).input_like(example, reduction)))
        if self._always_draws and self.tracer.has_drawn:
            raise self.tracer.graph.place.refusal("it draws random numbers from NumPy or Python in eval mode")
        for decoy in self.tracer.counts.decoys():
            self._repeat_with_decoy(single.input_like(example, reduction), decoy)

    def _expected(self, probe: Probe, reduction: Reduction) -> list[Output]:
        """What the untraced model gives."""
        traced = probe.input_like(self.example, reduction)
        leaves = self._repeat_on(traced)
        values = values_in(self.tree, self._forward(probe.input_like(self.example, reduction).tensor))
        return [
            Output.of_model(part, part.value if leaf.maps else value, probe)
            for leaf, value in zip(leaves, values, strict=True)
            for part in leaf.maps or [leaf]
        ]

    def verify(self, input: ModelInput, in_order: bool = False) -> tuple[Probe, list[Output]]:
        """Raises unless the file holds for other inputs. Returns one, with what the C runtime gives for it.

        Where a model has a threshold, a rounding may cross it. Such a model gets further, smaller inputs. A
        step that the trace missed would show on all. With `in_order` the rows' order must agree too.
        """
        points, batch_size = (
            min(max(self.example.rows.count, 300), 1500),
            2 + (self.example.rows.batch_size != 3),
        )
        file = build(for_probes(input), self.checked_listing(self._dtype))
        jumps = self.listing.has("prune") or any(
            e.fields.get("function") in STEPS for e in self.listing.entries
        )
        mismatches = []
        for attempt in range(5 if jumps else 1):
            probe = self._probe(max(points >> 2 * attempt, 12), batch_size, 1 + attempt)
            expected = self._expected(probe, input.reduction)
            if not attempt:
                self._confirm(input.reduction, points)
            try:
                found = compare(file, probe, expected, self._dtypes)
                outputs = zip(self.leaves, found, expected, strict=True)
                if in_order and not all(leaf.is_sorted or a.has_order_of(b) for leaf, a, b in outputs):
                    raise Mismatch(", a plan gives its rows in another order")
                return probe, found
            except Mismatch as mismatch:
                mismatches.append(str(mismatch))
        raise ValueError(f"cannot export the model: on a test input{mismatches[0]}")
