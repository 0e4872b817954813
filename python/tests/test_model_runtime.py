"""voxconv.runtime: model files on NumPy arrays and DLPack."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from clouds import random_field
from export_models import Net, assert_same, conv, up

import voxconv
import voxconv.minkowski as ME

COLUMNS = "x,y,z,intensity"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A U-Net whose one feature is intensity / 255, and its file."""
    torch.manual_seed(0)
    model = Net(lambda x, a, b, c: c(b(a(x.sparse()))).slice(x), conv(channels=(1, 4)), conv(2, 2), up())
    path = tmp_path_factory.mktemp("runtime") / "model"
    voxconv.export(
        model,
        random_field("cpu", 1),
        path,
        voxel_size=0.5,
        upper=[None, None, 1000],
        features=["intensity"],
        feature_scales=1 / 255,
        classes=list("abcd"),
    )
    return model, path


def cloud_of(points, span=3, seed=0):
    random = np.random.default_rng(seed)
    return np.c_[random.uniform(-span, span, (points, 3)), random.integers(256, size=points)].astype("f4")


def expected_for(model, cloud, batch=None):
    cloud = torch.from_numpy(cloud)
    items = torch.zeros(len(cloud)) if batch is None else torch.as_tensor(batch)
    return model(ME.TensorField(cloud[:, 3:] / 255, torch.cat((items[:, None], cloud[:, :3] * 2), 1))).F


def test_it_does_not_import_pytorch(stored):
    code = (
        "import sys, numpy, voxconv.runtime\n"
        f"out = voxconv.runtime.load(sys.argv[1]).run(numpy.ones((5, 4)), {COLUMNS!r})['output']\n"
        "print(out.values.shape, 'torch' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code, stored[1]], capture_output=True, text=True, check=True
    )
    assert printed.stdout == "(5, 4) False\n"


def test_what_the_file_says(stored):
    model = voxconv.runtime.load(stored[1], device="cpu")
    assert (model.device, model.axes, model.features) == ("cpu", ("x", "y", "z"), ("intensity",))
    assert (model.classes, model.outputs) == (tuple("abcd"), ("output",))
    assert (model.voxel_size, model.origin, model.unit) == ((0.5,) * 3, (0,) * 3, 1)


def test_frames_grow_shrink_and_are_empty(stored, device):
    model = voxconv.runtime.load(stored[1], device=device.type)
    # The fourth has few points, but more coarse voxels than any before.
    frames = [cloud_of(*frame) for frame in ((0,), (50,), (3000, 1), (2000, 200), (0,), (1,), (9000,))]
    results = [model.run(frame, COLUMNS)["output"] for frame in frames]
    for frame, result in zip(frames, results, strict=True):
        assert result.values.shape == (len(frame), 4)
        if len(frame):
            assert_same(torch.from_numpy(result.values), expected_for(stored[0], frame))


def test_batches_of_any_size(stored, device):
    model, cloud = voxconv.runtime.load(stored[1], device=device.type), cloud_of(400)
    for items in (2, 5, 1):
        batch = np.arange(400) % items
        found = model.run(cloud, COLUMNS, batch=batch)["output"].values
        assert_same(torch.from_numpy(found), expected_for(stored[0], cloud, batch))


def structured(cloud, order="<"):
    fields = [("ring", "u2"), ("intensity", "u1"), ("z", "f8"), ("y", "f4"), ("x", "f4"), ("note", "S3")]
    array = np.zeros(len(cloud), [(name, order + code) for name, code in fields])
    for index, name in enumerate(COLUMNS.split(",")):
        array[name] = cloud[:, index]
    return array


@pytest.mark.parametrize(
    "given",
    [
        lambda cloud, _: (structured(cloud),),
        lambda cloud, _: (structured(cloud, ">"),),
        lambda cloud, _: (structured(cloud.repeat(2, 0))[::2],),
        lambda cloud, _: (cloud.astype("f8"), COLUMNS.split(",")),
        lambda cloud, _: (np.asfortranarray(cloud), COLUMNS),
        lambda cloud, _: (cloud[:, ::-1], "intensity, z, y, x"),
        lambda cloud, _: (cloud.tolist(), COLUMNS),
        lambda cloud, _: (torch.from_numpy(cloud), COLUMNS),
        lambda cloud, device: (torch.from_numpy(cloud).to(device), COLUMNS),
        lambda cloud, device: (torch.from_numpy(cloud).to(device).repeat(1, 2)[:, 4:], COLUMNS),
        lambda cloud, device: (torch.from_numpy(cloud.T.copy()).to(device).T, COLUMNS),
    ],
)
def test_layouts(stored, device, given):
    model, cloud = voxconv.runtime.load(stored[1], device=device.type), cloud_of(200)
    found, expected = model.run(*given(cloud, device)), model.run(cloud, COLUMNS)
    np.testing.assert_array_equal(found["output"].values, expected["output"].values)


