"""The binding covers the C API, and the parts that no front end uses yet give the right values."""

import re
from pathlib import Path

import pytest
import torch
from clouds import random_coordinates
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional

import voxconv
from voxconv._core.cloud import Cloud, CloudFormat
from voxconv._core.maps import KernelShape, Reduction, Region, VoxelGrid
from voxconv._core.ops.convolution import convolve
from voxconv._core.ops.rows import gather, reduce
from voxconv._core.ragged import RaggedRows
from voxconv._core.store import Store
from voxconv._core.weights import WeightLayout, import_weights

ROOT = Path(__file__).parents[2]
ONES = (1, 1, 1)
UNBOUND = {
    "memory comes from PyTorch": "allocator_(pool|arena|counting|get_usage)",
    "PyTorch's tensors do this": "tensor_copy|activation_(forward|backward)|batch_norm_backward",
    "Python has laspy, and the tool": "las_\\w+",
    "PyTorch has optimizers": "trainer_\\w+",
    "PyTorch has layer norm": "layer_norm_(forward|backward)",
    "a filter is a copy of weights, which PyTorch may change unseen; plans pack theirs": "filter_\\w+",
    "a context is made for a torch.device": "context_device_name",
    "an Error's message has the details": "context_last_fault",
    "Python counts the references to a handle": "coords_retain",
    "coords_unique() makes the same set of distinct rows": "coords_create",
}


def names_in(folder, files, pattern):
    texts = (re.sub(r"/\*.*?\*/", "", file.read_text(), flags=re.S) for file in (ROOT / folder).rglob(files))
    return {name for text in texts for name in re.findall(pattern, text)}


def test_every_public_function_is_bound_or_has_a_reason_not_to_be():
    public = names_in("include/voxconv", "*.h", r"VXC_API [^;(#]*?\bvxc_(\w+)\(")
    bound = names_in("python/native", "*.c", r"\bvxc_(\w+)")
    excused = [{name for name in public if re.fullmatch(names, name)} for names in UNBOUND.values()]
    assert all(excused)
    assert public - bound == set().union(*excused)


def store():
    return Store(3, 0, None, True)


def test_a_padded_backbone_gives_spconvs_results(device):
    path = ROOT / "tests/reference/spconv/second.safetensors"
    with safe_open(path, "pt") as file:
        text = file.metadata()
    saved = {name: tensor.to(device) for name, tensor in load_file(path).items()}

    def axes(key):
        return tuple(map(int, text[key].split(",")))

    sets, finer, extent = store(), [], axes("extent")
    rows, features = saved["indices"], saved["features"]
    voxels, _ = sets.insert(rows, ONES)
    for i in range(13):
        kind, size, source = text[f"{i}.kind"], axes(f"{i}.kernel_size"), voxels
        shape = KernelShape(Region.CUBE, size, ONES, ONES)
        if kind == "strided":
            shape = KernelShape(
                Region.PADDED, size, axes(f"{i}.stride"), ONES, (), axes(f"{i}.padding"), extent
            )
            finer.append((voxels, rows, shape))
            voxels, rows, extent = (
                sets.reached(voxels, shape, False),
                saved[f"{i}.indices"],
                shape.output_extent(),
            )
            assert extent == axes(f"{i}.extent")
        elif kind == "inverse":
            voxels, rows, shape = finer.pop()
        expected = saved[f"{i}.features"]
        weights = import_weights(saved[f"{i}.weight"], WeightLayout.SPCONV_KRSC, shape, expected.shape[1])
        out = convolve(
            features, weights, saved[f"{i}.bias"], source.kernel_map(voxels, shape, kind == "inverse")
        )
        assert voxels.count == len(rows)
        found = gather(out, voxels.find(rows * rows.new_tensor((1, *voxels.stride))))
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())
        features = out.relu()


