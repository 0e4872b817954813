"""The cases recorded from MinkowskiEngine, through the public interface."""

import json
from pathlib import Path

import pytest
import torch
from networks import from_metadata, minkunet34c
from safetensors import safe_open

import voxconv.minkowski as ME

FOLDER = Path(__file__).parents[2] / "tests/reference/minkowski"
NAMES = sorted(path.stem for path in FOLDER.glob("*.safetensors"))
# Fractions of the largest expected value. The records are float64 results rounded to float32.
TOLERANCES = {torch.float32: 1e-5, torch.float64: 2e-7}
NETWORK_TOLERANCES = {torch.float32: 1e-4, torch.float64: 2e-7}
QUANTIZATIONS = {
    "average": ME.SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE,
    "sum": ME.SparseTensorQuantizationMode.UNWEIGHTED_SUM,
    "max": ME.SparseTensorQuantizationMode.MAX_POOL,
    "first": ME.SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
}


class Case:
    """One file. It notes which tensors were read, so that no recorded result goes unchecked."""

    def __init__(self, path, device, dtype):
        with safe_open(path, "pt") as file:
            self.text = file.metadata()
            self.tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        self.device, self.dtype = device, dtype
        self.tolerance = (NETWORK_TOLERANCES if self.text["op"] == "network" else TOLERANCES)[dtype]
        self.unread = set(self.tensors)
        self.leaves = {}

    def __getitem__(self, name):
        self.unread.discard(name)
        tensor = self.tensors[name]
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None, copy=True)

    def numbers(self, key):
        return [int(value) for value in self.text[key].split(",")]

    def flag(self, key):
        return self.text[key] == "1"

    def leaf(self, name="in_feats", gradient="grad_in"):
        self.leaves[gradient] = self[name].requires_grad_()
        return self.leaves[gradient]

    def input(self, suffix="", **options):
        features, coordinates = self.leaf(f"in_feats{suffix}", f"grad_in{suffix}"), self[f"in_coords{suffix}"]
        return ME.SparseTensor(features, coordinates, self.numbers("tensor_stride"), **options)

    def field(self, **options):
        return ME.TensorField(self.leaf(), self["field_coords"], **options)

    def load(self, layer, **keys):
        """Fills the layer's state, given as {recorded name: key}."""
        layer.to(self.device, self.dtype)
        state = {key: self[name] for name, key in keys.items() if name in self.tensors}
        layer.load_state_dict(layer.state_dict() | state)
        for name, key in keys.items():
            if f"grad_{name}" in self.tensors:
                self.leaves[f"grad_{name}"] = layer.get_parameter(key)
        return layer

    def check(self, name, got):
        expected = self[name]
        exact = self.text["op"] in ("dense", "to_sparse")
        bound = 0 if exact else self.tolerance * expected.abs().max().item()
        torch.testing.assert_close(got, expected, rtol=0, atol=bound, msg=lambda found: f"{name}: {found}")

    def sorted_features(self, tensor, coordinates):
        rows = tensor.C.tolist()
        order = sorted(range(len(rows)), key=rows.__getitem__)
        assert [rows[row] for row in order] == self[coordinates].tolist()
        return tensor.F[order]


def kernel_of(case):
    region = {"cube": ME.RegionType.HYPER_CUBE, "cross": ME.RegionType.HYPER_CROSS}[case.text["region"]]
    sizes = {key: case.numbers(key) for key in ("kernel_size", "stride", "dilation")}
    layer = {**sizes, "dimension": int(case.text["D"])}
    if region != ME.RegionType.HYPER_CUBE:
        layer["kernel_generator"] = ME.KernelGenerator(**layer, region_type=region)
    return layer


def run_window(case, layer):
    if case.text["output"] == "given":
        return layer(case.input(), case["target_coords"])
    if case.text["output"] != "cached":
        return layer(case.input())
    manager = ME.CoordinateManager(int(case.text["D"]))
    fine, _ = manager.insert_and_map(case["target_coords"], case.numbers("out_tensor_stride"))
    coarse = manager.stride(fine, case.numbers("stride"))
    row_of = {tuple(row): place for place, row in enumerate(case["in_coords"].tolist())}
    features = case.leaf()[[row_of[tuple(row)] for row in manager.get_coordinates(coarse).tolist()]]
    return layer(ME.SparseTensor(features, coordinate_map_key=coarse, coordinate_manager=manager))


def run_weighted(case, kind, *channels, **options):
    layer = kind(*channels, bias=case.flag("bias"), **options, **kernel_of(case))
    return run_window(case, case.load(layer, weight="kernel", bias="bias"))


def conv(case):
    expand = case.text["output"] == "expand"
    return run_weighted(case, ME.MinkowskiConvolution, *case["weight"].shape[-2:], expand_coordinates=expand)


def conv_transpose(case):
    generative = case.text["output"] == "generate"
    kind = ME.MinkowskiGenerativeConvolutionTranspose if generative else ME.MinkowskiConvolutionTranspose
    return run_weighted(case, kind, *case["weight"].shape[-2:])


def channelwise_conv(case):
    return run_weighted(case, ME.MinkowskiChannelwiseConvolution, case["weight"].shape[-1])


def pool(case):
    return run_window(case, getattr(ME, f"Minkowski{case.text['mode'].title()}Pooling")(**kernel_of(case)))


def pool_transpose(case):
    expand = case.text["output"] == "generate"
    return run_window(case, ME.MinkowskiPoolingTranspose(expand_coordinates=expand, **kernel_of(case)))


