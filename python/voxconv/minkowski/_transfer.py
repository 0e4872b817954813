"""Making a manager again: on another device, or from a pickle. The core makes its sets."""

from operator import le
from typing import Any

import torch

from .._core.sets import PointSet, VoxelSet
from .._core.store import Store
from .._core.transfer import Description, rows_in, twins_of
from . import _settings
from ._enums import GPUMemoryAllocatorType, SparseTensorOperationMode
from ._manager import CoordinateManager, manager_for


def _new_manager(settings: Description) -> CoordinateManager:
    allocator = GPUMemoryAllocatorType(not settings["torch_memory"])
    return CoordinateManager(settings["dims"], settings["threads"], allocator_type=allocator)


def manager_on(manager: CoordinateManager, device: torch.device) -> CoordinateManager:
    """The manager itself if it is on the device or on none yet, and else its twin."""
    store = manager._store
    if store.device == device or (store.device is None and store.device_type in (None, device.type)):
        return manager
    twins = twins_of(manager)
    if store.device is not None:
        twins[store.device] = manager
    twin = twins.get(device)
    if twin is None:
        twin = twins[device] = _new_manager(store.description())
        twin.minkowski_algorithm = manager.minkowski_algorithm
        vars(twin)["_twins"] = twins
    return twin


def loaded_manager(store: dict[Any, Any], device: torch.device | None) -> CoordinateManager:
    """One for all that were pickled together. Like a new tensor, they join the shared one if there is one."""
    if "manager" not in store:
        mode, shared = _settings.sparse_tensor_operation_mode(), _settings.global_coordinate_manager()
        joins = mode == SparseTensorOperationMode.SHARE_COORDINATE_MANAGER
        joins = joins and (shared is None or store["dims"] == shared.D)
        store["manager"] = manager_for(store["dims"], None, None) if joins else _new_manager(store)
    if device and device not in store:
        store[device] = manager_on(store["manager"], device)
    return store[device or "manager"]


def restore_manager(
    store: Description, sets: list[Description], place: torch.Tensor | None
) -> CoordinateManager:
    """A manager that was pickled itself. It keeps all its maps, since pickled keys do not."""
    device = None if place is None else place.device
    manager = loaded_manager(store, device)
    if device:
        vars(manager)["_loaded"] = [rows_in(manager._store, rows, device) for rows in sets]
    return manager


def _reduce_manager(manager: CoordinateManager) -> tuple[Any, ...]:
    store = manager._store
    sets = [*store.voxel_sets.sets.values(), *store.point_sets.sets.values()]
    # As a tensor, the device follows torch.load's map_location.
    return restore_manager, (store, sets, store.device and torch.empty(0, device=store.device))


# Pickles name restore_manager() by this module, which the manager's own cannot import.
CoordinateManager.__reduce__ = _reduce_manager  # type: ignore[assignment]


def fallbacks(store: Store, rows: VoxelSet | PointSet) -> list[VoxelSet]:
    """The unrelated sets that a transposed layer could return to from these rows."""
    if isinstance(rows, PointSet):
        return []
    first = (voxels for voxels in store.voxel_sets.sets.values() if not voxels.name[1])
    finer = (voxels for voxels in first if all(voxels.stride) and all(map(le, voxels.stride, rows.stride)))
    return [voxels for voxels in finer if not rows.base_with_level(voxels.stride)]
