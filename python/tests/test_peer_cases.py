"""Our front ends give what spconv and TorchSparse gave on the same seeded cases."""

from functools import cache
from pathlib import Path

import peer_cases
import pytest
import torch
from safetensors.torch import load_file

from voxconv import spconv
from voxconv.torchsparse import v14, v21

RECORDS = {
    "spconv/cases": (spconv, peer_cases.SPCONV),
    "spconv/gpu_cases": (spconv, {**peer_cases.SPCONV, **peer_cases.SPCONV_ON_A_GPU}),
    "torchsparse/1.4": (v14, peer_cases.TORCHSPARSE_14),
    "torchsparse/2.1": (v21, peer_cases.TORCHSPARSE_21),
}


@cache
def recorded(name):
    return load_file(Path(__file__).parents[2] / f"tests/reference/{name}.safetensors")


@pytest.mark.parametrize(("name", "case"), [(name, case) for name in RECORDS for case in RECORDS[name][1]])
def test_it_agrees_with_the_peer(device, name, case):
    package, cases = RECORDS[name]
    found = {f"{case}/{key}": value.detach().cpu() for key, value in cases[case](package, device).items()}
    expected = {key: value for key, value in recorded(name).items() if key.startswith(f"{case}/")}
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        assert value.numel(), key
        error = 2e-5 * value.abs().max().item() if value.is_floating_point() else 0
        same_type = found[key] if key != "points/index" else found[key].to(value.dtype)
        torch.testing.assert_close(
            same_type, value, rtol=0, atol=error, msg=lambda text, key=key: f"{key}: {text}"
        )
