"""Plans for modules that make their sparse tensor themselves, on grids whose size may vary."""

import traceback

import pytest
import torch
from clouds import random_coordinates
from site_models import FRONT_ENDS, SIDE, UNet, cells
from torch import nn
from torch.testing import assert_close

import voxconv
import voxconv.minkowski as ME
from voxconv import spconv

FRONT = FRONT_ENDS["spconv"]
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def batch(device, seed, shape=(SIDE,) * 3):
    rows = cells(100 + 10 * seed, seed).to(device)
    features = torch.randn(len(rows), 3, generator=torch.Generator().manual_seed(seed)).to(device)
    return {"features": features, "rows": rows, "shape": list(shape), "gain": seed}


class Backbone(UNet):
    def __init__(self):
        super().__init__(FRONT)
        self.deeper = nn.ModuleList([spconv.SparseConv3d(6, 6, 3, 2, 1), FRONT.layer(6, 6, "down")])
        self.deeper[1].indice_key = "deepest"

    def forward(self, data, key="out", *, scale=2):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        fine = self.stem(x)
        x = self.down(fine)
        levels = [x]
        for layer in self.deeper:
            levels.append(layer(levels[-1]))
        back = self.up(x)
        data[key] = back.features * data["gain"] * scale
        data["levels"] = levels
        return data


def assert_same_batch(found, expected):
    assert_close(found["out"], expected["out"], rtol=0, atol=1e-5)
    for ours, theirs in zip(found["levels"], expected["levels"], strict=True):
        assert (ours.spatial_shape, ours.indice_dict.keys()) == (
            theirs.spatial_shape,
            theirs.indice_dict.keys(),
        )
        assert torch.equal(ours.indices, theirs.indices)
        assert_close(ours.features, theirs.features, rtol=0, atol=1e-5)


def test_the_statements_around_the_layers_run_in_every_call(device):
    model = Backbone().to(device).eval()
    compiled = voxconv.compile(model)
    for seed in range(5):
        data = batch(device, seed)
        assert compiled(data, scale=seed) is data
        assert_same_batch(data, model(batch(device, seed), scale=seed))
    assert voxconv.explain(compiled) == {"": "planned"}
    model.down[0].weight.data *= 2
    assert_same_batch(compiled(batch(device, 1)), model(batch(device, 1)))


def test_a_grid_of_another_size_shares_the_plan_unless_it_crops(device):
    model = Backbone().to(device).eval()
    compiled, up = voxconv.compile(model), spconv.SparseInverseConv3d(6, 2, 2, "deepest").to(device)
    shapes = [(40, 30, 20)] * 3 + [(17, 99, 2000), (11, 40, 40), (16, 16, 16), (12, 12, 12), (40, 30, 20)]
    for seed, shape in enumerate(shapes):
        found, expected = compiled(batch(device, seed, shape)), model(batch(device, seed, shape))
        assert_same_batch(found, expected)
        ours, theirs = up(found["levels"][-1]), up(expected["levels"][-1])
        assert_close(ours.dense(), theirs.dense(), rtol=0, atol=1e-5)
        outcome = voxconv.explain(compiled)[""]
        assert "crops" in outcome if min(shape) < 16 else (outcome == "planned") == (seed > 1)


def test_a_model_that_reads_the_size_keeps_to_its_grid():
    class Scaled(nn.Sequential):
        def forward(self, x):
            return self[0](x).features * x.spatial_shape[0]

    model = Scaled(FRONT.layer(3, 3, "down")).eval()
    compiled = voxconv.compile(model)
    for side in (20, 20, 20, 30):
        x = spconv.SparseConvTensor(batch("cpu", 0)["features"], cells(100), [side] * 3, 2)
        assert_close(compiled(x), model(x))
    assert "uses the size of its grid" in voxconv.explain(compiled)[""]


class Reading(Backbone):
    def forward(self, data):
        gain = data["gain"]
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        x = self.down(self.stem(x))
        x = self.deep(x.replace_feature(x.features * gain))
        return x.features


class Rebinding(Backbone):
    def forward(self, data):
        y = data["features"]
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        x = self.down(self.stem(x))
        if self.training:
            y = self.deep(x).features
        return y.sum() + x.features


class ReusingNames(Backbone):
    """The statements outside the plan bind `layer` and `y` again before they read them."""

    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        for layer in [self.stem, self.down]:
            y = layer(x)
            x = y
        gain = data["features"].std()
        for _, layer in enumerate([self.deep]):
            x = layer(x)
        y = x.features * gain
        return [y * len(layer.state_dict()) for layer in [self.stem]]


