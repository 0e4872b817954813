"""Moving, copying and pickling sparse tensors and fields."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import torch

from .._core.pytree import PytreeTensor
from .._core.sets import check_fit
from .._core.transfer import rows_in
from .._core.undo import outside_inference_mode
from ._manager import CoordinateManager
from ._transfer import fallbacks, loaded_manager, manager_on

if TYPE_CHECKING:
    from typing_extensions import Self

_CACHES = ("_coordinates", "_batch_rows")


class Movable(PytreeTensor):
    """Each way of making another tensor keeps the caller's own attributes."""

    _rows: Any
    _manager: CoordinateManager

    def to(self, *args: Any, **kwargs: Any) -> "Self":
        """A new tensor with `F.to(...)`, whose coordinates follow it to its device.

        Tensors that share a manager share one on that device too. A sparse tensor or a field as the argument
        stands for its features.
        """
        given: list[Any] = [value._F if isinstance(value, PytreeTensor) else value for value in args]
        return self._structure.around(self._F.to(*given, **kwargs))

    def cpu(self) -> "Self":
        return self.to("cpu")

    def cuda(self, device: torch.device | str | int | None = None, non_blocking: bool = False) -> "Self":
        return self._structure.around(self._F.cuda(device, non_blocking))

    def pin_memory(self) -> "Self":
        """A new tensor whose features are in page-locked memory."""
        return self._structure.around(self._F.pin_memory())

    def is_pinned(self) -> bool:
        return self._F.is_pinned()

    @property
    def is_cuda(self) -> bool:
        return self._F.is_cuda

    def _follow_features(self) -> None:
        vars(self).pop("_coordinates", None)  # Each tensor has its own copy, which its user may change.
        device = self._F.device
        if device != self._rows.device:
            state = self._portable_state()
            vars(self).clear()
            self._settle(state, manager_on(state["_manager"], device))
        check_fit(self._F, self._rows.count, self._rows.device)

    def _portable_state(self) -> dict[str, Any]:
        """The attributes, with nothing that ties them to a device but tensors, sets and the manager."""
        state = {name: value for name, value in self._attributes().items() if name not in _CACHES}
        return {**state, "_fallbacks": fallbacks(self._manager._store, self._rows)}

    def _settle(self, state: dict[str, Any], manager: CoordinateManager) -> None:
        """Takes on a portable state, in a manager that is on its features' device."""
        store, device = manager._store, state["_F"].device
        # What is cached must serve a later gradient.
        with outside_inference_mode():
            for voxels in state["_fallbacks"]:
                rows_in(store, voxels, device)
            rows = rows_in(store, state["_rows"], device)
        vars(self).update(state, _rows=rows, _manager=manager)
        del vars(self)["_fallbacks"]

    def __getstate__(self) -> dict[str, Any]:
        return {**self._portable_state(), "_manager": self._manager._store}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_rows" in state:
            self._settle(state, loaded_manager(state["_manager"], state["_F"].device))
        else:  # An older pickle, which has called the constructor.
            vars(self).update(state)

    def __copy__(self) -> "Self":
        return self._structure.around(self._F)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Self":
        """Coordinates never change, so the copy stays in the same manager."""
        made = memo[id(self)] = object.__new__(type(self))
        for name, value in self._attributes().items():
            if name not in _CACHES:
                vars(made)[name] = value if name in ("_rows", "_merged") else deepcopy(value, memo)
        return made
