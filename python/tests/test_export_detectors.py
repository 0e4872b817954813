"""Dense layers, caps and boxes, from PyTorch to the runtime and the tool."""

import json

import numpy as np
import pytest
import torch
from detectors import OnArray, as_voxels, cloud, detector, export
from programs import program, run
from torch import nn
from torch.nn import functional

import voxconv.runtime

COLUMNS = "x,y,z,intensity"
CLASSES = ["car", 'a "bus"', "Straße", "Fußgänger"]


@pytest.fixture(autouse=True)
def _exact_cudnn():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def on_map(*layers):
    return OnArray(lambda array, layers: layers(array.flatten(1, 2)), nn.Sequential(*layers))


def height_compression(array):
    items, channels, depth, height, width = array.shape
    return array.view(items, channels * depth, height, width)


LAYERS = {
    "view": lambda: OnArray(height_compression),
    "height first": lambda: OnArray(
        lambda x, f: f(x.transpose(1, 2).reshape(-1, 6, 10, 12)), nn.Conv2d(6, 4, 3)
    ),
    "fold x": lambda: OnArray(
        lambda x, f: f(x.permute(0, 4, 1, 2, 3).contiguous().flatten(1, 2)), nn.Conv2d(36, 4, (1, 3))
    ),
    "x first": lambda: OnArray(
        lambda x, f: f(x.flatten(1, 2).transpose(2, 3)).transpose(2, 3), nn.Conv2d(6, 4, (2, 3), (1, 2))
    ),
    "conv": lambda: on_map(
        nn.Conv2d(6, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(True), nn.Conv2d(32, 64, 3, 2, 1)
    ),
    "odd conv": lambda: on_map(
        nn.Conv2d(6, 8, (3, 5), (3, 1), (4, 0), (2, 1), groups=2), nn.Conv2d(8, 2, 1, 2, 1)
    ),
    "same": lambda: on_map(nn.Conv2d(6, 6, 3, padding="same", dilation=2, groups=6), nn.Dropout2d()),
    "padding": lambda: on_map(nn.ZeroPad2d((0, 2, 1, 3)), nn.Conv2d(6, 4, 3, 2, 1)),
    "transposed": lambda: on_map(nn.ConvTranspose2d(6, 4, 3, 2, 1, 1, groups=2), nn.ConvTranspose2d(4, 4, 1)),
    "transposed with gaps": lambda: on_map(nn.ConvTranspose2d(6, 3, 2, (3, 4), dilation=(1, 2))),
    "volume": lambda: OnArray(lambda x, f: f(x), nn.Conv3d(3, 4, (2, 3, 3), padding=1)),
    "squeezed": lambda: OnArray(lambda x, f: f(x[:, 1:].flatten(1, 2)), nn.Conv2d(4, 4, 3)),
    "pools": lambda: on_map(
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 1, 1),
        nn.AvgPool2d(2, 1, 1, count_include_pad=False),
    ),
    "upsampled": lambda: on_map(nn.Upsample(scale_factor=(2, 3))),
    "activations": lambda: on_map(nn.PReLU(6), nn.SiLU(), nn.Softmax(1)),
    "joined": lambda: OnArray(
        lambda x, f: torch.cat((f(y := x.flatten(1, 2)).sigmoid() * y + 1, y[:, :1]), dim=-3),
        nn.Conv2d(6, 1, 1),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_dense_layers_give_pytorchs_arrays(device, tmp_path, name):
    model = LAYERS[name]().eval()
    loaded = voxconv.runtime.load(export(model, tmp_path / "model", device), device=str(device))
    clouds = cloud(900, 1), cloud(5, 2), cloud(2000, 3)
    found = loaded.run(torch.cat(clouds).numpy(), COLUMNS, batch=np.repeat(range(3), [*map(len, clouds)]))
    expected = model(as_voxels(*(points.to(device) for points in clouds)))
    torch.testing.assert_close(torch.from_numpy(found["output"].values), expected.cpu(), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("words", "function"),
    [
        ("only some cells", lambda x: x[:, :, 1:]),
        ("batch must stay whole", lambda x: x[:1]),
        ("batch must stay whole", lambda x: x[0]),
        ("cells|dense array", lambda x: torch.cat((x, x), 2)),
        ("cells|dense array", lambda x: torch.cat((x, x))),
        ("softmax|channels", lambda x: x.softmax(3)),
        ("batch must stay whole", lambda x: x.narrow(0, 0, 1)),
        ("batch must stay whole", lambda x: x[..., :100, :, :, :]),
        ("batch must stay whole", lambda x: x[:, :1].transpose(0, 1) + 1),
        ("no axis for the batch", lambda x: functional.max_pool3d(x, 1)),
        ("before its axes are moved", lambda x: x.permute(0, 2, 3, 1)),
        ("out of place", lambda x: (x[:, :2].sigmoid_(), x)[1]),
        ("flip", lambda x: x.flip(3)),
        ("mean", lambda x: x - x.mean()),
        ("one value for each channel", lambda x: x * torch.arange(12.0)),
        ("only with zeros", lambda x: functional.pad(x, (1, 1, 1, 1), "reflect")),
        ("padding", lambda x: functional.pad(x, (1, 1)).relu()),
        ("nearest", lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear")),
        ("order of the voxels' axes", lambda x: x.transpose(2, 3)),
    ],
)
def test_what_a_file_cannot_express_is_refused(tmp_path, words, function):
    with pytest.raises(ValueError, match=f"cannot export.*({words})"):
        export(OnArray(lambda array: function(array.flatten(1, 2))), tmp_path / "model")


def test_boxes_can_only_be_an_output(tmp_path):
    model = detector()
    with pytest.raises(ValueError, match="only be an output"):
        export(model, tmp_path / "model", forward=lambda x: model(x).boxes)


@torch.no_grad()
def test_a_detector_gives_pytorchs_boxes(device, tmp_path):
    model = detector()
    loaded = voxconv.runtime.load(export(model, tmp_path / "model", device), device=str(device))
    assert (loaded.max_points_per_voxel, loaded.max_voxels) == (2, 400)
    clouds = cloud(3000, 1), cloud(700, 2)
    expected = model(as_voxels(*(points.to(device) for points in clouds)))
    assert expected.labels.unique().numel() > 2
    assert loaded.run(np.zeros((0, 4), "f4"), COLUMNS)["output"].values.shape == (0, 11)
    found = loaded.run(torch.cat(clouds).numpy(), COLUMNS, batch=np.repeat([0, 2], [3000, 700]))["output"]
    torch.testing.assert_close(torch.from_numpy(found.values), expected.values.cpu(), rtol=1e-4, atol=1e-4)
    assert found.batch.tolist() == (2 * expected.batch).tolist()

    dropped = loaded.run(clouds[0].numpy(), COLUMNS).dropped
    used = voxconv.boxes.voxelization(clouds[0], (0.5, 0.5, 1), (-6, -5, -2, 6, 5, 2), 2, 400)[2].sum()
    assert min(dropped[1:]) > 0
    assert sum(dropped) - dropped.voxels == 3000 - used


def test_a_point_that_rounds_out_of_the_grid_is_cropped(tmp_path):
    loaded = voxconv.runtime.load(export(OnArray(height_compression), tmp_path / "model"), device="cpu")
    edge = np.array([[np.nextafter(np.float32(6), 0), 0, 0, 1], [5.99999, 0, 0, 1]], "f4")
    assert voxconv.boxes.voxelization(torch.from_numpy(edge), (0.5, 0.5, 1), (-6, -5, -2, 6, 5, 2), -1)[
        :, 2
    ].tolist() == [-1, 23]
    assert loaded.run(edge, COLUMNS).dropped.cropped == 1


class TestTheTool:
    @pytest.fixture
    def tool(self, device, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        self.model = detector()
        export(self.model, "model", classes=CLASSES)
        cloud(900).numpy().tofile("a.bin")
        return lambda *words: run(
            program("voxconv"), "run", "model", "--columns", COLUMNS, *words, "--device", device.type
        )

    @staticmethod
    def rows(boxes):
        return np.array(
            [[*b["center"], *b["size"], b["yaw"], b["score"], b["label"], *b["extras"]] for b in boxes]
        )

    @torch.no_grad()
    def test_it_writes_and_draws_the_boxes(self, tool, tmp_path):
        (tmp_path / "empty.bin").touch()
        report = json.loads(tool("a.bin", "empty.bin", "-o", "out/", "--png", "--json"))["files"][0]
        boxes = json.loads((tmp_path / "out/a.json").read_bytes())["boxes"]
        expected = self.model(as_voxels(cloud(900)))
        np.testing.assert_allclose(self.rows(boxes), expected.values, atol=1e-4)
        np.testing.assert_allclose(self.rows(report["boxes"]), expected.values, atol=1e-4)
        assert [box["class"] for box in boxes] == [CLASSES[label] for label in expected.labels]
        assert report["label_counts"] == expected.labels.bincount(minlength=4).tolist()
        assert report["voxels"] == 400
        assert min(report["capped"].values()) > 0
        assert json.loads((tmp_path / "out/empty.json").read_bytes()) == {"boxes": []}
        assert (tmp_path / "out/a.png").stat().st_size > 3 * (tmp_path / "out/empty.png").stat().st_size
        assert f", {len(boxes)} boxes" in tool("a.bin")
        described = json.loads(run(program("voxconv"), "inspect", "model", "--json"))
        assert (described["outputs"][0]["rows"], described["input"]["max_voxels"]) == ("boxes", 400)

    def test_boxes_are_in_the_files_coordinates(self, tool):
        plain = self.rows(json.loads(tool("a.bin", "--json"))["files"][0]["boxes"])
        (cloud(900).double().numpy() * [100, -100, 100, 1] + [4e5, 5e6, 0, 0]).tofile("b.bin")
        options = (
            "--raw-type",
            "float64",
            "--origin",
            "4e5,5e6,0",
            "--unit",
            "cm",
            "--scale",
            "y=-1",
        )
        moved = self.rows(json.loads(tool("b.bin", "--json", *options))["files"][0]["boxes"])
        moved[:, :2] -= [4e5, 5e6]
        np.testing.assert_allclose(moved / [100, -100, 100, 100, 100, 100, -1, 1, 1, 1, 1], plain, atol=1e-4)

    @pytest.mark.parametrize(
        ("words", "options"),
        [
            ("only a .json", ["-o", "a.ply"]),
            ("no --features", ["-o", "a.json", "--features"]),
            ("shear", ["--scale", "x=2"]),
            ("--axes replaces 'z'", ["--axes", "x,y,z"]),
        ],
    )
    def test_refusals(self, tool, words, options):
        with pytest.raises(AssertionError, match=words):
            tool("a.bin", *options)

    @torch.no_grad()
    def test_boxes_that_overflow_fail_the_cloud(self, tool):
        self.model.layers[2].bias[5] = 100  # the logarithm of a length
        export(self.model, "model")
        with pytest.raises(AssertionError, match="boxes are not finite"):
            tool("a.bin")
