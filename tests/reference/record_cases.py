"""Records the cases of peer_cases.py and field_cases.py, in python/tests, from an installed peer.

python tests/reference/record_cases.py spconv cpu tests/reference/spconv/cases.safetensors
python tests/reference/record_cases.py spconv cuda tests/reference/spconv/gpu_cases.safetensors
python tests/reference/record_cases.py torchsparse cpu tests/reference/torchsparse/1.4.safetensors
python tests/reference/record_cases.py torchsparse cuda tests/reference/torchsparse/2.1.safetensors
python tests/reference/record_cases.py nerfacc cuda tests/reference/nerfacc/cases.safetensors

tinycudann, gridencoder and hashencoder go like nerfacc.
"""

import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).parents[2] / "python/tests"))
import field_cases
import peer_cases


def mend_on_the_cpu():
    """Version 1.4 has no gradient of a convolution there, and two functions that differ from its GPU's."""
    backend = import_module("torchsparse.backend")
    function = import_module("torchsparse.nn.functional.conv").ConvolutionFunction
    function.apply = lambda *args: function.forward(SimpleNamespace(), *args)  # which autograd can follow

    def kernel_hash(coords, offsets):  # It takes the first row's batch index for all.
        return torch.stack(
            [backend.hash_cpu(coords + row) for row in torch.nn.functional.pad(offsets, (0, 1))]
        )

    def devoxelize_backward(grad, index, weights, rows):  # It reads the gradient of the wrong point.
        terms = (grad[:, None] * weights[:, :, None])[index >= 0]
        return grad.new_zeros((rows, grad.shape[1])).index_add(0, index[index >= 0], terms)

    backend.kernel_hash_cpu, backend.devoxelize_backward_cpu = kernel_hash, devoxelize_backward


def cases_of(name, peer, device):
    """Also lets the peer's backward pass run on the CPU."""
    if name in field_cases.BY_PEER:
        return field_cases.BY_PEER[name]
    if name == "spconv" and device == "cuda":
        return {**peer_cases.SPCONV, **peer_cases.SPCONV_ON_A_GPU}
    if name == "spconv":
        import_module("spconv.pytorch.ops").get_current_stream = lambda: 0
        return peer_cases.SPCONV
    if peer.__version__ >= "2":
        peer.backends.allow_tf32 = False
        peer.backends.hash_rsv_ratio = 16  # The default is too small for scattered voxels.
        return peer_cases.TORCHSPARSE_21
    mend_on_the_cpu()
    return peer_cases.TORCHSPARSE_14


def main(name, device, path):
    torch.set_num_threads(1)  # With more, spconv gets a few rows wrong.
    peer, tensors = import_module(name), {}
    for case, run in cases_of(name, peer, device).items():
        for key, value in run(peer, torch.device(device)).items():
            tensors[f"{case}/{key}"] = value.detach().cpu().contiguous().clone()
    place = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    Path(path).parent.mkdir(exist_ok=True)
    save_file(tensors, path, {name: getattr(peer, "__version__", ""), "device": place})


if __name__ == "__main__":
    main(*sys.argv[1:])
