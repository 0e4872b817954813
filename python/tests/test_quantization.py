import multiprocessing

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import voxconv.minkowski as ME
from voxconv.minkowski.utils import fnv_hash_vec, ravel_hash_vec, sparse_quantize
from voxconv.minkowski.utils.quantization import quantize, quantize_label


def distinct(rows):
    """The index and the inverse, by a dictionary."""
    rows, first = list(map(tuple, rows.tolist())), {}
    for index, row in enumerate(rows):
        first.setdefault(row, (index, len(first)))
    return [index for index, _ in first.values()], [first[row][1] for row in rows]


@pytest.mark.parametrize("columns", [1, 3, 7, 8, 15])
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_the_first_point_of_each_voxel_stays(device, columns, rows):
    points = (torch.rand(rows, columns) - 0.1).to(device) * 0.25
    features = torch.randn(rows, 2, device=device)
    cells = (points * 4).floor().int()
    first, inverse = (torch.tensor(index, dtype=torch.int64, device=device) for index in distinct(cells))
    options = {"quantization_size": 0.25, "device": device}
    maps = {"return_index": True, "return_inverse": True}
    assert_close(
        sparse_quantize(points, features, **maps, **options), (cells[first], features[first], first, inverse)
    )
    assert_close(sparse_quantize(points, **options), cells[first])
    assert_close(sparse_quantize(points, return_maps_only=True, **options), first)
    assert_close(sparse_quantize(points, return_maps_only=True, **maps, **options), (first, inverse))
    assert_close(
        sparse_quantize(points, features, quantization_size=0.25), (cells[first].cpu(), features[first])
    )
    assert_close(quantize(cells), [first, inverse])


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_result_types(rows):
    points, features, labels = (
        np.full((rows, 3), 0.5),
        np.ones((rows, 2), np.float16),
        np.ones(rows, np.uint8),
    )
    maps = {"return_index": True, "return_inverse": True}

    def types(*arguments):
        results = sparse_quantize(*arguments, **maps)
        assert results[1].shape == (min(rows, 1), 2)
        return [result.dtype for result in results]

    assert types(points, features) == [torch.int32, np.float16, torch.int64, torch.int64]
    assert types(points, features, labels) == [np.int32, np.float16, np.int32, np.int32, np.int32]
    tensors = map(torch.from_numpy, (points, features, labels))
    assert types(*tensors) == [torch.int32, torch.float16, torch.int64, torch.int64, torch.int64]


def test_the_ignore_label_goes_to_the_voxel_whose_points_disagree(device):
    # MinkowskiEngine marks voxel 0 in place of voxel 1 here.
    points = torch.tensor([[0], [0], [5], [5], [9], [5], [9]], device=device)
    labels = torch.tensor([1, 1, 2, 3, 4, 2, 4], device=device)
    for inputs in ((points, labels), (points.cpu().numpy(), labels.cpu().numpy()[:, None])):
        cells, agreed = sparse_quantize(inputs[0], labels=inputs[1], ignore_label=255)
        assert (cells.tolist(), agreed.tolist()) == ([[0], [5], [9]], [1, 255, 4])
        results = [result.tolist() for result in quantize_label(*inputs, -1)]
        assert results == [[0, 2, 4], [0, 0, 1, 1, 2, 1, 2], [1, -1, 4]]
    assert labels.tolist() == [1, 1, 2, 3, 4, 2, 4]


def test_division_is_in_minkowski_engines_precision():
    # In fp32 0.7 / 0.1 is 7; widened to fp64 first, or in fp64 throughout, it is just under.
    single, double = np.array([[0.7]], np.float32), np.array([[0.7]])
    for points, size, cell in (
        (single, 0.1, 7),
        (torch.from_numpy(single), 0.1, 7),
        (torch.from_numpy(single), [0.1], 7),
        (single, np.array([0.1], np.float32), 7),
        (single, [0.1], 6),
        (double, 0.1, 6),
        (torch.from_numpy(double), torch.tensor(0.1, dtype=torch.float64), 6),
        (torch.tensor([[0.2]], dtype=torch.float64), [0.1], 1),
        (torch.tensor([[2**24 + 1]]), 1, 2**24 + 1),
        (np.array([[-3]]), 2, -2),
    ):
        assert sparse_quantize(points, quantization_size=size).item() == cell
    assert sparse_quantize(np.array([[3.0, 3.0]]), quantization_size=(1, 2)).tolist() == [[3, 1]]


@pytest.mark.filterwarnings("error")
def test_awkward_arrays():
    points = np.arange(12.0).reshape(4, 3)
    records = np.zeros(4, [("xyz", "f4", 3), ("ring", "u1")])
    records["xyz"] = points
    read_only = np.frombuffer(points.tobytes()).reshape(4, 3)
    for array in (points[::-1], points.astype(">f4"), points.astype(np.uint32), records["xyz"], read_only):
        assert sparse_quantize(array).tolist() == array.tolist()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"coordinates": [[1]]}, TypeError, "not a list"),
        ({"coordinates": np.zeros(3)}, ValueError, "must be a matrix"),
        ({"coordinates": np.zeros((3, 0))}, ValueError, "one column"),
        ({"coordinates": np.array([[0], [np.nan]])}, ValueError, "finite"),
        ({"quantization_size": 1e-12}, ValueError, "fit in int32"),
        ({"quantization_size": 0}, ValueError, "positive"),
        ({"quantization_size": [1, np.nan, 1]}, ValueError, "positive"),
        ({"quantization_size": [1, 1]}, ValueError, "2 values for 3 axes"),
        ({"quantization_size": "1"}, TypeError, "must be a number"),
        ({"features": np.zeros((3, 1))}, ValueError, "3 rows of features"),
        ({"labels": np.zeros((2, 2))}, ValueError, "labels of shape"),
        ({"return_inverse": True}, ValueError, "needs return_index"),
        ({"device": "meta"}, ValueError, "not on meta"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        sparse_quantize(**{"coordinates": np.ones((2, 3)), **arguments})


def quantized(seed):
    points = np.random.default_rng(seed).uniform(-20, 20, (200_000, 3))
    return sparse_quantize(points, return_maps_only=True)


def count_quantized():
    return len(quantized(0))


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_workers_quantise_after_the_parent_used_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        expected = [quantized(seed) for seed in range(2)]
        loader = torch.utils.data.DataLoader(
            range(2), None, collate_fn=quantized, num_workers=2, multiprocessing_context="fork", timeout=60
        )
        assert_close(list(loader), expected)
        # A pool, unlike a data loader, leaves PyTorch's threads on.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(count_quantized).get(60) == len(expected[0])
    finally:
        torch.set_num_threads(threads)


def test_unique_coordinate_map(device):
    rows = (torch.randint(3, (50, 3)) * 2).int().to(device)
    assert tuple(index.tolist() for index in ME.utils.unique_coordinate_map(rows, 2)) == distinct(rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.float32])
def test_hashes(dtype):
    rows = np.random.default_rng(0).integers(-100, 100, (50, 3))
    expected = []
    for row in rows.tolist():
        value = 14695981039346656037
        for x in row:
            value = (value * 1099511628211 ^ x) % 2**64
        expected.append(value)
    shifted = rows - rows.min(0)
    places = np.ravel_multi_index(shifted.T, shifted.max(0) + 1).tolist()
    given = rows.astype(dtype)
    for function, values in ((fnv_hash_vec, expected), (ravel_hash_vec, places)):
        assert function(given).tolist() == function(torch.from_numpy(given)).tolist() == values
        assert (function(given[:0]).shape, function(given).dtype) == ((0,), np.uint64)
    assert (given == rows).all()
