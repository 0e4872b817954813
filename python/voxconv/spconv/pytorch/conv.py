"""Convolutions in 1 to 4 axes."""

import math
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter, functional

from .. import constants
from .._tensorview import Activation
from ..core import ConvAlgo
from ._window import MOST_VOXELS, Sizes, Window
from .core import SparseConvTensor, expand_nd

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class SparseConvolution(Window):
    """`weight` is [Cout, *kernel_size, Cin]. At size 1 and stride 1 its memory is read as [Cin, Cout]."""

    bias: Parameter | None

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Sizes = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        act_type: Activation = Activation.None_,
        act_alpha: float = 0,
        act_beta: float = 0,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if groups != 1:
            raise ValueError(f"spconv's layers have no groups, but groups is {groups}")
        sizes = kernel_size, stride, padding, dilation
        super().__init__(ndim, sizes, subm, indice_key, algo, record_voxel_count and not inverse, name)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.transposed, self.inverse, self.fp32_accum = transposed, inverse, fp32_accum
        self.output_padding = expand_nd(ndim, output_padding)
        self.act_type, self.act_alpha, self.act_beta = act_type, act_alpha, act_beta
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"a kernel of size 1 and stride 1 takes no padding, but it is {self.padding}")
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self.weight = Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(self.weight.new_empty(out_channels)) if bias else None)
        self.reset_parameters()
        if constants.SAVED_WEIGHT_LAYOUT or self.get_max_num_voxels() is not None:
            self._register_load_state_dict_pre_hook(self._load_weight_different_layout)

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(max(self.in_channels * math.prod(self.kernel_size), 1))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                torch.nn.init.uniform_(parameter, -bound, bound)

    def _load_weight_different_layout(self, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
        """A checkpoint may lack the count, or have another layout. spconv's pickles name this hook."""
        if self.get_max_num_voxels() is not None:
            state_dict.setdefault(prefix + MOST_VOXELS, torch.zeros(1, dtype=torch.int32))
        layout, key = constants.SAVED_WEIGHT_LAYOUT, f"{prefix}weight"
        if layout not in ("", "KRSC", "RSKC", "RSCK"):
            raise ValueError(f"SPCONV_SAVED_WEIGHT_LAYOUT must be KRSC, RSKC or RSCK, not {layout!r}")
        if layout.startswith("RS") and key in state_dict:
            saved = state_dict[key]
            moved = saved.movedim(-1 if layout == "RSCK" else -2, 0)
            state_dict[key] = saved.reshape(moved.shape) if self.conv1x1 else moved

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        bias = ", bias=False" * (self.bias is None)
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}{bias}"

    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        """`add_input` is added before the activation."""
        self._check(input)
        if input._operand().shape[1:] != (self.in_channels,):
            raise ValueError(f"{self} cannot take features of shape {list(input._operand().shape)}")
        own = self._parameters  # An attribute's lookup is slow. It is needed if parametrised or a replica.
        weight: Any = own["weight"] if "weight" in own else self.weight  # noqa: SIM401
        bias = own["bias"] if "bias" in own else self.bias  # noqa: SIM401
        if self.conv1x1:
            out = input._convolved(weight.reshape(self.in_channels, self.out_channels), bias, None)
        else:
            kernel = weight.permute(*range(self.ndim, 0, -1), -1, 0)
            out = (
                self._reverse(input, kernel, bias)
                if self.inverse
                else self._apply_kernel(input, kernel, bias)
            )
        out = out if add_input is None else out + add_input
        return self._activated(out) if self.act_type.value else out

    def _apply_kernel(self, input: SparseConvTensor, kernel: Tensor, bias: Tensor | None) -> SparseConvTensor:
        link = self._link(input)
        targets = link.targets()
        pairs = link.sites.pairs_to(targets, link.shape, link.transposed)
        return self._place(input._convolved(kernel, bias, pairs), link, targets)

    def _reverse(self, input: SparseConvTensor, kernel: Tensor, bias: Tensor | None) -> SparseConvTensor:
        key, link = self.indice_key, input.find_indice_pair(self.indice_key)
        if link is None or link.is_subm:
            raise ValueError(
                f"no strided convolution or pool before this inverse layer has the indice_key {key!r}"
            )
        if link.ksize != self.kernel_size:
            raise ValueError(
                f"the indice_key {key!r} is that of a kernel of size {link.ksize}, not {self.kernel_size}"
            )
        if link._out_shape != [*map(int, input._shape)]:
            raise ValueError(
                f"the layer with the indice_key {key!r} gave the spatial_shape {link._out_shape}, but "
                f"its inverse is given {input._shape}"
            )
        sites, outputs = input._sites(), link.targets().voxels
        if sites.voxels is not outputs:  # They have been rebuilt, pruned or edited.
            sites = sites.seated(link.sites.store, outputs.stride)
            if (sites.voxels.match(outputs).read() < 0).any():
                raise ValueError(
                    f"the input has indices that the layer with the indice_key {key!r} did not give"
                )
        out = input._convolved(kernel, bias, link.pairs_back(sites))
        out._rows, out._shape = link.source, [*map(int, link._in_shape)]
        out.indice_dict = {**input.indice_dict}
        return out

    def _activated(self, out: SparseConvTensor) -> SparseConvTensor:
        if self.act_type == Activation.Sigmoid:
            return out._with(out._F.sigmoid())
        return out._with(
            functional.leaky_relu(out._F, self.act_alpha if self.act_type == Activation.LeakyReLU else 0.0)
        )


class _Direct(SparseConvolution):
    _NDIM: int
    _TRANSPOSED = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._NDIM, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            transposed=self._TRANSPOSED,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Transposed(_Direct):
    _TRANSPOSED = True


class _Submanifold(SparseConvolution):
    _NDIM: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._NDIM, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias),
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class _Inverse(SparseConvolution):
    _NDIM: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        indice_key: Hashable,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._NDIM, in_channels, out_channels, kernel_size),
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class SparseConv1d(_Direct):
    _NDIM = 1


class SparseConv2d(_Direct):
    _NDIM = 2


class SparseConv3d(_Direct):
    _NDIM = 3


class SparseConv4d(_Direct):
    _NDIM = 4


class SparseConvTranspose1d(_Transposed):
    _NDIM = 1


class SparseConvTranspose2d(_Transposed):
    _NDIM = 2


class SparseConvTranspose3d(_Transposed):
    _NDIM = 3


class SparseConvTranspose4d(_Transposed):
    _NDIM = 4


class SubMConv1d(_Submanifold):
    _NDIM = 1


class SubMConv2d(_Submanifold):
    _NDIM = 2


class SubMConv3d(_Submanifold):
    _NDIM = 3


class SubMConv4d(_Submanifold):
    _NDIM = 4


class SparseInverseConv1d(_Inverse):
    _NDIM = 1


class SparseInverseConv2d(_Inverse):
    _NDIM = 2


class SparseInverseConv3d(_Inverse):
    _NDIM = 3


class SparseInverseConv4d(_Inverse):
    _NDIM = 4
