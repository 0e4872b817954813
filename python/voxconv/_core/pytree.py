"""Lets PyTorch find the features inside a front end's tensor, and put others in their place.

FSDP2 and `tree_map` look inside pytrees. DistributedDataParallel's search for unused parameters and FSDP's
casts look inside dataclasses instead, so a tensor is both.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from torch.utils import _pytree

from .deferred import Deferred


class Structure:
    """All of a tensor but its features. Two are equal if they have the same rows."""

    def __init__(self, kind: type["PytreeTensor"], state: dict[str, Any]) -> None:
        self.kind, self.state = kind, state

    def fill(self, tensor: "PytreeTensor", features: Any) -> Any:
        vars(tensor).update(self.state, _F=features)
        # A tree's leaves may be mapped to anything, such as their shapes.
        if isinstance(features, torch.Tensor) and features.ndim == 2:
            tensor._follow_features()
        return tensor

    def around(self, features: Any) -> Any:
        return self.fill(object.__new__(self.kind), features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self.state["_rows"] is other.state["_rows"]

    def __hash__(self) -> int:
        return hash(self.state["_rows"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Structure":
        return self


def _flatten(tensor: "PytreeTensor") -> tuple[list[Any], Structure]:
    return [tensor._F], tensor._structure


def _flatten_with_keys(tensor: "PytreeTensor") -> tuple[list[Any], Structure]:
    return [(_pytree.GetAttrKey("F"), tensor._F)], tensor._structure


def _unflatten(leaves: Iterable[Any], structure: Structure) -> Any:
    return structure.around(*leaves)


def _or_from_fields(init: Callable[..., None]) -> Callable[..., None]:
    """`dataclasses.replace()` calls the constructor with the fields."""

    @wraps(init)
    def construct(self: "PytreeTensor", *args: Any, **kwargs: Any) -> None:
        if "_structure" in kwargs:
            kwargs["_structure"].fill(self, kwargs["_F"])
        else:
            init(self, *args, **kwargs)

    return construct


@dataclass(init=False, repr=False, eq=False)
class _Fields:
    _F: torch.Tensor
    _structure: Structure


class _Awaited:
    """Is found only if a tensor lacks its features."""

    def __get__(self, tensor: "PytreeTensor | None", kind: type | None = None) -> Any:
        if tensor is None or tensor._deferred is None:
            raise AttributeError("_F")
        return tensor._deferred.result()


class PytreeTensor(_Fields):
    """Every subclass is a pytree with one leaf, the features `_F`, which have a row for each of `_rows`."""

    _F: torch.Tensor = _Awaited()  # type: ignore[assignment]
    _deferred: Deferred | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _or_from_fields(cls.__init__)  # type: ignore[method-assign]
        if hasattr(_pytree, "GetAttrKey"):
            _pytree.register_pytree_node(cls, _flatten, _unflatten, flatten_with_keys_fn=_flatten_with_keys)
        else:  # before PyTorch 2.3
            getattr(_pytree, "register_pytree_node", _pytree._register_pytree_node)(cls, _flatten, _unflatten)

    def _operand(self) -> torch.Tensor | Deferred:
        """The features, without waiting for them."""
        features: Any = vars(self).get("_F", self._deferred)
        return features

    def _attributes(self) -> dict[str, Any]:
        """`vars(self)`, with the features."""
        if self._deferred:
            self._deferred.result()
        return vars(self)

    @property
    def _structure(self) -> Structure:
        return Structure(
            type(self), {name: value for name, value in self._attributes().items() if name != "_F"}
        )

    @_structure.setter
    def _structure(self, structure: Structure) -> None:
        structure.fill(self, self._F)

    def _follow_features(self) -> None:
        """Checks features that were put in, and takes the coordinates to their device."""
        raise NotImplementedError
