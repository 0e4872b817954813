"""What a released version pickled still loads."""

import pickle
from pathlib import Path

import torch

import voxconv


def test_models_and_tensors_give_the_results_that_they_gave(device):
    saved = torch.load(Path(__file__).parent / "released/0.1.0.pt", device, weights_only=False)
    down, up, field, coarse, merged, cross, results = saved
    again = down(field.sparse())
    found = again.C, again.F, up(again).slice(field).F, merged.C, merged.F
    torch.testing.assert_close(found, results)
    torch.testing.assert_close((coarse.C, coarse.F), results[:2])
    assert (coarse.tensor_stride, cross.kernel_volume) == ([2, 2], 5)


def test_diagnostics_load():
    saved = b"cvoxconv._context\nDiagnostics\n(I1\nI0\nI2\nI0\ntR."
    assert pickle.loads(saved) == voxconv.Diagnostics(1, 0, 2, 0)
