"""Our packages give what nerfacc, tiny-cuda-nn and the two encoders gave on the same seeded cases."""

from pathlib import Path

import pytest
import torch
from field_cases import BY_PEER, PLANES, composite, uniform
from safetensors.torch import load_file

from voxconv import encoders, nerfacc, tinycudann

PACKAGES = {"nerfacc": nerfacc, "tinycudann": tinycudann, "gridencoder": encoders, "hashencoder": encoders}
SHARING_AXIS_1 = ("sum/grad_x", "product/grad_x")


def allowed_error(key, expected):
    if not expected.is_floating_point() or key.endswith("/initial_end"):
        return 0
    return (4e-3 if key.startswith("fp16/") else 5e-5) * expected.abs().max().item()


@pytest.mark.parametrize(("peer", "case"), [(peer, case) for peer in BY_PEER for case in BY_PEER[peer]])
def test_it_agrees_with_the_peer(device, peer, case):
    recorded = load_file(Path(__file__).parents[2] / f"tests/reference/{peer}/cases.safetensors")
    found = {f"{case}/{key}": value for key, value in BY_PEER[peer][case](PACKAGES[peer], device).items()}
    assert found.keys() == {key for key in recorded if key.startswith(f"{case}/")}
    for key, value in found.items():
        ours, expected = value.detach().cpu(), recorded[key]
        assert expected.numel(), key
        if key in SHARING_AXIS_1:  # There tiny-cuda-nn keeps only the last encoding's gradient.
            ours, expected = ours[:, [0, 2]], expected[:, [0, 2]]
        torch.testing.assert_close(
            ours,
            expected,
            rtol=0,
            atol=allowed_error(key, expected),
            msg=lambda text, key=key: f"{key}: {text}",
        )


@pytest.mark.parametrize("reduction", ["Sum", "Product"])
def test_encodings_that_share_an_input_both_add_to_its_gradient(device, reduction):
    module = tinycudann.Encoding(3, composite(*PLANES, reduction=reduction), dtype=torch.float64).to(device)
    module.params.data *= 1e4
    assert torch.autograd.gradcheck(module, uniform(1, device, 4, 3).double().requires_grad_())
