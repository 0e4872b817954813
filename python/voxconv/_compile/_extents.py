"""Lets a plan serve grids of other sizes than the traced one, where neither would crop any output."""

from .. import _native
from .._core.maps import Axes, KernelShape
from .._core.sets import VoxelSet
from .._export._file import Listing
from .._export._trace import Trace
from ._call import Eager

_WITHOUT_END = 1 << 30


def _unbounded(kernel: object) -> object:
    """Outputs below 0 are still cropped."""
    if isinstance(kernel, KernelShape) and kernel.extent:
        return kernel._replace(extent=(_WITHOUT_END,) * len(kernel.extent))
    return kernel


def without_upper_bounds(listing: Listing) -> Listing:
    entries = [
        entry._replace(fields={key: _unbounded(value) for key, value in entry.fields.items()})
        for entry in listing.entries
    ]
    return Listing(entries, listing.outputs)


class Extents:
    """How the size of each set's grid follows from the input's."""

    def __init__(self, trace: Trace) -> None:
        given = trace.tracer.input
        self.traced = given.placing().extent
        self.may_vary = bool(self.traced) and not trace.tracer.has_read_extent
        self._layers: list[tuple[int, KernelShape]] = []  # each with the number of its input's grid
        grids: dict[object, int] = {given.rows: 0}
        for made, (source, kernel, transposed) in trace.tracer.sparse.reaches.items():
            self.may_vary &= source in grids and not transposed
            self._layers.append((grids.get(source, 0), kernel))
            grids[made] = len(self._layers)

    def check(self, extent: Axes, voxels: VoxelSet) -> None:
        """Follows the highest cell of each axis through the layers."""
        _, *highest = voxels.coordinates().amax(0).tolist()
        grids = [(extent, [x // step for x, step in zip(highest, voxels.stride, strict=True)])]
        for source, kernel in self._layers:
            size, cells = grids[source]
            try:
                size = kernel._replace(extent=size).output_extent()
            except _native.Error:
                size = (0,) * len(size)
            cells = [(x + p) // s for x, p, s in zip(cells, kernel.padding, kernel.stride, strict=True)]
            if any(not 0 < end <= _WITHOUT_END >> 1 or x >= end for x, end in zip(cells, size, strict=True)):
                raise Eager(
                    f"its grid of {list(extent)} crops outputs, and its plan is for {list(self.traced)}"
                )
            grids.append((size, cells))
