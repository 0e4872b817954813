"""Hashes of rows."""

from typing import Any

import numpy as np

from ._arrays import Array, check_matrix

_FNV_BASIS = 0xCBF29CE484222325
_FNV_PRIME = 0x100000001B3


def _matrix(arr: Array) -> "np.ndarray[Any, Any]":
    check_matrix(arr, "arr")
    rows = np.asarray(arr)
    return rows if rows.dtype.kind == "f" else rows.astype(np.int64)


def _columns(rows: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any]":
    # Through int64, since a negative float has no defined unsigned value.
    return rows.astype(np.int64).view(np.uint64).T


def fnv_hash_vec(arr: Array) -> "np.ndarray[Any, Any]":
    """uint64 [N]: the 64-bit FNV-1 hash of each row, taken a column at a time."""
    columns = _columns(_matrix(arr))
    hashes = np.full(len(arr), _FNV_BASIS, np.uint64)
    for column in columns:
        hashes = (hashes * np.uint64(_FNV_PRIME)) ^ column
    return hashes


def ravel_hash_vec(arr: Array) -> "np.ndarray[Any, Any]":
    """uint64 [N]: each row's place in the bounding box of all, the last axis fastest."""
    rows = _matrix(arr)
    places = np.zeros(len(rows), np.uint64)
    if len(rows):
        for column in _columns(rows - rows.min(0)):
            places = places * (column.max() + np.uint64(1)) + column
    return places
