import pytest
import torch
from clouds import random_tensor

import voxconv.minkowski as ME


def test_two_ways_to_one_stride_give_one_key(device):
    x = random_tensor(device)
    manager, key = x.coordinate_manager, x.coordinate_map_key
    assert (
        manager.stride(manager.stride(key, 2), 2)
        == manager.stride(key, 4)
        == ME.CoordinateMapKey([4] * 3, "")
    )
    assert manager.stride(key, 1) == key


def test_a_second_tensor_gets_its_own_strides(device):
    first = random_tensor(device, rows=5)
    manager = first.coordinate_manager
    second = random_tensor(device, seed=1, manager=manager)
    for x in (first, second):
        coarse = manager.get_coordinates(manager.stride(x.coordinate_map_key, 2))
        assert set(map(tuple, coarse[:, 1:].tolist())) == set(map(tuple, (x.C[:, 1:] // 2 * 2).tolist()))


def test_the_shared_manager(device):
    assert random_tensor(device).coordinate_manager is not random_tensor(device).coordinate_manager
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    a, b = random_tensor(device), random_tensor(device)
    assert a.coordinate_manager is b.coordinate_manager is ME.global_coordinate_manager()
    assert a.coordinate_map_key != b.coordinate_map_key
    ME.clear_global_coordinate_manager()
    assert random_tensor(device).coordinate_manager is not a.coordinate_manager


@pytest.fixture
def line(device):
    manager = ME.CoordinateManager(D=1)
    rows = torch.tensor([[0, 2], [0, 0], [0, 2], [0, 1]], dtype=torch.int32, device=device)
    key, (unique, inverse) = manager.insert_and_map(rows, string_id="line")
    assert (key.get_key(), unique.tolist(), inverse.tolist()) == (([1], "line"), [0, 1, 3], [0, 1, 0, 2])
    return manager, key


def test_kernel_map(line):
    manager, key = line
    pairs = {offset: rows.tolist() for offset, rows in manager.kernel_map(key, key).items()}
    assert pairs == {0: [[2, 1], [0, 2]], 1: [[0, 1, 2], [0, 1, 2]], 2: [[2, 0], [1, 2]]}
    cells = manager.kernel_map(key, manager.stride(key, 3), 3, 3, is_pool=True)
    assert {offset: rows.tolist() for offset, rows in cells.items()} == {0: [[1, 2, 0], [0, 0, 0]]}


def test_stride_and_union_maps(line, device):
    manager, key = line
    coarse = manager.stride(key, 2)
    assert [rows.tolist() for rows in manager.stride_map(key, coarse)] == [[0, 1, 2], [0, 1, 1]]
    other, _ = manager.insert_and_map(torch.tensor([[0, 9], [0, 0]], dtype=torch.int32, device=device))
    merged = ME.CoordinateMapKey(2)
    assert manager.union_map([key, other], merged)[1].tolist() == [[0, 1], [3, 1]]
    assert manager.size(merged) == 4


def test_interpolation_weights(line, device):
    manager, key = line
    found = manager.interpolation_map_weight(key, torch.tensor([[0, 0.25], [0, 2.5]], device=device))
    assert [part.tolist() for part in found] == [[1, 2, 0], [0, 0, 1], [0.75, 0.25, 0.5]]


def test_origin(device):
    x = random_tensor(device, batch_size=3)
    manager = x.coordinate_manager
    assert manager.get_coordinates(manager.origin()).tolist() == [[b, 0, 0, 0] for b in range(3)]
    items, rows = manager.origin_map(x.coordinate_map_key)
    assert [x.C[part, 0].unique().item() for part in rows] == items.tolist() == [0, 1, 2]


def test_a_numbered_key_finds_nothing_in_another_manager(device):
    a, b = (ME.MinkowskiPruning()(x, x.F[:, 0] > 0) for x in (random_tensor(device), random_tensor(device)))
    with pytest.raises(ValueError, match="no map"):
        a.coordinate_manager.get_coordinates(b.coordinate_map_key)


def test_a_running_map_keeps_no_chain_of_sets(device):
    total = random_tensor(device)
    manager = total.coordinate_manager
    for seed in range(30):
        total = total + random_tensor(device, seed=seed, manager=manager)
        total = ME.MinkowskiPruning()(total, total.F[:, 0] > 0).detach()
        manager.stride(total.coordinate_map_key, 2)
    assert len(manager._store.voxel_sets.sets) == 2
