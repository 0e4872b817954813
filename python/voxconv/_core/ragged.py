"""Rows that have no coordinates and lie in consecutive segments, such as the samples of rays."""

import torch
from torch import Tensor

from .. import _native
from .building import building
from .caches import cached_on_device
from .context import context_for
from .integers import as_int32
from .maps import RowMap
from .observed import refuse_tracing


class RaggedRows:
    """Making them waits for their count, and so raises the faults in the data."""

    def __init__(self, handle: _native.Coords, device: torch.device) -> None:
        self.handle, self.device = handle, device
        self.count = _native.coords_count(handle)
        _, self.segments, _ = _native.coords_get_info(handle)

    @staticmethod
    @building("ragged")
    def of_lengths(lengths: Tensor) -> "RaggedRows":
        """Segment s has `lengths[s]` rows."""
        refuse_tracing()
        if lengths.is_floating_point() or lengths.ndim != 1:
            raise ValueError(
                f"lengths must be a vector of integers, not {lengths.dtype} {list(lengths.shape)}"
            )
        handle = _native.ragged_create(context_for(lengths.device), as_int32(lengths, "lengths"))
        return RaggedRows(handle, lengths.device)

    @building("read_map")
    def starts(self) -> Tensor:
        """int32 [segments + 1]: each segment's first row, and then the count."""
        starts = torch.empty(self.segments + 1, dtype=torch.int32, device=self.device)
        _native.ragged_starts(self.handle, starts)
        return starts

    @building("read_coordinates")
    def segment_of_rows(self) -> Tensor:
        """int32 [count]."""
        segments = torch.empty(self.count, dtype=torch.int32, device=self.device)
        _native.coords_read(self.handle, segments)
        return segments

    @cached_on_device
    def segment_map(self) -> RowMap:
        """Sends each row to its segment: for `reduce()`, `gather()` and the norms."""
        return RowMap(_native.rowmap_batch(self.handle), self.count, self.segments, self.device)

    @building("prune")
    def pruned(self, mask: Tensor) -> tuple["RaggedRows", RowMap]:
        """The rows where the bool `mask` is set, in the same segments, and the map that gathers them."""
        refuse_tracing()
        handle, along = _native.coords_prune(self.handle, mask.view(torch.uint8))
        kept = RaggedRows(handle, self.device)
        return kept, RowMap(along, kept.count, self.count, self.device)
