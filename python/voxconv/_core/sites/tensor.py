"""What the tensors of these front ends share, and the row-wise layers that a tape can defer."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor
from torch.nn import BatchNorm1d

from ..context import context_for
from ..deferred import TAPES, Deferred
from ..front_ends import Placing, register_tensor_type
from ..maps import Axes, KernelMap, Reduction
from ..ops.convolution import convolve, convolve_or_defer
from ..ops.norm import batch_norm
from ..pytree import PytreeTensor
from ..sets import VoxelSet
from .coordinates import Coordinates, Spelling, Unread
from .sites import Sites

if TYPE_CHECKING:
    from typing_extensions import Self


Maker = Callable[[Any, Tensor, Coordinates, Axes], Any]
"""As `Placing.make`, but it is given an output's coordinates."""


class SiteTensor(PytreeTensor):
    """Features with a row for each of some coordinates."""

    _SPELLING: ClassVar[Spelling]
    _OWN_ATTRIBUTES: ClassVar[frozenset[str]]
    _rows: Coordinates

    def _with(self, features: Tensor | Deferred) -> "Self":
        """Other features, and all else as it is."""
        raise NotImplementedError

    def _settings(self) -> Hashable:
        """All that layers act on, but for the features and the coordinates."""
        raise NotImplementedError

    def _like(self) -> "Maker":
        """Makes tensors like this traced output. It must not hold this one."""
        raise NotImplementedError

    def _objection(self) -> str:
        """As in `Placing`."""
        return ""

    def _extent(self) -> Axes:
        """As in `Placing`."""
        return ()

    def _afresh(self, features: Tensor, sites: Sites) -> "Self":
        """One with this one's settings and no history."""
        raise NotImplementedError

    def _stride(self) -> Axes | None:
        """That of coordinates which are not in cells."""
        return None

    def _take(self, features: Tensor | Deferred) -> "Self":
        if type(features) is Deferred:
            features.give_to(self)
        else:
            self._F = features  # type: ignore[assignment]
        return self

    def _set_features(self, features: Tensor) -> None:
        self._attributes()["_F"] = features

    def _sites(self) -> Sites:
        """They have been checked against the features."""
        sites, shape = self._rows.sites(self._stride()), self._operand().shape
        if len(shape) != 2 or shape[0] != sites.count:
            raise ValueError(
                f"there are {sites.count} rows of coordinates, but the features are {list(shape)}"
            )
        return sites

    def _follow_features(self) -> None:
        held = self._rows.device()
        if held not in (None, self._F.device):
            self._rows = Coordinates.of(self._rows.tensor().to(self._F.device), self._SPELLING)

    def __getstate__(self) -> dict[str, Any]:
        return self._attributes()

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():  # A peer's pickle has the public names.
            setattr(self, name, value)

    def _convolved(self, weights: Tensor, bias: Tensor | None, pairs: KernelMap | None) -> "Self":
        """With no pairs, a linear layer. The caller gives the result its coordinates."""
        features: Any = self._operand()
        route = pairs or context_for(weights.device)
        return self._with((convolve_or_defer if TAPES else convolve)(features, weights, bias, route))

    def _normalized(self, bn: BatchNorm1d, plain: Callable[[Tensor], Tensor] | None = None) -> "Self":
        features = self._operand()
        if type(features) is Deferred and (made := features.tape.batch_norm(features, bn)):
            return self._with(made)
        features = self._F
        if features.shape[1:] != (bn.num_features,):
            return self._with((plain or bn)(features))
        return self._with(batch_norm(context_for(features.device), features, bn, plain))

    def _rectified(self, in_place: bool) -> "Self":
        features = self._operand()
        made = features.tape.relu(features, in_place) if type(features) is Deferred else None
        return self._with(made or (self._F.relu_() if in_place else self._F.relu()))

    def _plus(self, other: "SiteTensor | Tensor | float") -> "Self":
        """Row by row, whatever the other's coordinates."""
        if not isinstance(other, SiteTensor):
            return self._with(self._F + other)
        ours, theirs = self._operand(), other._operand()
        if type(ours) is not Deferred:
            ours, theirs = theirs, ours
        made = ours.tape.add(ours, theirs, False) if type(ours) is Deferred else None
        return self._with(made or self._F + other._F)


def _open(tensor: SiteTensor) -> tuple[Tensor, VoxelSet]:
    return tensor._F, tensor._sites().voxels


def _rebuilt(example: SiteTensor, features: Tensor, rows: Tensor, reduction: Reduction | None) -> SiteTensor:
    given = Sites.of(rows, example._sites().voxels.stride)
    distinct = Sites(given.store, given.voxels, None, ())
    return example._afresh(given.merged(features, reduction or Reduction.FIRST), distinct)


def _placing(tensor: SiteTensor) -> Placing:
    sites, spelling = tensor._sites(), tensor._SPELLING
    stride, like = sites.voxels.stride, tensor._like()

    def make(input: SiteTensor, features: Tensor, rows: VoxelSet | Tensor, extent: Axes) -> SiteTensor:
        coordinates = (
            Coordinates(spelling, Unread(rows.clone(), stride)) if isinstance(rows, Tensor) else input._rows
        )
        return like(input, features, coordinates, extent)

    own = tensor._OWN_ATTRIBUTES
    attributes = {
        name: value for name, value in vars(tensor).items() if name not in own and value is not None
    }
    return Placing(None, tensor._settings(), attributes, make, tensor._objection(), tensor._extent())


def register(kind: type[SiteTensor], package: str) -> None:
    """Lets export and `compile` take the type."""
    register_tensor_type(kind, package, _open, _rebuilt, _placing)
