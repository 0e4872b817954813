"""Point-cloud files. See docs/file-formats.md."""

import os
from enum import IntEnum

import torch
from torch import Tensor

from .. import _native
from .context import DTYPES
from .model import Matrix


class CloudFormat(IntEnum):
    AUTO = 0
    RAW = 1
    PLY = 2
    PCD = 3
    LAS = 4
    NPY = 5
    TEXT = 6


class Cloud:
    """Every point of a file. The keywords are those of vxc_cloud_options.

    `positions` is [N, 3], in float32 if the file has no more digits. `assumption` says what unnamed columns
    were taken to be.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        format: CloudFormat = CloudFormat.AUTO,
        raw_type: torch.dtype = torch.float32,
        raw_columns: int = 0,
        columns: str | None = None,
        max_points: int = 0,
    ) -> None:
        self._handle = _native.cloud_read(
            os.fsencode(path), format, DTYPES.index(raw_type), raw_columns, columns, max_points
        )
        found, self.assumption, self.in_degrees, positions, dtype, fields = _native.cloud_get_info(
            self._handle
        )
        self.format = CloudFormat(found)
        self.positions = Matrix(*positions).tensor().to(DTYPES[dtype])
        self.fields = tuple(map(os.fsdecode, fields))

    def field(self, name: str) -> Tensor:
        """float64 [N]."""
        return Matrix(*_native.cloud_field(self._handle, os.fsencode(name))).tensor()[:, 0]
