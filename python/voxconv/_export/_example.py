"""The input that a model is traced on, whatever its front end."""

from typing import Any, NamedTuple

from torch import Tensor

from .._core.front_ends import TENSOR_TYPES, Placing, TensorType, tensor_type_of
from .._core.maps import Reduction
from .._core.sets import PointSet, VoxelSet


def tensor_type_names() -> str:
    """Such as "a SparseTensor or a TensorField"."""
    return " or ".join(f"a {kind.__name__}" for kind in TENSOR_TYPES) or "a sparse tensor"


class Example(NamedTuple):
    """A front end's tensor, opened."""

    tensor: Any
    features: Tensor
    rows: VoxelSet | PointSet
    kind: TensorType

    @staticmethod
    def of(tensor: object) -> "Example":
        kind = tensor_type_of(tensor)
        if kind is None:
            raise TypeError(f"example must be {tensor_type_names()}, not a {type(tensor).__name__}")
        return Example(tensor, *kind.open(tensor), kind)

    @property
    def dims(self) -> int:
        return len(self.rows.stride)

    def placing(self) -> Placing:
        if self.kind.placing is None:
            raise TypeError(f"plans do not take a {type(self.tensor).__name__}")
        return self.kind.placing(self.tensor)

    def misfit(self) -> str:
        """Why no file can take it as its input, if that is so."""
        stride = list(self.rows.stride)
        if isinstance(self.rows, PointSet):
            return "" if set(stride) == {1} else f"is a field, and must have tensor stride 1, not {stride}"
        if len(self.features) != self.rows.count:
            return "has several rows with the same coordinates"
        if not all(stride):
            return "is globally pooled, and has no voxels"
        return (
            ""
            if self.rows.aligned
            else f"has coordinates that are not multiples of its tensor stride {stride}"
        )

    def rebuilt(self, features: Tensor, coordinates: Tensor, reduction: Reduction | None) -> "Example":
        tensor: Any = self.kind.rebuild(self.tensor, features, coordinates, reduction)
        if self.kind.placing:
            tensor.__dict__.update(self.placing().attributes)
        return Example.of(tensor)

    def copy(self) -> "Example":
        """In a store with no history."""
        return self.rebuilt(self.features.detach().clone(), self.rows.coordinates(), None)


def opened(output: Any) -> tuple[Any, VoxelSet | PointSet | None]:
    """The features and the set of a front end's tensor. Anything else has no set."""
    kind = tensor_type_of(output)
    return kind.open(output) if kind else (output, None)
