import copy
import io

import field_reference as reference
import numpy as np
import pytest
import torch

import voxconv
import voxconv.tinycudann as tcnn


def grid(**changes):
    sizes = {"n_levels": 4, "base_resolution": 3, "per_level_scale": 2, "log2_hashmap_size": 8}
    return {"otype": "Grid", "n_features_per_level": 2, **sizes, **changes}


def mlp(width, hidden, **more):
    return {"otype": "FullyFusedMLP", "n_neurons": width, "n_hidden_layers": hidden, **more}


def composite(*parts, **more):
    return {"otype": "Composite", "nested": list(parts), **more}


def planes(reduction):
    return composite(
        *(grid(n_dims_to_encode=2, dims_to_encode_begin=b) for b in (0, 1, 0)), reduction=reduction
    )


HARMONICS = {"otype": "SphericalHarmonics", "degree": 3}
FREQUENCY = {"otype": "Frequency", "n_frequencies": 5}
ENCODINGS = {
    "hash": (3, grid()),
    "smooth": (3, grid(interpolation="Smoothstep", n_features_per_level=4)),
    "nearest": (3, grid(interpolation="Nearest")),
    "dense": (2, grid(type="Dense", n_features_per_level=1)),
    "tiled": (3, grid(type="Tiled", n_features_per_level=8)),
    "line": (1, grid(interpolation="Smoothstep")),
    "five_axes": (5, grid(n_levels=2)),
    "many_levels": (3, grid(n_levels=35, per_level_scale=1)),
    "harmonics": (3, {**HARMONICS, "degree": 8}),
    "frequency": (2, FREQUENCY),
    "triangle": (3, {"otype": "TriangleWave", "n_frequencies": 6}),
    "one_blob": (2, {"otype": "OneBlob", "n_bins": 8}),
    "identity": (5, {"otype": "Identity", "scale": 2, "offset": -1}),
    "composite": (
        8,
        composite(
            {**HARMONICS, "n_dims_to_encode": 3}, grid(n_dims_to_encode=3, n_features_per_level=4), FREQUENCY
        ),
    ),
    "sum": (3, planes("Sum")),
    "product": (3, planes("Product")),
}
RESIDUAL = {"otype": "CutlassResNet", "n_neurons": 24, "n_blocks": 2}
FIELDS = {
    **{name: (inputs, 0, config, None) for name, (inputs, config) in ENCODINGS.items()},
    **{
        f"{name}+mlp": (inputs, 3, config, mlp(32, 2, activation="Tanh"))
        for name, (inputs, config) in ENCODINGS.items()
    },
    **{
        name: (7, 5, None, mlp(64, 2, activation=name, output_activation=name))
        for name in reference.ACTIVATIONS
    },
    "narrow": (40, 16, None, mlp(16, 1)),
    "wide": (150, 100, None, mlp(128, 3)),
    "deep": (16, 33, None, mlp(64, 7)),
    "odd": (3, 70, None, mlp(50, 4)),
    "linear": (20, 2, None, mlp(64, 0)),
    "residual": (3, 2, grid(), {**RESIDUAL, "n_matrices_per_block": 2, "activation": "SiLU"}),
    "residual_relu": (3, 2, None, {**RESIDUAL, "n_matrices_per_block": 1}),
}


def make(name, dtype, device):
    """With tables large enough to matter, and all values exact in `dtype`."""
    inputs, outputs, encoding, network = FIELDS[name]
    if network is None:
        module = tcnn.Encoding(inputs, encoding, dtype=dtype)
    elif encoding is None:
        module = tcnn.Network(inputs, outputs, network, dtype=dtype)
    else:
        module = tcnn.NetworkWithInputEncoding(inputs, outputs, encoding, network, dtype=dtype)
    values = module.params.data.cpu()
    values = values.where(values.abs() > 1e-4, values * 1e4) * (0.1 if name == "Exponential" else 1)
    module.params.data = values.to(dtype).to(device, torch.promote_types(dtype, torch.float32))
    return module


def expected_of(name, x, params, dtype=torch.float64, sums=None):
    _, outputs, encoding, network = FIELDS[name]
    return reference.field(
        encoding, network, outputs, x, params, lambda v: v + (v.to(dtype) - v).detach(), sums
    )


def gradients(out, sources, grad_out, **options):
    if not out.requires_grad:
        return [torch.zeros_like(source) for source in sources]
    found = torch.autograd.grad(out, sources, grad_out, allow_unused=True, **options)
    return [torch.zeros_like(source) if g is None else g for g, source in zip(found, sources, strict=True)]


def assert_near(got, expected, tolerance):
    for index, (a, b) in enumerate(zip(got, expected, strict=True)):
        error = (a.detach().cpu().double() - b.detach()).norm()
        assert a.shape == b.shape
        assert error <= tolerance * b.norm(), f"result {index} is off by {error / b.norm():.3g}"


def on_cpu(*tensors):
    return [t.detach().cpu().double().requires_grad_() for t in tensors]


