"""A table of integer keys, on any device."""

import torch
from torch import Tensor

__all__ = ["HashTable"]


class HashTable:
    """It keeps its keys sorted, and grows as it needs to. A key keeps the first value that it is given."""

    def __init__(
        self, device: torch.device, key_dtype: torch.dtype, value_dtype: torch.dtype, max_size: int = -1
    ) -> None:
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self._keys = torch.empty(0, dtype=key_dtype, device=device)
        self._values = torch.empty(0, dtype=value_dtype, device=device)

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        given = self._values.new_zeros(len(keys)) if values is None else values.to(self.value_dtype)
        ordered, order = torch.cat((self._keys, keys)).sort(stable=True)
        self._keys, counts = ordered.unique_consecutive(return_counts=True)
        self._values = torch.cat((self._values, given))[order[counts.cumsum(0) - counts]]

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Which keys it has, and the places of those."""
        places = torch.searchsorted(self._keys, keys.contiguous())
        is_known = places != torch.searchsorted(self._keys, keys.contiguous(), right=True)
        return is_known, places[is_known]

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The values, in `values` if that is given, and which keys are absent."""
        is_known, places = self._find(keys)
        found = self._values.new_zeros(len(keys)) if values is None else values
        found[is_known] = self._values[places]
        return found, ~is_known

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Replaces the values of the keys that it has. Gives uint8: which are absent."""
        is_known, places = self._find(keys)
        self._values[places] = values[is_known]
        return (~is_known).byte()

    def assign_arange_(self) -> Tensor:
        """Numbers the keys, and gives their count."""
        self._values = torch.arange(len(self._keys), device=self._keys.device).to(self.value_dtype)
        return self.items()[2]

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        """The keys, the values, and their count."""
        return (
            self._keys.clone(),
            self._values.clone(),
            torch.tensor([len(self._keys)], device=self._keys.device),
        )
