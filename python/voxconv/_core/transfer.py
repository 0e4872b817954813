"""Making a set again in another store: on another device, or from a pickle.

A set and its copies are twins. Twins hold each other weakly. So tensors that are
moved one by one, or pickled together, share what they shared before, and nothing outlives its last tensor.

A pickle holds the `description()` of a set or a store in its place. Those are plain data, so `torch.load`
has to allow no class of ours but the tensor's.
"""

from operator import floordiv
from typing import Any

import torch

from .maps import Reduction
from .sets import PointSet, VoxelSet
from .store import Restored, Store
from .weak import WeakValues

Description = dict[str, Any]


def twins_of(source: Any) -> WeakValues[torch.device, Any]:
    state = source if isinstance(source, dict) else vars(source)
    return state.setdefault("_twins", WeakValues())


def _joining(twin: Any, source: Any, device: torch.device) -> Any:
    twins = twins_of(source)
    if not isinstance(source, dict):
        twins[source.device] = source
    vars(twin).setdefault("_twins", twins)
    twins[device] = twin
    return twin


def rows_in(store: Store, source: VoxelSet | PointSet | Description, device: torch.device) -> Any:
    """The twin of a set, made if need be."""
    store.open(device)
    twin = twins_of(source).get(device)
    if twin is not None and twin in (
        store.voxel_sets.sets.get(twin.name),
        store.point_sets.sets.get(twin.name),
    ):
        return twin
    described = source if isinstance(source, dict) else source.description()
    make = _voxels_in if "homes" in described else _points_in
    return _joining(make(store, described, device), source, device)


def _points_in(store: Store, points: Description, device: torch.device) -> PointSet:
    rows = points["coordinates"].to(device)
    return store.insert_points(rows, points["stride"], Restored(points["id"]), points["batch_size"])


def _voxels_in(store: Store, voxels: Description, device: torch.device) -> VoxelSet:
    stride, string_id, batch_size = voxels["stride"], Restored(voxels["id"]), voxels["batch_size"]
    if voxels["strided_from"] is not None:
        finer = rows_in(store, voxels["strided_from"], device)
        if found := finer.level(stride):
            return found
        made = store.strided(finer, tuple(map(floordiv, stride, finer.stride)), string_id)
    else:
        rows = voxels["coordinates"].to(device)
        if not any(stride) and len(rows) == batch_size:
            origin = store.origin(batch_size)
            if torch.equal(rows, origin.coordinates()):
                return origin
        made = store.add_rows(rows, batch_size, stride, string_id)[0]
    made.homes = {level: rows_in(store, home, device) for level, home in voxels["homes"].items()}
    made.note_levels(voxels["levels"])
    made.reduction = None if voxels["reduction"] is None else Reduction(voxels["reduction"])
    return made