@pytest.mark.parametrize("name", FIELDS)
def test_values_and_two_derivatives_in_fp64(name, device):
    module = make(name, torch.float64, device)
    x = (torch.rand(37, module.n_input_dims, dtype=torch.float64) * 1.2 - 0.1).to(device).requires_grad_()
    grad_out = torch.randn(37, module.n_output_dims, dtype=torch.float64).to(device).requires_grad_()
    direction = torch.randn(x.shape, dtype=torch.float64)

    def results(function, x, params, grad_out):
        out = function(x, params)
        first = gradients(out, (x, params), grad_out, create_graph=True)
        return [out, *first, *gradients(first[0], (x, params, grad_out), direction.to(x.device))]

    got = results(lambda x, _: module(x), x, module.params, grad_out)
    assert_near(
        got, results(lambda x, p: expected_of(name, x, p), *on_cpu(x, module.params, grad_out)), 1e-11
    )


# A few roundings to the type, on the way through the layers.
@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(torch.float32, 2e-5), (torch.float16, 3e-3), (torch.bfloat16, 2.4e-2)],
    ids=["fp32", "fp16", "bf16"],
)
@pytest.mark.parametrize("name", FIELDS)
def test_values_and_gradients_in_each_type(name, dtype, tolerance, device):
    module = make(name, dtype, device)
    x = (torch.randint(2**12, (301, module.n_input_dims)) / 2**12 + 2**-13).to(device).requires_grad_()
    out = module(x)
    grad_out = torch.randn(out.shape).to(out)
    exact_x, params = on_cpu(x, module.params)
    sums = []
    expected = expected_of(name, exact_x, params, dtype, sums)
    # Where rounding could put a sum on either side of a ReLU's corner, the row has no one right gradient.
    for z in sums if "ReLU" in (FIELDS[name][3] or {}).get("activation", "ReLU") else ():
        grad_out[(z.abs() < max(torch.finfo(dtype).eps / 2, 2e-5) * z.std()).any(1)] = 0
    assert grad_out.any(1).sum() > 20
    assert out.dtype == dtype
    got = gradients(out, (x, module.params), grad_out)
    assert_near(
        [out, *got], [expected, *gradients(expected, (exact_x, params), grad_out.cpu().double())], tolerance
    )
    with torch.no_grad():
        assert torch.equal(module(x), out)
    assert torch.equal(gradients(module(x.detach()), [module.params], grad_out)[0], got[1])
    module.requires_grad_(False)
    assert torch.equal(gradients(module(x), [x], grad_out)[0], got[0])


@pytest.mark.parametrize("name", ["hash+mlp", "ReLU"])
def test_many_rows_repeat_bit_for_bit_and_equal_their_parts(name, device):
    module = make(name, torch.float16, device)
    x = torch.rand(100_001, module.n_input_dims).to(device)
    grad_out = torch.rand(len(x), module.n_output_dims).to(device).half()
    whole = [gradients(module(x), [module.params], grad_out)[0] for _ in range(2)]
    assert torch.equal(*whole)
    parts = [
        gradients(module(a), [module.params], g)[0]
        for a, g in zip(x.split(9000), grad_out.split(9000), strict=True)
    ]
    assert_near(whole[:1], [sum(parts).cpu().double()], 1e-4)
    assert torch.equal(module(x)[-77:], module(x[-77:]))


@pytest.mark.parametrize("scale", [2.0**-22, 2.0**15])
@pytest.mark.parametrize("name", ["hash+mlp", "odd"])
def test_fp16_needs_no_loss_scale(name, scale, device):
    module = make(name, torch.float16, device)
    x = torch.rand(200, 3).to(device)
    signs = torch.randn(200, module.n_output_dims).sign().to(device).half()
    plain, scaled = (gradients(module(x), [module.params], signs * s)[0] for s in (1, scale))
    assert torch.equal(plain * scale, scaled)


@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
@pytest.mark.parametrize("name", ["hash", "hash+mlp"])
def test_a_gradient_that_is_not_finite_reaches_the_table(name, bad, device):
    module = make(name, torch.float16, device)
    out = module(torch.rand(50, 3).to(device))
    grad_out = torch.ones_like(out)
    grad_out[7, 1] = bad
    (grad,) = gradients(out, [module.params], grad_out)
    table = grad[-make("hash", torch.float16, device).params.numel() :]
    assert 0 < table.isnan().sum() <= 64


def test_a_position_that_is_not_finite_spoils_only_what_depends_on_it(device):
    module = make("hash", torch.float32, device)
    x = torch.tensor([[0.2, 0.3, 0.4], [torch.nan, 0, 0], [0, torch.inf, 0], [0, 0, -1e30]], device=device)
    out = module(x)
    assert out.isnan().all(1).tolist() == [False, True, True, False]
    assert gradients(out[0].sum(), [module.params], None, retain_graph=True)[0].sum().item() == pytest.approx(
        8
    )
    assert 0 < gradients(out.sum(), [module.params], None)[0].isnan().sum() <= 2 * 64


