"""Notes convolutions, and the batch norms, additions and ReLUs that follow them.

While any is waiting, a torch function mode runs them all before the model's next use of PyTorch. So the model
cannot change their inputs through PyTorch in between, nor see their effects missing.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from threading import RLock, get_ident
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_torch_function_enabled, _len_torch_dispatch_stack, _len_torch_function_stack
from torch.nn import BatchNorm1d, Parameter
from torch.overrides import TorchFunctionMode

from ... import _native
from ..._core.caches import capture_on, stream_of
from ..._core.context import context_for
from ..._core.deferred import TAPES, Deferred, Tape, current_tape
from ..._core.front_ends import uses_extent
from ..._core.maps import Axes, KernelMap
from ..._core.observed import unobserved
from ..._core.ops.modes import is_transformed, is_unwatched
from ..._core.precision import autocast_dtype_on
from ..._core.sets import VoxelSet
from ..._core.sites.coordinates import Coordinates
from ..._core.undo import Undo, outside_inference_mode, undoing
from .levels import Levels
from .segments import run_steps
from .steps import Convolution, Norm, Plain, Step, Value

# The steps that run together. The first are few, so that the GPU starts soon.
_FEWEST_STEPS, _MOST_STEPS = 3, 32
_PLAIN_TYPES = (Tensor, Parameter)
_LEARNED = {"weight", "bias"}  # Pruning or a parametrisation changes these.
_PLAIN_OR_NONE = (*_PLAIN_TYPES, type(None))
_READ_NO_VALUES = {
    uses_extent,
    Coordinates._read,
    VoxelSet.kernel_map,
    Tensor.permute,
    Tensor.view,
    *(getattr(Tensor, name).__get__ for name in ("shape", "dtype", "device", "ndim", "is_cuda")),
}
_autograd: Any = torch._C._autograd


def _has_saved_tensor_hooks() -> bool:
    """A checkpoint has them. It runs its layers again with no tape, and they must save the same tensors."""
    if hasattr(_autograd, "_top_saved_tensors_default_hooks"):
        return _autograd._top_saved_tensors_default_hooks(True) is not None
    if not _autograd._saved_tensors_hooks_is_enabled():
        return True
    return undoing(_refuses_to_disable_hooks)


def _refuses_to_disable_hooks(undo: Undo) -> bool:
    undo.append(_autograd._saved_tensors_hooks_enable)  # They are disabled even by a call that raises.
    try:
        _autograd._saved_tensors_hooks_disable("")
    except RuntimeError:
        return True
    return False


def _is_plain_training() -> bool:
    return (
        torch.is_grad_enabled()
        and _is_torch_function_enabled()
        and not (
            is_transformed()
            or _len_torch_dispatch_stack()
            or _has_saved_tensor_hooks()
            or torch.is_anomaly_enabled()
        )
    )


@unobserved
def _are_plain(*tensors: Tensor | None) -> bool:
    return all(t is None or (type(t) in _PLAIN_TYPES and t.is_contiguous()) for t in tensors)


class _Guard(TorchFunctionMode):
    def __init__(self, run_waiting: Callable[[], None]) -> None:
        self._run_waiting = run_waiting

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in _READ_NO_VALUES:
            self._run_waiting()
        return func(*args, **(kwargs or {}))


class Recorder(Tape):
    """For one call in one thread. Others may only ask for its results."""

    def __init__(self, levels: Levels, lone: set[int]) -> None:
        """`lone` has the numbers of the convolutions that had nothing to be fused with in earlier calls."""
        self._lone, self._convolutions = lone, 0
        self.has_recorded = False
        self._levels = levels
        self._thread, self._lock = get_ident(), RLock()
        self._is_open = True
        self._guard: _Guard | None = None  # while it is among PyTorch's modes
        self._steps: list[Step] = []
        self._deferred: list[Deferred] = []
        self._counters: list[Tensor] = []  # of the norms' batches
        self._enough = _FEWEST_STEPS
        self._place: tuple[torch.device, int] = (
            torch.device("cpu"),
            0,
        )  # of the waiting steps, with the stream

    def run(self, forward: Callable[[], Any]) -> Any:
        def recorded(undo: Undo) -> Any:
            undo.append(self._leave)
            TAPES[self._thread] = self
            return forward()

        return undoing(recorded)

    def _leave(self) -> None:
        TAPES.pop(self._thread, None)
        self.close()

    def close(self) -> None:
        """Later layers run at once."""
        self._is_open = False
        self.flush()

    def stride(self, voxels: _native.Coords, factors: Axes) -> _native.Coords:
        return self._levels.stride(voxels, factors)

    def convolve(
        self,
        features: Tensor | Deferred,
        weights: Tensor,
        bias: Tensor | None,
        pairs: KernelMap | _native.Context,
    ) -> Deferred | None:
        if self._convolutions + 1 in self._lone:
            self.flush()
            self._convolutions += 1
            return None
        made = self._defer(features, weights, bias, pairs) if self._may_defer(weights, bias) else None
        self._convolutions += 1
        return made

    def _may_defer(self, weights: Tensor, bias: Tensor | None) -> bool:
        if not (self._is_open and _len_torch_function_stack() == bool(self._guard) and _is_plain_training()):
            return False
        return type(weights) in _PLAIN_TYPES and type(bias) in _PLAIN_OR_NONE

    @unobserved
    def _defer(
        self,
        features: Tensor | Deferred,
        weights: Tensor,
        bias: Tensor | None,
        pairs: KernelMap | _native.Context,
    ) -> Deferred | None:
        place = weights.device, stream_of(weights.device)
        if place != self._place or self._has_enough():
            self._run_waiting()
            self._place = place
        source = self._source(features)
        dtype = autocast_dtype_on(weights.is_cuda, features.dtype)
        if source is None or not weights.ndim or (place[1] and capture_on(place[0])):
            return None
        if features.dtype != (dtype or weights.dtype):
            if dtype is None or type(source) is Value:
                return None
            source = source.to(dtype)  # type: ignore[union-attr]
        shape = pairs.rows if type(pairs) is KernelMap else features.shape[0], weights.shape[-1]
        step = Convolution(pairs, dtype, weights.dtype)
        made = Deferred(self, self._note(step, [source, weights, bias]), shape, dtype or step.weights_dtype)
        self._deferred.append(made)
        self.has_recorded = True
        if not self._guard:
            self._guard = _Guard(self._run_waiting)
            torch._C._push_on_torch_function_stack(self._guard)
        return made

    def batch_norm(self, features: Deferred, bn: BatchNorm1d) -> Deferred | None:
        learned, kept = bn._parameters, bn._buffers
        if not (
            self._may_follow(features) and is_unwatched(bn) and learned.keys() == _LEARNED and len(kept) == 3
        ):
            return None
        if bn.momentum is None:
            return None
        weight, bias = learned["weight"], learned["bias"]
        mean, variance, counter = kept["running_mean"], kept["running_var"], kept["num_batches_tracked"]
        if (
            features.shape[0] < 2
            or features.shape[1] != bn.num_features
            or bn.track_running_stats == (mean is None)
        ):
            return None
        if not _are_plain(weight, bias, mean, variance):
            return None
        if bn.training and counter is not None:
            self._counters.append(counter)
        step = Norm(
            context_for(self._place[0]), (mean, variance), bn.training or mean is None, bn.momentum, bn.eps
        )
        return self._follow(features, step, [features.value, weight, bias, None], False)

    def add(self, features: Deferred, other: Tensor | Deferred, in_place: bool) -> Deferred | None:
        source = self._addend(features, other) if self._may_follow(features) else None
        if source is None or features.value is None:
            return None
        return self._follow(features, Plain(torch.add), [features.value, source], in_place)

    def relu(self, features: Deferred, in_place: bool) -> Deferred | None:
        if not self._may_follow(features):
            return None
        return self._follow(features, Plain(torch.relu), [features.value], in_place)

    def flush(self) -> None:
        try:
            self._run_unobserved()
        finally:
            # It is out of the stack while it handles a function, and may be under a mode of the model's.
            modes = _len_torch_function_stack()
            if modes and torch._C._get_function_stack_at(modes - 1) is self._guard:
                torch._C._pop_torch_function_stack()
                self._guard = None

    @unobserved
    def _run_unobserved(self) -> None:
        self._run_waiting()

    @unobserved
    def _addend(self, features: Deferred, other: Tensor | Deferred) -> Value | Tensor | None:
        source = self._source(other)
        fits = source is not None and (other.shape, other.dtype) == (features.shape, features.dtype)
        return source if fits else None

    def _source(self, features: Tensor | Deferred) -> Value | Tensor | None:
        if type(features) is Deferred:
            return features.value if features.tape is self and features.value else features.result()
        plain: Any = features
        if type(plain) not in _PLAIN_TYPES:
            return None
        return plain if plain.is_cuda or plain.grad_fn else plain.clone()  # NumPy may write to it unseen.

    def _may_follow(self, features: Deferred) -> bool:
        return features.value is not None and get_ident() == self._thread and _is_plain_training()

    def _has_enough(self) -> bool:
        """A residual may still be wanted, unless a ReLU came last."""
        count = len(self._steps)
        if count < self._enough or (count < 2 * self._enough and len(self._steps[-1].inputs) > 1):
            return False
        self._enough = min(2 * self._enough, _MOST_STEPS)
        return True

    def _note(self, step: Step, inputs: list[Any]) -> Value:
        for value in inputs:
            if type(value) is Value:
                value.readers += 1
        step.inputs, step.out = inputs, Value()
        self._steps.append(step)
        return step.out

    def _follow(self, features: Deferred, step: Step, inputs: list[Any], in_place: bool) -> Deferred:
        if in_place:
            features.value = self._note(step, inputs)
            return features
        made = Deferred(self, self._note(step, inputs), features.shape, features.dtype)
        self._deferred.append(made)
        return made

    def _run_waiting(self) -> None:
        with self._lock:
            if self._steps:
                self._run_steps()

    def _run_steps(self) -> None:
        steps, deferred, counters = self._steps, self._deferred, self._counters
        self._steps, self._deferred, self._counters = [], [], []
        if len(steps) == 1 and self._is_open:
            self._lone.add(self._convolutions)
        held = []
        for features in deferred:
            value, features.value = features.value, None
            if features.is_held():
                value.is_held = True
                held.append((features, value))
        if _is_plain_training() and stream_of(self._place[0]) == self._place[1]:
            _run(steps, counters)
        else:
            _run_as_when_noted(steps, counters, *self._place)
        for features, value in held:
            features.settle(value.tensor)


def _run(steps: list[Step], counters: list[Tensor]) -> None:
    run_steps(steps)
    if counters:
        calls = Counter(counters)
        torch._foreach_add_(list(calls), list(calls.values()))


def _run_as_when_noted(steps: list[Step], counters: list[Tensor], device: torch.device, stream: int) -> None:
    """The model has entered a context of PyTorch's since."""
    with outside_inference_mode(), torch._C._DisableFuncTorch(), ExitStack() as contexts:
        if _has_saved_tensor_hooks() and _autograd._saved_tensors_hooks_is_enabled():
            contexts.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach))
        if stream_of(device) != stream:
            own = torch.cuda.ExternalStream(stream, device) if stream else torch.cuda.default_stream(device)
            contexts.callback(own.synchronize)
            contexts.enter_context(torch.cuda.stream(own))
        _run(steps, counters)


def settle_tape() -> None:
    """Takes the thread's tape, if any, out of PyTorch's modes."""
    if tape := current_tape():
        tape.flush()
