"""The three modules."""

import gc
import warnings
from typing import Any

import torch
from torch import Tensor

from .._core.ops.fields import Config, Field, as_json, evaluate_field


def supports_jit_fusion() -> bool:
    """False: nothing is compiled at run time."""
    return False


def free_temporary_memory() -> None:
    """All memory is PyTorch's, so this only collects garbage."""
    gc.collect()


def _required(name: str, config: Config | None) -> Config:
    if config is None:
        raise TypeError(f"{name} must be a dictionary, not None")
    return config


class Module(torch.nn.Module):
    """`params` is one fp32 vector. It starts on the current GPU if PyTorch has one, and else on the CPU."""

    n_input_dims: int
    n_output_dims: int
    jit_fusion = False
    """It may be set, and changes nothing."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        encoding: Config | None,
        network: Config | None,
        seed: int,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        self.dtype, self.seed = dtype or torch.float16, seed
        self.loss_scale = 128.0 if self.dtype == torch.float16 else 1.0  # tiny-cuda-nn's; none is needed
        self._field = Field(inputs, outputs, as_json(encoding), as_json(network), self.dtype)
        self.n_input_dims, self.n_output_dims = inputs, self._field.outputs
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.params = torch.nn.Parameter(self._field.initial_parameters(seed, device))

    def forward(self, x: Tensor) -> Tensor:
        params = self.params
        if params.is_cuda and x.is_cpu:
            warnings.warn("the input is on the CPU, and is copied to the GPU of the parameters", stacklevel=4)
            x = x.to(params.device)
        return evaluate_field(self._field, x, params)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A whole module that tiny-cuda-nn pickled has only its configs."""
        torch.nn.Module.__setstate__(self, state)
        if "_field" not in state:
            encoding, network = (as_json(state.get(f"{part}_config")) for part in ("encoding", "network"))
            self._field = Field(
                self.n_input_dims, self.n_output_dims if network else 0, encoding, network, self.dtype
            )

    def extra_repr(self) -> str:
        names = ("n_input_dims", "n_output_dims", "seed", "dtype")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class Encoding(Module):
    """Maps [N, n_input_dims] to [N, n_output_dims] of `dtype`, by default fp16."""

    def __init__(
        self, n_input_dims: int, encoding_config: Config, seed: int = 1337, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(n_input_dims, 0, _required("encoding_config", encoding_config), None, seed, dtype)
        self.encoding_config = encoding_config


class Network(Module):
    """An MLP without biases. Its input is padded with ones to a multiple of 16 channels."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        network_config: Config,
        seed: int = 1337,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            n_input_dims, n_output_dims, None, _required("network_config", network_config), seed, dtype
        )
        self.network_config = network_config


class NetworkWithInputEncoding(Module):
    """An encoding and then an MLP. `params` has the MLP's matrices first."""

    def __init__(
        self,
        n_input_dims: int,
        n_output_dims: int,
        encoding_config: Config,
        network_config: Config,
        seed: int = 1337,
        dtype: torch.dtype | None = None,
    ) -> None:
        configs = _required("encoding_config", encoding_config), _required("network_config", network_config)
        super().__init__(n_input_dims, n_output_dims, *configs, seed, dtype)
        self.encoding_config, self.network_config = encoding_config, network_config