def test_a_padded_layer_with_pytorchs_weights_is_its_dense_convolution(device):
    dense = torch.randn(2, 3, 5, 6, 7, dtype=torch.float64, device=device)
    dense *= torch.rand_like(dense[:, :1]) < 0.2
    cells = dense[:, 0].nonzero()
    weight = torch.randn(4, 3, 3, 2, 1, dtype=torch.float64, device=device)
    stride, padding, dilation = (2, 1, 3), (1, 2, 0), (1, 2, 1)
    shape = KernelShape(Region.PADDED, (3, 2, 1), stride, dilation, (), padding, (5, 6, 7))
    sets = store()
    source, _ = sets.insert(cells, ONES)
    target = sets.reached(source, shape, False)
    pairs = source.kernel_map(target, shape, False)
    weights = import_weights(weight, WeightLayout.TORCH, shape, 4)
    out = convolve(dense.movedim(1, -1)[cells.unbind(1)], weights, None, pairs)

    expected = functional.conv3d(dense, weight, None, stride, padding, dilation).movedim(1, -1)
    found = expected.new_zeros((2, *shape.output_extent(), 4))
    found[(target.coordinates() // cells.new_tensor((1, *stride))).unbind(1)] = out
    torch.testing.assert_close(found, expected)
    assert pairs.pair_count() == (pairs.read() >= 0).sum() > 0


def test_a_padded_kernel_is_refused_where_it_has_no_meaning(device):
    shape = KernelShape(Region.PADDED, (3, 3, 3), ONES, ONES, (), ONES)
    voxels, _ = store().insert(random_coordinates().to(device), (2, 2, 2))
    with pytest.raises(ValueError, match="multiples of their tensor stride"):
        voxels.kernel_map(voxels, shape, False)
    with pytest.raises(voxconv.Error, match="vxc_kernel_output_extent"):
        shape._replace(padding=(), extent=(2, 2, 2)).output_extent()


def test_points_are_voxelised_on_a_grid(device):
    points = torch.tensor([[1.2, 0, 0], [9, 0, 0], [0.4, -1, 5], [1.4, 0.9, 0]], device=device)
    grid = VoxelGrid(size=(0.5, 1, 2), origin=(1, 0, 0), upper=(8,))
    voxels, along = store().voxelize(points, None, 1, grid)
    assert voxels.coordinates().tolist() == [[0, 0, 0, 0], [0, -2, -1, 2]]
    assert along.read().tolist() == [0, -1, 1, 0]


def test_ragged_rows_are_reduced_and_pruned_by_segment(device):
    rows = RaggedRows.of_lengths(torch.tensor([2, 0, 3], device=device))
    assert (rows.count, rows.segments, rows.starts().tolist()) == (5, 3, [0, 2, 2, 5])
    values = torch.tensor([[1.0], [2], [8], [4], [6]], device=device, requires_grad=True)
    maxima = reduce(values, rows.segment_map, Reduction.MAX)
    maxima.sum().backward()
    assert (maxima.flatten().tolist(), values.grad.flatten().tolist()) == ([2, 0, 8], [0, 1, 1, 0, 0])

    kept, along = rows.pruned(values[:, 0] > 4)
    assert kept.starts().tolist() == [0, 0, 0, 2]
    assert reduce(gather(values, along), kept.segment_map, Reduction.SUM).flatten().tolist() == [0, 0, 14]
    assert RaggedRows.of_lengths(torch.zeros(0, dtype=torch.int32, device=device)).starts().tolist() == [0]


@pytest.mark.parametrize(
    ("lengths", "error", "message"),
    [
        ([1, -1], voxconv.Error, "negative"),
        ([1 << 32], ValueError, "lengths must be finite"),
        ([1.5], ValueError, "integers"),
    ],
)
def test_bad_lengths_are_refused(device, lengths, error, message):
    with pytest.raises(error, match=message):
        RaggedRows.of_lengths(torch.tensor(lengths, device=device))


def test_a_cloud_is_read_with_its_fields(tmp_path):
    path, rows = tmp_path / "scan.bin", torch.rand(6, 5)
    path.write_bytes(rows.numpy().tobytes())
    cloud = Cloud(path, columns="x,y,z,_,intensity")
    assert (cloud.format, cloud.fields, cloud.assumption) == (
        CloudFormat.RAW,
        ("x", "y", "z", "intensity"),
        None,
    )
    assert cloud.positions.dtype == torch.float32 and torch.equal(cloud.positions, rows[:, :3])
    assert torch.equal(cloud.field("y"), rows[:, 1].double())
    assert torch.equal(cloud.field("intensity"), rows[:, 4].double())
    with pytest.raises(voxconv.Error, match="red"):
        cloud.field("red")
    with pytest.raises(voxconv.Error, match="absent"):
        Cloud(tmp_path / "absent.ply")