def test_a_table_too_large_for_one_pass_gets_its_whole_gradient(device):
    module = tcnn.Encoding(3, {"otype": "HashGrid", "per_level_scale": 1.4}, dtype=torch.float32).to(device)
    module.params.data.normal_()
    out = module(torch.rand(500, 3).to(device))
    grad_out = torch.randn_like(out)
    (grad,) = gradients(out, [module.params], grad_out)
    # The output is linear in the table.
    assert (grad * module.params).sum().item() == pytest.approx((grad_out * out).sum().item(), abs=1e-3)
    assert grad[-(2**20) :].view(-1, 2).sum(0).tolist() == pytest.approx(
        grad_out[:, -2:].sum(0).tolist(), abs=1e-3
    )


def test_the_parameters_may_change_before_the_backward_pass(device):
    module, x = make("hash+mlp", torch.float16, device), torch.rand(20, 3).to(device)
    first, second = module(x).sum(), module(x).sum()
    first.backward()
    torch.optim.SGD(module.parameters(), 1).step()
    assert torch.equal(gradients(second, [module.params], None)[0], module.params.grad)
    with pytest.raises(TypeError, match="encoding_config must be a dictionary"):
        tcnn.Encoding(3, None)


@pytest.mark.parametrize("name", ["hash", "product+mlp", "wide", "harmonics"])
def test_no_rows_give_zero_gradients(name, device):
    module = make(name, torch.float16, device)
    x = torch.empty(0, module.n_input_dims, device=device, requires_grad=True)
    out = module(x)
    out.sum().backward()
    assert (out.shape, x.grad.shape) == ((0, module.n_output_dims), x.shape)
    assert not module.params.grad.any()


@pytest.mark.parametrize(
    ("config", "count"),
    [
        ({"base_resolution": 32, "per_level_scale": 1.5, "n_levels": 20, "log2_hashmap_size": 16}, 2_555_904),
        ({"per_level_scale": np.exp(np.log(2048 / 16) / 15)}, 12_196_240),
    ],
)
def test_parameter_counts_are_the_published_ones(config, count):
    params = tcnn.Encoding(3, {"otype": "hashgrid", **config}).params
    assert params.shape == (count,)
    assert (params.min().item(), params.max().item()) == pytest.approx((-1e-4, 1e-4), rel=1e-3)


def test_the_layout_of_version_1_leaves_its_finest_levels_unhashed():
    modules = [
        tcnn.Encoding(
            3, {"otype": "Grid", "log2_hashmap_size": 17, "layout": layout}, dtype=torch.float32
        ).cpu()
        for layout in ("tiny-cuda-nn", "tiny-cuda-nn-1")
    ]
    x = torch.rand(20, 3)
    new, old = (module(x).view(20, 16, 2) for module in modules)
    assert (new != old).any(2).any(0).nonzero().flatten().tolist() == [12, 13]


def test_a_module_is_copied_and_pickled(device):
    module = make("hash+mlp", torch.float16, device)
    x = torch.rand(9, 3).to(device)
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    theirs = copy.copy(module)
    del theirs._field
    for twin in (copy.deepcopy(module), torch.load(file, weights_only=False), copy.copy(theirs)):
        assert torch.equal(twin(x), module(x))
    assert list(module.state_dict()) == ["params"]


@pytest.mark.parametrize(
    ("inputs", "config", "words"),
    [
        (3, {"otype": "Hashgrit"}, '"otype" is "Hashgrit", but must be one of Identity'),
        (3, grid(n_features_per_level=3), "must be 1, 2, 4 or 8"),
        (3, grid(n_levels="16"), '"n_levels" must be a number'),
        (3, grid(n_levels=2.5), "whole number"),
        (3, grid(n_levels=40), "2\\^31 cells"),
        (3, grid(type="Dense", n_levels=12), "more than 1073741824 parameters"),
        (6, grid(), "1 to 5 inputs"),
        (2, HARMONICS, "takes 3 inputs"),
        (3, composite(FREQUENCY, FREQUENCY), 'part 1 of a Composite needs "n_dims_to_encode"'),
        (3, composite(grid(n_dims_to_encode=2, dims_to_encode_begin=2)), "reads past its 3 inputs"),
        (3, composite(grid(n_dims_to_encode=2), FREQUENCY, reduction="Sum"), "equally wide"),
        (0, FREQUENCY, "inputs is 0"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(inputs, config, words):
    with pytest.raises(voxconv.Error, match=words):
        tcnn.Encoding(inputs, config)


def test_bad_calls_are_refused(device):
    module = make("smooth", torch.float32, device)
    x = torch.rand(5, 3, device=device, requires_grad=True)
    with pytest.raises(ValueError, match=r"must be \[N, 3\], not \[5, 2\]"):
        module(x[:, :2])
    by_x, by_params = torch.autograd.grad(module(x).sum(), (x, module.params), create_graph=True)
    with pytest.raises(RuntimeError, match="not that by its parameters"):
        by_params.sum().backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="no third derivatives"):
        torch.autograd.grad(by_x.sum(), x, create_graph=True)[0].sum().backward()
    module.params.data = module.params.data[:-1]
    with pytest.raises(voxconv.Error, match=r"parameters has \d+ channels, but needs"):
        module(x)
