"""The file makes of a cloud the voxels that the training code makes."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from clouds import random_tensor, with_features
from export_models import Net, assert_same, conv, graph_of, refuse
from programs import program, run

import voxconv
import voxconv.minkowski as ME

Mode = ME.SparseTensorQuantizationMode
SIZE = 0.05


def centimetres(dtype, offset=(0, 0, 0)):
    """One coordinate in five lies on a border."""
    cells = torch.randint(-60, 60, (4000, 3), generator=torch.Generator().manual_seed(0))
    return ((cells + 100 * torch.tensor(offset)).double() / 100).to(dtype)


def field(quotients):
    return ME.TensorField(torch.ones_like(quotients[:, :1]).float(), F.pad(quotients, (1, 0)))


def voxels(quotients):
    return ME.SparseTensor(torch.ones_like(quotients[:, :1]).float(), F.pad(quotients.floor().int(), (1, 0)))


def compare(tmp_path, points, x, kept=slice(None), example=None, **options):
    """Exports with `example` or `x`, which was made of the kept points, and runs the tool on all."""
    device, path, cloud, out = x.device, tmp_path / "model", tmp_path / "cloud.npy", tmp_path / "out.npy"
    model = Net(
        lambda x, a: a(x.sparse() if isinstance(x, ME.TensorField) else x).slice(x), conv(channels=(1, 4))
    )
    voxconv.export(model.to(device), example or x, path, features=["one"], **{"voxel_size": SIZE, **options})
    np.save(cloud, points.cpu().numpy())
    run(program("voxconv"), "run", path, cloud, "-o", out, "--features", "--device", device.type)
    expected = torch.full((len(points), 4), torch.nan)
    expected[kept] = model(x).F.detach().cpu()
    assert_same(torch.from_numpy(np.load(out)), expected)


@pytest.mark.parametrize("kind", [field, voxels])
@pytest.mark.parametrize(
    ("dtype", "offset"),
    [(torch.float32, (0, 0, 0)), (torch.float64, (0, 0, 0)), (torch.float64, (665171, 5648298, 228))],
)
def test_a_cloud_is_voxelised_in_its_own_type(device, tmp_path, kind, dtype, offset):
    points = centimetres(dtype, offset)
    compare(tmp_path, points, kind((points / SIZE).to(device)))


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.numpy])
def test_sparse_quantize(device, tmp_path, convert):
    points = centimetres(torch.float32)
    cells, _, inverse = ME.utils.sparse_quantize(
        convert(points), return_index=True, return_inverse=True, quantization_size=SIZE
    )
    compare(tmp_path, points, voxels(cells[inverse].double().to(device)))


@pytest.mark.parametrize("size", [0.05, 0.15, 0.001])
def test_a_field_that_was_divided_on_its_device(device, tmp_path, size):
    points = (
        torch.cat((centimetres(torch.float64) * 20, torch.randn(500, 3) * 8)).mul(size).float().to(device)
    )
    compare(tmp_path, points, field(points / size), voxel_size=size)


LOADERS = {
    "narrowed points": lambda p, size: p.float() / size,
    "narrowed quotients": lambda p, size: (p.double() / size).float(),
    "product": lambda p, size: p * (1 / size),
    "narrowed product": lambda p, size: p.float() * (1 / size),
    "product with a float32": lambda p, size: p.float() * (1 / torch.tensor(size)),
}


@pytest.mark.parametrize("size", [0.02, 0.05, 0.15])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", LOADERS)
def test_a_field_shows_its_loader(device, tmp_path, name, dtype, size):
    points = centimetres(dtype, (3, -1, 0))
    compare(tmp_path, points, field(LOADERS[name](points, size).to(device)), voxel_size=size)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", LOADERS)
def test_a_field_with_no_points_on_borders_shows_it_too(tmp_path, name, dtype):
    load = LOADERS[name]
    others = torch.randn(1000, 3, dtype=dtype, generator=torch.Generator().manual_seed(0)) * 30
    points = centimetres(dtype, (3, -1, 0))
    compare(tmp_path, points, field(load(points, SIZE)), example=field(load(others, SIZE)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("real", [torch.float32, torch.float64])
def test_a_field_shows_how_the_origin_was_subtracted(tmp_path, dtype, real):
    points = centimetres(dtype)
    compare(tmp_path, points, field(((points.to(real) + 51.2) / SIZE).float()), origin=-51.2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_augmented_field_keeps_the_type_of_the_cloud(tmp_path, dtype):
    points = centimetres(dtype)
    shifted = field((points / SIZE + 0.123).float())
    compare(tmp_path, points, field((points / SIZE).float()), example=shifted)


@pytest.mark.parametrize(
    ("quotients", "size", "reason"),
    [
        (lambda p: p.float() / SIZE - (p.float() / SIZE).amin(0), SIZE, "cannot make its coordinates"),
        (lambda p: p.half() / SIZE, SIZE, "16 bits"),
        (lambda p: p.bfloat16() / SIZE, SIZE, "16 bits"),
        (lambda p: (p / 0.01).float(), 0.01, "whole numbers"),
        (lambda p: torch.tensor([[-400.5, 1, 2], [400.5, 4, 8], [0.5, 16, 32]]), SIZE, "several ways"),
    ],
)
def test_a_field_that_leaves_a_doubt_needs_the_keyword(tmp_path, quotients, size, reason):
    model, x = Net(lambda x: x.sparse()), field(quotients(centimetres(torch.float64, (3, -1, 0))))
    refuse(model, x, tmp_path, f"{reason}.*voxel_precision", voxel_size=size)
    voxconv.export(model, x, tmp_path / "model", voxel_size=size, voxel_precision="float64_then_float32")
    assert graph_of(tmp_path / "model")[0]["input"]["grid"]["precision"] == "float64_then_float32"


def test_a_field_of_doubles_shows_that_float32_points_were_widened(device, tmp_path):
    points = centimetres(torch.float32)
    compare(tmp_path, points, field((points.double() / SIZE).to(device)))


@pytest.mark.parametrize(
    ("quotients", "precision"),
    [
        (torch.randn(500, 3) * 41, "points_then_float32"),
        (torch.arange(900).view(-1, 3) + 0.5, "points"),
        (torch.arange(900).view(-1, 3), "points"),
        (torch.ones(1, 3) * 7, "points"),
    ],
)
def test_a_made_up_field_leaves_the_type_to_the_cloud(tmp_path, quotients, precision):
    voxconv.export(Net(lambda x: x.sparse()), field(quotients), tmp_path / "model", voxel_size=SIZE)
    assert graph_of(tmp_path / "model")[0]["input"]["grid"] == {"size": SIZE, "precision": precision}


@pytest.mark.parametrize(
    ("dtype", "scale", "options"),
    [
        (torch.float64, lambda p: p.float() / SIZE, {"voxel_precision": "float32"}),
        (torch.float32, lambda p: p.double() / SIZE, {"voxel_precision": "float64"}),
        (torch.float64, lambda p: (p / SIZE).float(), {"voxel_precision": "float64_then_float32"}),
        (torch.float32, lambda p: p * 20, {"voxel_scaling": "multiply"}),
        (torch.float64, lambda p: p * 20, {"voxel_scaling": "multiply"}),
    ],
)
def test_keywords_describe_other_loaders(device, tmp_path, dtype, scale, options):
    points = centimetres(dtype)
    compare(tmp_path, points, voxels(scale(points).to(device)), **options)


def test_the_origin_and_the_bounds_are_rounded_too(device, tmp_path):
    points = centimetres(torch.float32)
    kept = ((points >= -0.3) & (points < 0.35)).all(1)
    compare(
        tmp_path,
        points,
        voxels(((points[kept] - 0.1) / SIZE).to(device)),
        kept,
        origin=0.1,
        lower=-0.3,
        upper=0.35,
    )


def test_the_voxel_size_is_required(tmp_path):
    with pytest.raises(TypeError, match="voxel_size"):
        voxconv.export(conv(), random_tensor("cpu", 4), tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x * 2 - 1,
        lambda x: with_features(x, x.F),
        lambda x: pickle.loads(pickle.dumps(x + x)),
        lambda x: ME.SparseTensor(x.F, x.C),
    ],
)
@pytest.mark.parametrize(("mode", "name"), [(Mode.UNWEIGHTED_AVERAGE, "mean"), (Mode.MAX_POOL, "max")])
@pytest.mark.parametrize("kind", [ME.TensorField, ME.SparseTensor])
def test_the_reduction_is_that_which_made_the_example(tmp_path, kind, mode, name, change):
    x = kind(torch.rand(60, 4), F.pad(torch.randint(3, (60, 3)).int(), (1, 0)), quantization_mode=mode)
    voxconv.export(
        conv(), change(x.sparse() if kind is ME.TensorField else x), tmp_path / "model", voxel_size=1
    )
    assert graph_of(tmp_path / "model")[0]["input"].get("reduction", "mean") == name


def test_an_unknown_reduction_must_be_given(tmp_path):
    x = random_tensor("cpu", 4)
    grown = conv(expand_coordinates=True)(x)
    points = ME.TensorField(x.F, x.C.float(), coordinate_manager=x.coordinate_manager)
    mixed = ME.SparseTensor(x.F.clone(), x.C, coordinate_manager=x.coordinate_manager)
    mixed += points.sparse()
    for example in (grown, mixed, points.splat(), points.sparse(coordinate_map_key=x.coordinate_map_key)):
        refuse(conv(), example, tmp_path, "give reduction=")
    voxconv.export(conv(), grown, tmp_path / "model", voxel_size=1, reduction="sum")
    assert graph_of(tmp_path / "model")[0]["input"]["reduction"] == "sum"
