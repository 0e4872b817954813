"""Traces a model on several inputs, since the file must hold for all."""

from contextlib import suppress
from itertools import zip_longest

import torch
from torch.nn import Module

from .._core.graph import Node
from .._core.maps import Reduction
from .._core.precision import allows_tf32
from .._core.sets import VoxelSet
from ._check import Output, Probe
from ._counts import Counts, Decoy
from ._example import Example, opened
from ._file import Entry, entries_of
from ._tracer import Tracer, Unfinished

_VARIES = "it computes differently on another input: it depends on a count of rows, or is random"


class Trace:
    """The model's steps on the example. `entries` have their weights in `dtype`."""

    def __init__(self, model: Module, example: Example, dtype: torch.dtype) -> None:
        self._model, self._example, self._dtype = model, example, dtype
        tracer = Tracer(model, example.copy(), Counts())
        try:
            self._output = tracer.run()
        except Unfinished as unfinished:
            error = unfinished.__cause__ or unfinished
            raise error from error.__cause__
        self._graph, self._counts, self._steps = tracer.graph, tracer.counts, tracer.steps
        self.entries = entries_of(self._graph, self._output, dtype)
        self.channels = self._output.channels
        self.reduction = tracer.sparse.reduction
        # TF32 keeps as many digits as fp16.
        self.dtypes = [*tracer.dtypes, *[torch.float16] * allows_tf32(example.features)]

    def entries_in(self, dtype: torch.dtype) -> list[Entry]:
        return self.entries if dtype == self._dtype else entries_of(self._graph, self._output, dtype)

    def _repeat(self, tracer: Tracer) -> Node:
        output = tracer.run()
        for first, second in zip_longest(self.entries, entries_of(tracer.graph, output, self._dtype)):
            if first != second:
                raise (first or second).place.refusal(_VARIES)
        return output

    def _repeat_on(self, input: Example) -> Node:
        try:
            return self._repeat(Tracer(self._model, input, Counts(self._counts)))
        except Unfinished as unfinished:
            error = unfinished.__cause__
            reason = f"it fails on a test input of {input.rows.count} rows, but a file must take any: {error}"
            raise ValueError(f"cannot export the model: {reason}") from error

    def _repeat_with_decoy(self, input: Example, decoy: Decoy) -> None:
        tracer = Tracer(self._model, input, Counts(self._counts, decoy), 2 * self._steps + 1000)
        try:
            self._repeat(tracer)
        except Unfinished as unfinished:
            # A loop over the batch items runs past them. Had it led to the output, the inputs' traces would
            # have differed. And a model need not work on an empty selection.
            if decoy.value and not decoy.of_items:
                raise (tracer.counts.reader or tracer.graph.place).refusal(_VARIES) from unfinished.__cause__

    def confirm(self, reduction: Reduction) -> tuple[Probe, Output]:
        """Raises unless other inputs give the same steps. Returns one, with the untraced model's output."""
        example = self._example
        points = min(max(example.rows.count, 300), 1500)
        probe = Probe.unlike(example, points, 2 if example.rows.batch_size == 3 else 3)
        output = self._repeat_on(probe.input_like(example, reduction))
        single = Probe.unlike(example, points, 1)
        self._repeat_on(single.input_like(example, reduction))
        with suppress(Unfinished):  # A model may need more than one row, but must not treat it otherwise.
            lone = Probe.unlike(example, 1, 1).input_like(example, reduction)
            self._repeat(Tracer(self._model, lone, Counts(self._counts)))
        for decoy in self._counts.decoys():
            self._repeat_with_decoy(single.input_like(example, reduction), decoy)

        features, rows = opened(self._model(probe.input_like(example, reduction).tensor))
        if not isinstance(output.rows, VoxelSet):
            return probe, Output.of(features, None)
        return probe, Output.of(features, (rows or output.rows).coordinates())