def test_dropped_points_are_marked(stored, device):
    cloud = cloud_of(100)
    cloud[3, 0], cloud[7, 2] = np.nan, 2000
    found = voxconv.runtime.load(stored[1], device=device.type).run(cloud, COLUMNS)["output"]
    assert np.flatnonzero(~found.kept).tolist() == [3, 7]
    assert not found.values[~found.kept].any()
    assert_same(torch.from_numpy(found.values[found.kept]), expected_for(stored[0], cloud[found.kept]))


def test_per_voxel(stored, device):
    cloud = cloud_of(300, span=1)
    points, voxels = (
        voxconv.runtime.load(stored[1], device=device.type, per_voxel=flag).run(cloud, COLUMNS)["output"]
        for flag in (False, True)
    )
    row_of = {tuple(voxel[1:]): row for row, voxel in enumerate(voxels.voxels.tolist())}
    assert len(row_of) == 4**3
    rows = [row_of[tuple(cell)] for cell in np.floor(cloud[:, :3] * 2).tolist()]
    np.testing.assert_array_equal(voxels.values[rows], points.values)


@pytest.mark.parametrize(
    ("precision", "error"), [("fp64", 1e-6), ("tf32", 5e-3), ("fp16", 5e-3), ("bf16", 4e-2)]
)
def test_precisions(stored, device, precision, error):
    cloud = cloud_of(300)
    found = voxconv.runtime.load(stored[1], device=device.type, precision=precision).run(cloud, COLUMNS)
    expected = expected_for(stored[0], cloud).detach().numpy()
    assert np.linalg.norm(found["output"].values - expected) < error * np.linalg.norm(expected)


def test_threads_share_a_model(stored, device):
    model = voxconv.runtime.load(stored[1], device=device.type)
    clouds = [cloud_of(100 * (1 + seed), seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda cloud: model.run(cloud, COLUMNS), clouds))
    for cloud, result in zip(clouds, results, strict=True):
        assert_same(torch.from_numpy(result["output"].values), expected_for(stored[0], cloud))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, cloud: model.run(cloud), "intensity"),
        (lambda model, cloud: model.run(cloud, "x,y,z"), "3 names.*4 columns"),
        (lambda model, cloud: model.run(cloud[0], COLUMNS), "must be a matrix"),
        (lambda model, cloud: model.run(cloud.astype(complex), COLUMNS), "type"),
        (lambda model, cloud: model.run(None, COLUMNS), "array of numbers"),
        (lambda model, cloud: model.run(cloud, COLUMNS, batch=[0, 1]), "batch"),
        (lambda model, cloud: model.run(cloud, COLUMNS, batch=cloud[:, 0]), "integers"),
        (lambda model, cloud: model.run(cloud, COLUMNS, batch=[-1] * 20), "batch"),
        (lambda model, cloud: model.run(cloud, COLUMNS, top_k=[[1]]), "top_k"),
        (lambda model, cloud: model.run(cloud * [1e12, 1, 1, 1], COLUMNS), "range|fit|int32"),
        (lambda model, cloud: model.run_voxels(cloud, cloud[:, :1]), "integers"),
        (lambda model, cloud: model.run_voxels(np.zeros((20, 4), int), cloud), "features"),
    ],
)
def test_bad_input_is_named_and_the_next_frame_is_right(stored, device, call, message):
    model, cloud = voxconv.runtime.load(stored[1], device=device.type), cloud_of(20)
    with pytest.raises((TypeError, ValueError, voxconv.runtime.Error), match=message):
        call(model, cloud)
    assert_same(torch.from_numpy(model.run(cloud, COLUMNS)["output"].values), expected_for(stored[0], cloud))


def test_bad_options(stored, tmp_path):
    with pytest.raises(ValueError, match="device must be"):
        voxconv.runtime.load(stored[1], device="gpu")
    with pytest.raises(ValueError, match="precision must be"):
        voxconv.runtime.load(stored[1], precision="int8")
    with pytest.raises(voxconv.runtime.Error, match="missing"):
        voxconv.runtime.load(tmp_path / "missing")
    with pytest.raises(voxconv.runtime.Error):
        voxconv.runtime.load(stored[1], device="cuda:99")