def global_pool(case):
    return getattr(ME, f"MinkowskiGlobal{case.text['mode'].title()}Pooling")()(case.input())


def broadcast(case):
    kinds = {"add": "Addition", "mul": "Multiplication", "concat": "Concatenation", "copy": ""}
    local = case.input()
    if case.text["mode"] == "copy":
        del case.leaves["grad_in"]
    pooled = ME.MinkowskiGlobalPooling()(local)
    assert torch.equal(pooled.C, case["global_coords"])
    pooled = ME.SparseTensor(
        case.leaf("global_feats", "grad_global"),
        coordinate_map_key=pooled.coordinate_map_key,
        coordinate_manager=pooled.coordinate_manager,
    )
    return getattr(ME, f"MinkowskiBroadcast{kinds[case.text['mode']]}")()(local, pooled)


def prune(case):
    return ME.MinkowskiPruning()(case.input(), case["mask"].bool())


def union(case):
    manager = ME.CoordinateManager(int(case.text["D"]))
    count = int(case.text["num_inputs"])
    return ME.MinkowskiUnion()(*(case.input(f"_{i}", coordinate_manager=manager) for i in range(count)))


def interpolate(case):
    return ME.MinkowskiInterpolation()(case.input(), case["query_coords"])


def field_sparse(case):
    field = case.field(quantization_mode=QUANTIZATIONS[case.text["mode"]])
    return field.sparse(case.numbers("out_tensor_stride"))


def field_splat(case):
    return case.field().splat()


def field_slice(case):
    voxels, points = case.input(), case["field_coords"]
    return voxels.slice(ME.TensorField(points, points, coordinate_manager=voxels.coordinate_manager)).F


def quantize(case):
    return case.input(quantization_mode=QUANTIZATIONS[case.text["mode"]])


def batch_norm(case):
    layer = ME.MinkowskiBatchNorm(len(case["weight"]), float(case.text["eps"]), float(case.text["momentum"]))
    case.load(layer, **{name: f"bn.{name}" for name in ("weight", "bias", "running_mean", "running_var")})
    out = layer.train(case.flag("training"))(case.input())
    case.check("out_running_mean", layer.bn.running_mean)
    case.check("out_running_var", layer.bn.running_var)
    return out


def instance_norm(case):
    layer = ME.MinkowskiInstanceNorm(case["weight"].shape[1])
    return case.load(layer, weight="weight", bias="bias")(case.input())


def dense(case):
    shape = case["out_dense"].shape if case.flag("shape_given") else None
    lowest = torch.IntTensor(case.numbers("min_coordinate")) if case.flag("min_coordinate_given") else None
    array, origin, stride = case.input().dense(shape, lowest, case.flag("contract_stride"))
    assert origin.flatten().tolist() == case.numbers("min_coordinate")
    assert stride.tolist() == case.numbers("tensor_stride")
    return array


def to_sparse(case):
    return (ME.to_sparse_all if case.flag("keep_zeros") else ME.to_sparse)(case.leaf("in_dense"))


OPERATORS = {
    run.__name__: run
    for run in (
        *(conv, conv_transpose, channelwise_conv, pool, pool_transpose, global_pool, broadcast, prune, union),
        *(interpolate, field_sparse, field_splat, field_slice, quantize),
        *(batch_norm, instance_norm, dense, to_sparse),
    )
}


def check_output(case, out):
    """Returns the output's features in the recorded order."""
    if isinstance(out, ME.SparseTensor):
        assert out.tensor_stride == case.numbers("out_tensor_stride")
        out = case.sorted_features(out, "out_coords")
    case.check("out_dense" if case.text["op"] == "dense" else "out_feats", out)
    return out


def check_operator(case):
    check_output(case, OPERATORS[case.text["op"]](case)).backward(case["grad_out"])
    for name, leaf in case.leaves.items():
        case.check(name, leaf.grad)


def check_network(case):
    model = from_metadata(case.text).to(case.device, case.dtype).eval()
    keys = [name for name in case.tensors if name.startswith("state_dict.")]
    model.load_state_dict({name.removeprefix("state_dict."): case[name] for name in keys})
    for tap in (name.removesuffix(".feats") for name in case.tensors if name.endswith(".feats")):
        model.get_submodule(tap.removeprefix("tap.")).register_forward_hook(
            lambda _, __, out, tap=tap: case.check(f"{tap}.feats", case.sorted_features(out, f"{tap}.coords"))
        )
    with torch.no_grad():
        check_output(case, model(case.input()))


@pytest.mark.parametrize("dtype", TOLERANCES, ids=["fp32", "fp64"])
@pytest.mark.parametrize("name", NAMES)
def test_recorded_case(name, dtype, device):
    case = Case(FOLDER / f"{name}.safetensors", device, dtype)
    (check_network if case.text["op"] == "network" else check_operator)(case)
    assert not case.unread


def test_no_case_is_missing():
    assert len(NAMES) == 118


def test_minkunet34c_has_the_recorded_state():
    recorded = json.loads((FOLDER / "minkunet34c_state_dict.json").read_text())
    with torch.device("meta"):
        state = minkunet34c(recorded["in_channels"], recorded["out_channels"], recorded["D"]).state_dict()
    assert recorded["state_dict"] == [
        {"key": key, "shape": list(tensor.shape), "dtype": str(tensor.dtype).removeprefix("torch.")}
        for key, tensor in state.items()
    ]