@pytest.mark.parametrize("kind", [Reading, Rebinding, ReusingNames])
def test_a_statement_that_uses_an_earlier_variable_stays_out_of_the_plan(kind):
    model = kind().eval()
    compiled = voxconv.compile(model)
    for seed in range(5):
        assert_close(compiled(batch("cpu", seed)), model(batch("cpu", seed)))
    assert voxconv.explain(compiled) == {"": "planned"}


def test_an_error_names_the_users_line():
    data = batch("cpu", 0)
    data["features"] = data["features"][:, :2]
    with pytest.raises(ValueError, match="cannot take features") as caught:
        voxconv.compile(Backbone().eval())(data)
    assert "fine = self.stem(x)" in "".join(traceback.format_tb(caught.tb))


def test_a_backbone_inside_a_detector_gets_the_plan(device):
    class Wide(Backbone):
        def __init__(self):
            super().__init__()
            self.spare = nn.Linear(1, 1)

    model = nn.Sequential(Wide()).to(device).eval()
    compiled = voxconv.compile(model)
    for seed in range(4):
        assert_same_batch(compiled(batch(device, seed)), model(batch(device, seed)))
    assert voxconv.explain(compiled)["0"] == "planned"


def test_minkowski_models_are_split_too(device):
    class Net(nn.Sequential):
        def forward(self, features, coordinates):
            x = ME.SparseTensor(features, coordinates)
            x = self[1](self[0](x))
            return {"rows": len(x), "out": x.F}

    model = (
        Net(*(ME.MinkowskiConvolution(3, 3, 3, stride, dimension=3) for stride in (1, 2))).to(device).eval()
    )
    compiled = voxconv.compile(model)
    for seed in range(4):
        rows = random_coordinates(seed=seed).to(device)
        features = torch.randn(len(rows), 3).to(device)
        assert_close(compiled(features, rows), model(features, rows))
    assert voxconv.explain(compiled) == {"": "planned"}


GAIN = [1]


def tensor_of(data):
    return spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)


class Global(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.stem(x).features * GAIN[0]
        return [y]


class Aliasing(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        levels = [x.features * 2]
        out = {"levels": levels}
        y = self.stem(x)
        levels.append(y.features)
        return out


class EitherInput(Backbone):
    def forward(self, data):
        if not isinstance(data, dict):
            data = {"features": data.features * 3, "rows": data.indices, "shape": [SIDE] * 3}
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.stem(x)
        return y.features


class ReadingAKey(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.down(self.stem(x))
        z = self.deep(y).features / y.indice_dict["down"].out_spatial_shape[0]
        return [z]


class Delegating(Backbone):
    def forward(self, data):
        self = self.twin
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.stem(x)
        return y.features


class Private(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.stem(x)
        return tuple(self.__twice(tensor) for tensor in (x, y))

    def __twice(self, x):
        return 2 * x.features


class AfterAnEmptyLoop(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.stem(x)
        x = self.down(y)
        for y in data.get("others", ()):
            x = y
        return x.features, y.features


class InTheOtherBranch(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = self.stem(x)
        x = self.down(y)
        if "other" in data:
            y = data["other"]
        else:
            return x.features, y.features


class Closing(Backbone):
    def forward(self, data):
        def result():
            return x.features

        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        x = self.stem(x)
        y = self.down(x)
        return result(), y.features


class Accumulating(Backbone):
    def forward(self, data):
        x = spconv.SparseConvTensor(data["features"], data["rows"], data["shape"], 2)
        y = total = self.stem(x).features
        total += len(data)
        return [2 * y for y in y]


@pytest.mark.parametrize(
    "kind",
    [
        *(Global, Aliasing, EitherInput, ReadingAKey, Delegating, Private),
        *(AfterAnEmptyLoop, InTheOtherBranch, Closing, Accumulating),
    ],
)
def test_a_split_forward_keeps_its_meaning(kind):
    model = kind()
    model.twin = Backbone()
    compiled = voxconv.compile(model.eval())
    for call in range(6):
        GAIN[0] = 1 + (call > 3)
        data = batch("cpu", call, (16 + 17 * (call > 3),) * 3)
        given = tensor_of(data) if kind is EitherInput and call > 3 else data
        assert_close(compiled(given), model(given))
